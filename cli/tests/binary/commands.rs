//! The query, maintenance and diagnostic commands.

use std::fs;
use std::process::Command;

use depute::adapters::scripted::Reply;
use depute_adapters::config::Program;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixtures::TWO_TASK_WORKFLOW;
use crate::harness::{
    TestEnvironment, assert_contains, expect_array, expect_string, set_file_mode, wait_until,
};

#[test]
fn ls_filters_and_paginates_newest_first() {
    let env = TestEnvironment::new(|request| {
        if request.contains("Bad apple") {
            Reply::error(400, "No.")
        } else {
            Reply::text("Yes.")
        }
    });
    for prompt in ["Good apple", "Bad apple", "Good pear"] {
        env.run_depute(&["ask", prompt]);
    }
    let id_prefix = &env.get_latest_session_id()[..13];

    let cases: [(&[&str], &[&str]); _] = [
        (&[], &["Good pear", "Bad apple", "Good apple"]),
        (&["--limit", "1"], &["Good pear"]),
        (&["--limit", "0"], &[]),
        (&["--before", id_prefix, "--limit", "1"], &["Bad apple"]),
        (&["--status", "failed", "--limit", "1"], &["Bad apple"]),
        (
            &["--name", "APPLE", "--status", "completed"],
            &["Good apple"],
        ),
    ];
    for (flags, expected_names) in cases {
        let listing = env.run_json(0, &[&["ls"], flags].concat());
        let names: Vec<_> = expect_array(&listing["sessions"])
            .iter()
            .map(|session| expect_string(&session["name"]))
            .collect();
        assert_eq!(names, expected_names, "{flags:?}");
    }

    let output = env.run_depute(&["ls", "--limit", "1"]).expect_code(0);
    assert_contains(
        &(output.stdout + &output.stderr),
        &["Good pear", &format!("--before {id_prefix}")],
    );
}

#[test]
fn events_filters_by_cursor_and_by_run() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);
    let session_id = env.create_session(0, &["run", "flow.yaml"]);
    let list_events = |arguments: &[&str]| {
        let response = env.run_json(0, &[&["events"], arguments].concat());
        expect_array(&response["events"]).to_vec()
    };

    let all_events = list_events(&[&session_id]);
    let first_terminal_index = all_events
        .iter()
        .position(|event| event["type"] == "terminal")
        .unwrap();
    let cursor = all_events[first_terminal_index]["cursor"].to_string();
    let second_run_events = &all_events[first_terminal_index + 1..];

    assert_eq!(
        list_events(&[&session_id, "--after", &cursor]),
        second_run_events
    );
    assert_eq!(
        list_events(&[&format!("{session_id}.2")]),
        second_run_events
    );
    assert!(list_events(&[&session_id, "--after", "9999"]).is_empty());

    let output = env
        .run_depute(&["events", &session_id, "--follow"])
        .expect_code(0);
    assert_eq!(output.stdout.lines().count(), all_events.len());
}

#[test]
fn export_includes_tasks_results_and_journals_until_pruned() {
    let env = TestEnvironment::new(|request| match request.turn() {
        1 => Reply::call("read_file", json!({"path": "notes.txt"})),
        _ => Reply::text("Read."),
    });
    env.write_file("notes.txt", "only in the journal");
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);
    env.run_depute(&["run", "flow.yaml"]).expect_code(0);
    env.run_depute(&["ask", "Hi."]).expect_code(0);

    let export = env.run_depute(&["export"]).expect_code(0).stdout;
    let records: Vec<Value> = export
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let filter_records = |record_type: &'static str| {
        records
            .iter()
            .filter(move |record| record["type"] == record_type)
    };

    let session_names: Vec<_> = filter_records("session")
        .map(|record| &record["spec"]["name"])
        .collect();
    assert_eq!(session_names, ["Hi.", "launch"]);

    let summaries: Vec<_> = filter_records("run")
        .map(|record| &record["run"]["summary"])
        .collect();
    assert_eq!(summaries, ["Read."; 3]);

    let research_run = filter_records("run").nth(1).unwrap();
    assert_eq!(
        research_run["task"]["prompt"],
        "Research {{ inputs.topic }}."
    );

    let tool_result_count = filter_records("step")
        .filter(|record| record.to_string().contains("only in the journal"))
        .count();
    assert_eq!(tool_result_count, 3);

    assert_eq!(env.run_json(0, &["prune"])["sessions"], 0);
    let output = env
        .run_depute(&["prune", "--older-than", "0s"])
        .expect_code(0);
    assert_contains(&output.stdout, &["Removed 2 sessions with 3 runs"]);
    assert_eq!(env.run_depute(&["export"]).expect_code(0).stdout, "");
}

#[test]
fn validation_and_listing_commands_need_no_daemon_or_model_request() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);
    env.write_file(
        "invalid.yaml",
        &TWO_TASK_WORKFLOW.replace("acme/large", "acme/huge"),
    );

    let cases: [(&[&str], &str); _] = [
        (&["check", "flow.yaml"], "<- research"),
        (&["check", "flow.yaml", "--mermaid"], "-->"),
        (&["check", "invalid.yaml", "--offline"], "acme/huge"),
        (&["routes"], "acme/large"),
        (&["routes"], "claude-code runtime requires"),
        (&["agents"], "No agent files"),
        (&["schema"], "\"depends_on\""),
        (&["completions", "bash"], "--max-cost-usd"),
    ];
    for (arguments, expected_text) in cases {
        let output = env.run_depute(arguments).expect_code(0);
        assert_contains(&output.stdout, &[expected_text]);

        if arguments[0] != "completions" {
            assert!(env.run_json(0, arguments).is_object());
        }
    }

    let output = env.run_depute(&["check", "invalid.yaml"]).expect_code(2);
    assert_contains(&output.stderr, &["invalid.yaml:5", "MODEL_UNAVAILABLE"]);

    let output = env
        .run_depute(&["ask", "--max-cost-usd", "nan", "hi"])
        .expect_code(2);
    assert_contains(&output.stderr, &["US dollars"]);

    assert_eq!(env.get_daemon_pid(), None);
    assert_eq!(env.provider.count(), 0);
}

