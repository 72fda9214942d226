//! Recovery of a workflow with worktrees, checks and commands from SIGKILL at every commit.

use std::collections::HashSet;
use std::fs;

use depute::adapters::scripted::{Received, Reply};
use serde_json::{Value, json};

use super::spawn_faulty_daemon;
use crate::fixtures::{INIT_REPOSITORY_SCRIPT, run_shell};
use crate::harness::{TestEnvironment, expect_array};

const WORKFLOW: &str = r#"
inputs: { log: { required: true } }
defaults: { isolation: worktree, setup: touch from-setup }
tasks:
  build:
    for_each: [a, b]
    prompt: write {{ item }}
    env: { FILE: "{{ item }}" }
    check: grep -q good "$FILE"
    protected_paths: [committed]
  polish:
    depends_on: [build]
    repeat: { until: "true", max: 1 }
    tasks:
      fix: { prompt: write c }
  lint:
    depends_on: [polish]
    env: { LOG: "{{ inputs.log }}" }
    run: cat a b c uncommitted >> "$LOG"
"#;

const EXPECTED_FILES: &str = "a:good b:good c:good committed:old uncommitted:edit\n";

/// Writes the file that the prompt names. The first version of `a` fails its check.
fn build_reply(request: &Received) -> Reply {
    let user_texts = request.user_texts();
    let path = &user_texts[0]["write ".len()..][..1];
    let has_failed_check = user_texts.iter().any(|text| text.contains("grep -q good"));
    let results = request.tool_results();

    // A write whose outcome is unknown after the crash is made again.
    let write_count = results
        .iter()
        .filter(|result| !result.contains("Outcome unknown"))
        .count();
    let content = match (path, write_count) {
        ("a", 0) => "bad",
        ("a", 1) if has_failed_check => "good",
        (_, 0) => "good",
        _ => return Reply::text("Done."),
    };
    Reply::call(
        "shell",
        json!({"command": format!("echo {content} > {path}")}),
    )
}

/// Counts the journal steps that contain a model's reply.
fn count_stored_replies(env: &TestEnvironment) -> usize {
    let export = env.run_depute(&["export"]).expect_code(0).stdout;
    let lines = export.lines().map(|line| line.parse::<Value>().unwrap());

    lines
        .filter(|line| line["step"].get("turn").is_some() || line["step"].get("answer").is_some())
        .count()
}

/// Kills the daemon after its sync `sync_count`, resumes the session and checks the result. Returns
/// false if the session ended before that sync.
fn crash_and_resume_session(sync_count: u32) -> bool {
    let env = TestEnvironment::new(build_reply);
    run_shell(&env, INIT_REPOSITORY_SCRIPT);
    env.write_file("uncommitted", "edit\n");
    fs::write(env.root.path().join("workflow.yaml"), WORKFLOW).unwrap();
    let log_path = env.root.path().join("log");

    // Create the store first, so that each later sync is a commit.
    env.run_json(0, &["ls"]);
    env.run_json(0, &["daemon", "stop"]);

    let mut daemon = spawn_faulty_daemon(&env, "KILL_AFTER_SYNC", sync_count.to_string());
    let input = format!("log={}", log_path.display());
    let output = env.run_depute(&["run", "../workflow.yaml", "-pfull", "-j1", "-i", &input]);
    if env.get_daemon_pid().is_some() && !daemon.has_exited() {
        output.expect_code(0);
        return false;
    }
    if env.run_json(0, &["ls"])["sessions"] == json!([]) {
        return true;
    }

    // Only the last request can have been in flight, so that its reply is not in the journal.
    let request_count = env.provider.count();
    let unfinished_index = (count_stored_replies(&env) < request_count).then(|| request_count - 1);

    if env.get_latest_session()["status"] != "completed" {
        env.run_depute(&["resume", "last"]);
    }

    // A resume does not repeat a command that may have started. A retry runs one that did not.
    let session = env.run_json(0, &["show", "last"]);
    let mut runs = expect_array(&session["runs"]).iter();
    if let Some(run) = runs.find(|run| run["status"] != "completed") {
        assert_eq!(run["task_key"], "lint", "sync {sync_count}: {session:#}");
        if !log_path.exists() {
            env.run_json(0, &["retry", "last"]);
        }
    }
    env.run_json(0, &["apply", "last", "--force"]);

    assert_eq!(
        run_shell(&env, "grep '' * | xargs"),
        EXPECTED_FILES,
        "sync {sync_count}"
    );
    assert_eq!(
        fs::read_to_string(log_path).unwrap(),
        "good\ngood\ngood\nedit\n",
        "sync {sync_count}"
    );
    assert_eq!(run_shell(&env, "git worktree list | wc -l | xargs"), "1\n");

    let mut turns = HashSet::new();
    let mut requests = env.provider.received();
    if let Some(index) = unfinished_index {
        requests.remove(index);
    }
    for request in requests {
        let turn = (request.user_texts()[0][..7].to_owned(), request.turn());
        assert!(
            turns.insert(turn.clone()),
            "sync {sync_count} repeated {turn:?}"
        );
    }
    true
}

#[test]
fn kill_after_any_commit_reaches_same_tree_and_repeats_no_turn_or_command() {
    // Two threads test alternate commits.
    let count_commits = |first_sync: u32| {
        let sync_counts = (first_sync..).step_by(2);
        sync_counts
            .take_while(|sync_count| crash_and_resume_session(*sync_count))
            .count()
    };
    let commit_count = std::thread::scope(|scope| {
        let thread = scope.spawn(|| count_commits(3));
        count_commits(2) + thread.join().unwrap()
    });

    println!("{commit_count} commits");
    assert!(
        commit_count >= 20,
        "only {commit_count} commits were tested"
    );
}
