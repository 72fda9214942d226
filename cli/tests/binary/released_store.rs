//! Backward compatibility with a store written by version 0.1.0. Never regenerate `format-1`.
//!
//! The store has one session for each runtime, and its daemon was killed with SIGKILL. In each:
//! - `finished` had completed. `expected.json` has its view, as printed by that version.
//! - `interrupted` had completed one command, and had started a second.
//! - `dependant` was queued behind `interrupted`.
//! - `gated` was waiting for approval.
//!
//! The conversations that Claude Code and Codex saved are not included, so those runs resume from
//! the journal.

use std::fs;
use std::path::Path;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute_adapters::config::Program;
use serde_json::Value;

use crate::faults::spawn_faulty_daemon;
use crate::fixtures::get_program_path;
use crate::harness::{TestEnvironment, expect_array, expect_string, read_files_recursively};

const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/binary/format-1");
/// The parent of the workspace paths that are stored in the sessions.
const WORKSPACES_DIRECTORY: &str = "/tmp/depute-format-1";

/// Creates an environment whose state directory has a copy of the fixture's store.
fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::with_api_format(Wire::Messages, |_| Reply::text("resumed-result"));

    for (path, content) in read_files_recursively(&Path::new(FIXTURE_DIRECTORY).join("store")) {
        let destination = env
            .state_directory
            .join(path.strip_prefix(FIXTURE_DIRECTORY).unwrap());
        fs::create_dir_all(destination.parent().unwrap()).unwrap();
        fs::write(destination, content).unwrap();
    }
    env
}

fn read_expected_session(runtime: &str) -> Value {
    let bytes = fs::read(Path::new(FIXTURE_DIRECTORY).join("expected.json")).unwrap();
    serde_json::from_slice::<Value>(&bytes).unwrap()[runtime].take()
}

fn assert_session_resumes(env: &TestEnvironment, runtime: &str) {
    fs::create_dir_all(Path::new(WORKSPACES_DIRECTORY).join(runtime)).unwrap();
    let session_id = expect_string(&read_expected_session(runtime)["session_id"]);
    let previous_request_count = env.provider.count();

    // The provider's port differs from the stored one, which `--config` accepts.
    let config_path = env.config_path.to_str().unwrap();
    let view = env.run_json(0, &["show", &session_id]);
    let request_id = expect_string(&view["runs"][3]["pending_requests"][0]["request_id"]);
    env.run_depute(&["approve", &request_id, "--config", config_path])
        .expect_code(0);
    let view = env.run_json(0, &["resume", &session_id, "--config", config_path]);

    let summaries: Vec<_> = expect_array(&view["runs"])
        .iter()
        .map(|run| &run["summary"])
        .collect();
    assert_eq!(
        summaries,
        [
            "finished-result 完成",
            "resumed-result",
            "resumed-result",
            "resumed-result"
        ]
    );

    let requests = env.provider.received().split_off(previous_request_count);
    assert_eq!(requests.len(), 3, "one request for each unfinished run");
    let resumed_request = requests
        .iter()
        .find(|request| request.contains("interrupted-task"))
        .unwrap();
    for expected_text in ["finished-result", "first-step-output", "Outcome unknown"] {
        assert!(
            resumed_request.contains(expected_text),
            "{runtime}: {expected_text}"
        );
    }
}

#[test]
fn format_1_store_shows_runs_of_every_runtime() {
    assert_runs_are_shown(&create_environment());
}

#[test]
fn format_1_store_opens_and_resumes_after_kill_at_any_step_of_migration() {
    for fault_variable in ["KILL_BEFORE_CHANGE", "KILL_BEFORE_WRITE", "KILL_AFTER_SYNC"] {
        let mut kill_count = 0;
        loop {
            let env = create_environment();
            let mut daemon =
                spawn_faulty_daemon(&env, fault_variable, (kill_count + 1).to_string());
            if env.get_daemon_pid().is_some() && !daemon.has_exited() {
                break;
            }
            daemon.wait_for_exit();
            kill_count += 1;

            assert_runs_are_shown(&env);
            assert_session_resumes(&env, "native");
        }
        assert!(kill_count > 0, "{fault_variable} never killed the daemon");
    }
}

fn assert_runs_are_shown(env: &TestEnvironment) {
    for runtime in ["native", "claude-code", "codex"] {
        let expected_session = read_expected_session(runtime);
        let view = env.run_json(
            0,
            &["show", &expect_string(&expected_session["session_id"])],
        );
        let [finished_run, interrupted_run, dependant_run, gated_run] = expect_array(&view["runs"])
        else {
            panic!("expected four runs: {view}");
        };

        let mut expected_run = expected_session["finished_run"].clone();
        expected_run["kind"] = "prompt".into();
        expected_run["evidence"] = serde_json::Value::Null;
        assert_eq!(*finished_run, expected_run);
        assert_eq!(interrupted_run["error"]["code"], "INTERRUPTED");
        assert_eq!(interrupted_run["usage"]["requests"], 2);
        assert_eq!(dependant_run["status"], "failed");
        assert_eq!(gated_run["pending_requests"][0]["summary"], "Continue?");
    }
    assert_eq!(env.provider.count(), 0);
}

#[test]
fn format_1_native_session_resumes() {
    assert_session_resumes(&create_environment(), "native");
}

#[test]
#[ignore = "needs claude and codex"]
fn format_1_external_sessions_resume() {
    let env = create_environment();
    for program in Program::ALL {
        let runtime = program.runtime;
        let program_path = get_program_path(program.command);
        env.append_config(&format!(
            "[runtimes.{runtime}]\ncommand = {program_path:?}\n"
        ));
    }

    for program in Program::ALL {
        assert_session_resumes(&env, program.runtime);
    }
}
