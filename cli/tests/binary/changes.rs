//! `depute diff`, `depute apply`, and the id `last`.

use depute::adapters::scripted::Reply;
use serde_json::json;

use crate::fixtures::{INIT_REPOSITORY_SCRIPT, run_prompt_as_command, run_shell};
use crate::harness::{TestEnvironment, assert_contains};

const LIST_BRANCHES_SCRIPT: &str = "git for-each-ref refs/heads/depute | wc -l | xargs";

#[test]
fn diff_shows_work_and_apply_merges_it_once() {
    let env = TestEnvironment::new(run_prompt_as_command);
    run_shell(&env, INIT_REPOSITORY_SCRIPT);
    let command = r"printf 'new\r\n' > committed; printf '\0\1' > binary";

    let output = env.run_depute(&["ask", "-pfull", "--worktree", command]);
    assert_contains(&output.expect_code(0).stderr, &["Next: depute apply "]);

    let diff = env.run_depute(&["diff", "last"]).expect_code(0).stdout;
    assert_contains(&diff, &["-old\n+new\r\n", "Binary files"]);
    let stat = env.run_json(0, &["diff", "last.1", "--stat"]);
    assert_contains(stat["diff"].as_str().unwrap(), &["2 files changed"]);
    env.write_file(
        "../patch",
        &env.run_depute(&["diff", "last", "--binary"]).stdout,
    );
    run_shell(&env, "git apply --check ../patch; echo mine > committed");

    let error = &env.run_json(2, &["apply", "last"])["error"];
    assert_eq!(error["code"], "MERGE_CONFLICT");
    assert_contains(error["message"].as_str().unwrap(), &["to committed."]);
    assert!(!env.has_file("binary"));

    run_shell(&env, "git checkout -q committed");
    let output = env.run_depute(&["apply", "last"]).expect_code(0);
    assert_eq!(output.stdout, "binary\ncommitted\n");
    assert_eq!(
        run_shell(&env, "git status --porcelain"),
        " M committed\n?? binary\n"
    );
    assert_eq!(env.run_json(0, &["apply", "last"])["files"], json!([]));

    env.run_json(0, &["prune", "--older-than", "0s"]);
    assert_eq!(run_shell(&env, LIST_BRANCHES_SCRIPT), "0\n");
}

#[test]
fn incomplete_work_needs_force_and_unapplied_branch_survives_prune() {
    let env = TestEnvironment::new(|request| match request.turn() {
        1 => run_prompt_as_command(request),
        _ => Reply::error(400, "rejected"),
    });
    run_shell(&env, INIT_REPOSITORY_SCRIPT);
    for command in ["touch unapplied", "touch applied"] {
        env.run_json(1, &["ask", "-pfull", "--worktree", command]);
    }

    let output = env.run_depute(&["apply", "last"]).expect_code(2);
    assert_contains(&output.stderr, &["ask (failed)", "--force"]);
    assert!(!env.has_file("applied"));
    assert_eq!(
        env.run_json(0, &["apply", "last", "--force"])["files"],
        json!(["applied"])
    );

    env.run_json(0, &["prune", "--older-than", "0s"]);
    assert_eq!(run_shell(&env, LIST_BRANCHES_SCRIPT), "1\n");
}

#[test]
fn last_is_newest_session_of_current_directory() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    run_shell(
        &env,
        &format!("{INIT_REPOSITORY_SCRIPT}; mkdir sub ../other"),
    );
    let output = env.run_depute(&["show", "last"]).expect_code(2);
    assert_contains(&output.stderr, &["`last` matches no session"]);

    env.create_session(0, &["ask", "Older."]);
    let session_id = env.create_session(0, &["ask", "Newer."]);
    env.create_session(0, &["ask", "Elsewhere.", "--workspace", "../other"]);

    for directory in [".", "sub"] {
        let mut command = env.build_command(&["show", "last", "--json"]);
        let output = env.run_command(command.current_dir(env.workspace.join(directory)));
        assert_eq!(output.parse_json()["session_id"], session_id);
    }
    assert_eq!(
        env.run_json(2, &["diff", "last"])["error"]["code"],
        "NOT_FOUND"
    );
}

#[test]
fn run_in_subdirectory_warns_of_secret_file_and_apply_names_repository_root() {
    let env = TestEnvironment::new(run_prompt_as_command);
    run_shell(&env, &format!("{INIT_REPOSITORY_SCRIPT}; mkdir sub"));
    let command = "touch new .env.local";

    let output = env.run_depute(&["ask", "-pfull", "--worktree", "--workspace", "sub", command]);
    assert_contains(&output.expect_code(0).stderr, &["secrets: sub/.env.local."]);

    let output = env
        .run_depute(&["apply", &env.get_latest_session_id()])
        .expect_code(0);
    assert_eq!(output.stdout, "sub/new\n");
    let root = env.workspace.canonicalize().unwrap();
    assert_contains(&output.stderr, &[&format!("in {}. ", root.display())]);
}