#[test]
fn doctor_reports_problems_without_starting_daemon() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    env.write_file("bin/codex", "#!/bin/sh\necho codex-cli 0.0.7\n");
    set_file_mode(&env.workspace.join("bin/codex"), 0o755);
    let run_doctor = |variable: &str, value: &str| {
        let mut command = env.build_command(&["doctor"]);
        command
            .env("PATH", env.workspace.join("bin"))
            .env(variable, value);
        env.run_command(&mut command)
    };

    let output = run_doctor("LANG", "C").expect_code(0);
    assert_contains(
        &output.stdout,
        &[
            "0.0.7",
            Program::CODEX.tested_version,
            Program::CLAUDE_CODE.package,
            "acme: 2 routes",
        ],
    );

    let output = run_doctor("ACME_API_KEY", "").expect_code(1);
    assert_contains(&output.stdout, &["problem  provider acme", "ACME_API_KEY"]);

    let output = run_doctor("DEPUTE_CONFIG", "missing.toml").expect_code(1);
    assert_contains(
        &output.stdout,
        &["problem  configuration", "ok       store"],
    );

    env.write_file("mcp.toml", "[mcp_servers.docs]\ncommand = 'absent'");
    let output = run_doctor("DEPUTE_CONFIG", "mcp.toml").expect_code(1);
    assert_contains(&output.stdout, &["problem  MCP server docs: `absent`"]);

    assert_eq!(env.get_daemon_pid(), None);
    assert_eq!(env.provider.count(), 0);
}

#[test]
fn demo_needs_no_config_and_leaves_no_files() {
    let env = TestEnvironment::new(|_| Reply::text("Unused."));
    let mut command = env.build_command(&["demo"]);
    command
        .env_clear()
        .env("HOME", &env.workspace)
        .env("TMPDIR", &env.workspace);

    let output = env.run_command(&mut command).expect_code(0);

    assert_contains(
        &output.stdout,
        &["Both tests pass", "+++ b/slug.sh", "| tr a-z A-Z"],
    );
    assert_contains(
        &output.stderr,
        &[
            "replies are scripted",
            "initials: completed (anthropic/",
            "initials: failed, went back to the model, then passed",
            "verify: completed (run, ",
            ", verified)",
            "3 completed",
            "depute ask -m",
        ],
    );
    assert_eq!(fs::read_dir(&env.workspace).unwrap().count(), 0);
}

#[test]
fn prune_commits_and_removes_worktree_of_interrupted_run() {
    let env = TestEnvironment::new(|request| match request.turn() {
        1 => Reply::call("write_file", json!({"path": "partial", "content": "done"})),
        _ => Reply::text("Partial").then_hang(),
    });
    let run_shell = |script: &str| {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(&env.workspace)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        env.run_command(&mut command).expect_code(0).stdout
    };
    run_shell("git init -q");
    run_shell("git -c user.name=t -c user.email=t@t commit -q --allow-empty -m one");
    env.write_file(
        "flow.yaml",
        "tasks: { a: { prompt: Go., isolation: worktree } }",
    );

    env.run_json(0, &["run", "flow.yaml", "-p", "edit", "--detach"]);
    env.wait_for_requests(2);
    env.kill_daemon(Signal::KILL);

    // The session is newer than the default `--older-than`, so its worktree remains.
    env.run_json(0, &["prune"]);
    assert_eq!(run_shell("git worktree list | wc -l").trim(), "2");

    wait_until("the session to be pruned", || {
        env.run_json(0, &["prune", "--older-than", "0s"])["sessions"] == 1
    });
    assert_eq!(run_shell("git worktree list | wc -l").trim(), "1");

    let committed_content = run_shell("git show $(git branch --list 'depute/*'):partial");
    assert_eq!(committed_content.trim(), "done");
}

#[tokio::test(flavor = "multi_thread")]
async fn library_prune_removes_worktrees_and_conversations() {
    let env = TestEnvironment::new(|_| Reply::text("Partial").then_hang());
    let script = "git init -q; git -c user.name=t -c user.email=t@t commit -q --allow-empty -m one";
    let mut command = Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(&env.workspace)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    env.run_command(&mut command).expect_code(0);
    env.write_file(
        "flow.yaml",
        "tasks: { a: { prompt: Go., isolation: worktree } }",
    );
    env.run_json(0, &["run", "flow.yaml", "-p", "edit", "--detach"]);
    env.wait_for_requests(1);
    env.kill_daemon(Signal::KILL);

    let conversation_path = env.state_directory.join("conversations/old");
    std::fs::create_dir_all(&conversation_path).unwrap();
    let count_worktrees = || {
        env.workspace
            .join(".git/worktrees")
            .read_dir()
            .map_or(0, Iterator::count)
    };
    assert_eq!(count_worktrees(), 1);
    wait_until("the store to be unlocked", || {
        depute::SledStore::open(env.state_directory.join("store")).is_ok()
    });

    let config = depute::Config::default();
    let handle = depute::open(&env.state_directory, config).await.unwrap();
    assert_eq!(handle.prune(u64::MAX).await.unwrap().sessions, 1);
    handle.shut_down().await.unwrap();

    assert_eq!(count_worktrees(), 0);
    assert!(!conversation_path.exists());
}
