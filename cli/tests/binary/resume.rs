//! `depute resume` and `depute retry`.

use std::assert_matches;
use std::fs;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Reply, ScriptedProvider};
use rustix::process::Signal;
use serde_json::json;

use crate::fixtures::TWO_TASK_WORKFLOW;
use crate::harness::{TestEnvironment, assert_contains, expect_array, expect_string, wait_until};

#[test]
fn concurrent_resumes_after_daemon_kill_add_one_attempt() {
    let env = TestEnvironment::new(|request| match request.number {
        2 => Reply::text("Partial").then_hang(),
        _ => Reply::text("Done."),
    });
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);
    let session_id = env.create_session(0, &["run", "flow.yaml", "--detach"]);
    env.wait_for_requests(2);
    env.kill_daemon(Signal::KILL);

    let clients = [
        env.spawn_depute(&["resume", &session_id]),
        env.spawn_depute(&["resume", &session_id]),
    ];
    let exit_codes = clients.map(|client| client.wait_for_exit().exit_code.unwrap());
    assert_matches!(exit_codes, [0, 0 | 2] | [2, 0]);

    let session = env.run_json(0, &["show", &session_id]);
    assert_eq!(expect_array(&session["runs"][0]["attempts"]).len(), 1);

    let attempts = expect_array(&session["runs"][1]["attempts"]);
    assert_eq!(attempts.len(), 2);
    assert_eq!(attempts[0]["error"]["code"], "INTERRUPTED");
    assert_eq!(attempts[1]["status"], "completed");
    assert_eq!(env.provider.count(), 3);
}

#[test]
fn resume_uses_stored_session_settings_and_run_creates_new_session() {
    let env = TestEnvironment::new(|request| match (request.number, request.turn()) {
        (1, _) => Reply::error(400, "Not now."),
        (_, 1) => Reply::call(
            "write_file",
            json!({"path": "note.txt", "content": "noted"}),
        ),
        _ => Reply::text("Done."),
    });
    env.write_file("flow.yaml", "tasks: { note: { prompt: Original prompt. } }");
    let session_id = env.create_session(1, &["run", "flow.yaml", "--permissions", "edit"]);
    env.run_depute(&["daemon", "stop"]).expect_code(0);

    // Resume with a different workflow file, working directory, configuration and API key. Only
    // the API key takes effect.
    env.write_file("flow.yaml", "tasks: { note: { prompt: Edited prompt. } }");
    env.write_file("other/other.toml", "permissions = 'read-only'");
    let mut command = env.build_command(&["resume", &session_id]);
    command
        .current_dir(env.workspace.join("other"))
        .env("DEPUTE_CONFIG", "other.toml")
        .env("ACME_API_KEY", "new-key");
    env.run_command(&mut command).expect_code(0);

    let request = &env.provider.received()[1];
    assert!(request.contains("Original prompt."));
    assert_eq!(request.key(), Some("new-key"));
    assert!(env.has_file("note.txt"));
    assert!(!env.has_file("other/note.txt"));

    let response = env.run_json(2, &["resume", &session_id]);
    assert_eq!(response["error"]["code"], "LOGICAL_RUN_ALREADY_COMPLETED");

    let new_session = env.run_json(0, &["run", "flow.yaml", "--permissions", "edit"]);
    assert_ne!(new_session["session_id"], session_id);
    assert_eq!(new_session["runs"][0]["provenance"]["attempt_number"], 1);
    assert!(env.provider.received()[3].contains("Edited prompt."));
}

#[test]
fn resume_with_changed_provider_url_requires_config_flag() {
    let env = TestEnvironment::new(|_| Reply::error(400, "No."));
    let new_provider = ScriptedProvider::start(|_| Reply::text("Yes.")).unwrap();
    let session_id = env.create_session(1, &["ask", "Hi."]);
    fs::write(&env.config_path, new_provider.config("acme", Wire::Chat)).unwrap();

    let output = env.run_depute(&["resume", &session_id]).expect_code(2);
    assert_contains(&output.stderr, &[new_provider.origin(), "--config"]);
    assert_eq!(new_provider.count(), 0);

    let config_path = env.config_path.to_str().unwrap();
    let output = env
        .run_depute(&["resume", &session_id, "--config", config_path])
        .expect_code(0);
    assert_eq!(output.stdout, "Yes.\n");
}

#[test]
fn retry_on_other_route_unblocks_dependents() {
    let env = TestEnvironment::new(|request| match request.model.as_str() {
        "large" => Reply::error(400, "No."),
        _ => Reply::text("Yes."),
    });
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);
    let session = env.run_json(1, &["run", "flow.yaml"]);
    let run_id = expect_string(&session["runs"][0]["logical_run_id"]);

    let output = env
        .run_depute(&["retry", &run_id, "--runtime", "codex"])
        .expect_code(2);
    assert_contains(&output.stderr, &["keeps its runtime"]);

    let session = env.run_json(0, &["retry", &run_id, "-m", "acme/small"]);
    assert_eq!(session["runs"][1]["status"], "completed");

    let output = env.run_depute(&["show", &run_id]).expect_code(0);
    assert_contains(
        &output.stdout,
        &[
            "1: failed on acme/large",
            "2 (retry): completed on acme/small",
        ],
    );
}

#[test]
fn retry_is_suggested_for_interrupted_command() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    let workflow = "tasks: { a: { run: 'test -e started || { touch started; sleep 20; }' } }";
    env.write_file("flow.yaml", workflow);
    let session_id = env.create_session(0, &["run", "flow.yaml", "-pfull", "--detach"]);
    wait_until("the command to start", || env.has_file("started"));
    env.kill_daemon(Signal::KILL);

    let output = env.run_depute(&["resume", &session_id]).expect_code(1);

    assert_contains(&output.stderr, &["Next: depute retry "]);
    env.run_depute(&["retry", &session_id]).expect_code(0);
}
