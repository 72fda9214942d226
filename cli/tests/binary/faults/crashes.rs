//! Recovery from SIGKILL of the daemon, at every commit and at random times under load.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use depute::adapters::scripted::{Call, Received, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{read_integer_variable, spawn_faulty_daemon};
use crate::harness::{TestEnvironment, expect_array, expect_string, send_signal, wait_until};

const LOAD_WORKFLOW: &str = "\
inputs: { batch: { required: true } }
tasks:
  write: { for_each: range(3), prompt: 'write {{ inputs.batch }}-{{ item }}' }
  stream: { for_each: range(40), prompt: stream }
  large: { for_each: range(4), prompt: large }
  sum: { depends_on: [write, stream, large], prompt: sum }";

/// Returns the lines of the file `effects` in `workspace`, one for each executed shell command.
fn read_effects(workspace: &Path) -> Vec<String> {
    let content = fs::read_to_string(workspace.join("effects")).unwrap_or_default();
    content.lines().map(str::to_owned).collect()
}

/// A provider script of three turns, whose tool calls have the side effects `a`, `b` and `c`.
fn build_three_turn_reply(request: &Received) -> Reply {
    let build_effect_call = |name: &str| {
        let command = format!("echo {name} >> effects");
        Call::new("shell", json!({"command": command}))
    };

    match request.turn() {
        1 => Reply::calls([
            build_effect_call("a"),
            Call::new("read_file", json!({"path": "effects"})),
            build_effect_call("b"),
        ]),
        2 => Reply::calls([build_effect_call("c")]),
        _ => Reply::text("done"),
    }
}

/// Runs the three-turn task with `fault_variable` set to `sync_count`, resumes it after the crash,
/// and checks the result. Returns false if the task finished before the crash point.
fn crash_and_resume_session(fault_variable: &str, sync_count: u32) -> bool {
    let env = TestEnvironment::new(build_three_turn_reply);
    let crash_point = format!("{fault_variable}={sync_count}");

    // Create the store first, so that each sync of the faulty daemon is a commit, except the one
    // that opens the store.
    env.run_json(0, &["ls"]);
    env.run_json(0, &["daemon", "stop"]);

    let mut daemon = spawn_faulty_daemon(&env, fault_variable, sync_count.to_string());
    env.run_depute(&["ask", "Go.", "--permissions", "full"]);
    if env.get_daemon_pid().is_some() && !daemon.has_exited() {
        return false;
    }

    if env.run_json(0, &["ls"])["sessions"] == json!([]) {
        assert_eq!(
            env.provider.count(),
            0,
            "{crash_point}: the provider was called before the session was stored"
        );
        return true;
    }

    let session_id = env.get_latest_session_id();
    let resume_request_index = env.provider.count();
    if env.get_latest_session()["status"] != "completed" {
        env.run_json(0, &["resume", &session_id]);
    }

    let requests = env.provider.received();
    let session = env.run_json(0, &["show", &session_id]);
    assert_eq!(session["runs"][0]["summary"], "done", "{crash_point}");

    let effects = read_effects(&env.workspace);
    assert!(
        effects.is_sorted_by(|left, right| left < right),
        "{crash_point} repeated an effect: {effects:?}"
    );

    let tool_results = requests.last().unwrap().tool_results();
    for (name, result_index) in [("a", 0), ("b", 2), ("c", 3)] {
        let was_executed = effects.iter().any(|effect| effect == name);
        let is_reported_unknown = tool_results[result_index].contains("Outcome unknown");
        assert!(
            was_executed || is_reported_unknown,
            "{crash_point} lost effect {name}"
        );
    }

    // A turn is repeated if its reply was never committed. That can only be the last turn before
    // the crash.
    let mut turns: Vec<usize> = requests.iter().map(|request| request.turn()).collect();
    if fault_variable == "KILL_BEFORE_WRITE"
        && turns.len() == 4
        && turns[resume_request_index - 1] == turns[resume_request_index]
    {
        turns.remove(resume_request_index);
    }
    assert_eq!(turns, [1, 2, 3], "{crash_point}");

    true
}

#[test]
fn kill_after_any_commit_repeats_no_effect_or_turn() {
    let commit_count = (2..)
        .take_while(|sync_count| crash_and_resume_session("KILL_AFTER_SYNC", *sync_count))
        .count();
    assert!(commit_count >= 9, "only {commit_count} commits were tested");
}

#[test]
fn kill_before_any_commit_repeats_no_effect() {
    let commit_count = (1..)
        .take_while(|sync_count| crash_and_resume_session("KILL_BEFORE_WRITE", *sync_count))
        .count();
    assert!(commit_count >= 9, "only {commit_count} commits were tested");
}

/// Counts the processes whose working directory is under `directory`.
fn count_processes_in(directory: &Path) -> usize {
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read_link(entry.ok()?.path().join("cwd")).ok())
        .filter(|working_directory| working_directory.starts_with(directory))
        .count()
}

/// The provider script of [`LOAD_WORKFLOW`]. Each `write` task runs four commands, each of which
/// records a unique effect, prints a large value and leaves a background process.
fn build_load_reply(request: &Received) -> Reply {
    let prompt = request.prompt();
    let turn = request.turn();

    match prompt.lines().next().unwrap().strip_prefix("write ") {
        Some(name) if turn <= 4 => {
            let command =
                format!("echo {name}-{turn} >> effects; seq 3000; sleep 120 & sleep 0.01");
            Reply::call("shell", json!({"command": command}))
        }
        _ if prompt.starts_with("large") => {
            Reply::chunks([format!("{} {}", request.number, "x".repeat(20_000))])
        }
        _ => Reply::text("a few words of text").chunk_delay(Duration::from_millis(2)),
    }
}

/// Starts a detached session of [`LOAD_WORKFLOW`] in `workspace`, and returns its snapshot.
fn start_load_session(env: &TestEnvironment, workspace: &Path, batch_number: usize) -> Value {
    let input = format!("batch={batch_number}");
    let workspace = workspace.to_str().unwrap();

    env.run_json(
        0,
        &[
            "run",
            "load.yaml",
            "--detach",
            "-i",
            &input,
            "--workspace",
            workspace,
            "--permissions",
            "full",
        ],
    )
}

/// Returns the current state of the session of `snapshot`.
fn reload_session(env: &TestEnvironment, snapshot: &Value) -> Value {
    let session_id = expect_string(&snapshot["session_id"]);
    env.run_depute(&["show", "--json", &session_id])
        .parse_json()
}

/// Asserts that the state in `snapshot` is persisted. Returns the session's current state.
fn assert_snapshot_persisted(env: &TestEnvironment, snapshot: &Value) -> Value {
    let session = reload_session(env, snapshot);
    assert!(session["cursor"].as_u64().unwrap() >= snapshot["cursor"].as_u64().unwrap());

    assert!(!session.to_string().contains("cannot be read"));

    for (index, run) in expect_array(&snapshot["runs"]).iter().enumerate() {
        let immutable_fields: &[&str] = if run["status"] == "completed" {
            &["status", "summary", "provenance"]
        } else {
            &["task_key"]
        };
        for field in immutable_fields {
            assert_eq!(session["runs"][index][field], run[field]);
        }
    }

    session
}

/// The environment variables `KILLS` and `SEED` set the iteration count and the random seed.
#[test]
fn random_kills_lose_no_reported_state_repeat_no_effect_and_leak_no_process() {
    let env = TestEnvironment::new(build_load_reply);
    env.write_file("load.yaml", LOAD_WORKFLOW);
    let workspaces = ["a", "b", "c"].map(|name| env.workspace.canonicalize().unwrap().join(name));
    for workspace in &workspaces {
        fs::create_dir(workspace).unwrap();
    }

    let mut rng = fastrand::Rng::with_seed(read_integer_variable("SEED", 1));
    let mut snapshots = HashMap::new();
    let mut session_count = 0;
    let mut resume_count = 0;

    for _ in 0..read_integer_variable("KILLS", 20) {
        env.run_json(0, &["daemon", "start"]);
        wait_until("the previous daemon's child processes to exit", || {
            workspaces
                .iter()
                .all(|workspace| count_processes_in(workspace) == 0)
        });
        let daemon_pid = env.get_daemon_pid().unwrap();

        // Keep one session running in each workspace.
        for workspace in &workspaces {
            let previous_session = snapshots
                .get(workspace)
                .map(|snapshot| assert_snapshot_persisted(&env, snapshot));
            let snapshot = match previous_session {
                Some(session) if session["status"] != "completed" => {
                    resume_count += 1;
                    let session_id = expect_string(&session["session_id"]);
                    env.run_json(0, &["resume", &session_id, "--detach"])
                }
                _ => {
                    session_count += 1;
                    start_load_session(&env, workspace, session_count)
                }
            };
            snapshots.insert(workspace, snapshot);
        }

        // Take one more snapshot just before the kill.
        std::thread::sleep(Duration::from_millis(rng.u64(0..120)));
        let workspace = &workspaces[rng.usize(..workspaces.len())];
        snapshots.insert(workspace, reload_session(&env, &snapshots[workspace]));

        std::thread::sleep(Duration::from_micros(rng.u64(0..3000)));
        send_signal(daemon_pid, Signal::KILL);
        wait_until("the daemon to exit", || env.get_daemon_pid().is_none());
    }

    let mut effects = Vec::new();
    for workspace in &workspaces {
        let session = assert_snapshot_persisted(&env, &snapshots[workspace]);
        if session["status"] != "completed" {
            env.run_json(0, &["resume", &expect_string(&session["session_id"])]);
        }

        assert_eq!(count_processes_in(workspace), 0);
        effects.extend(read_effects(workspace));
    }

    // An export reads every large value, and fails if one is lost.
    let export_status = env
        .build_command(&["export"])
        .stdout(Stdio::null())
        .status();
    assert!(export_status.unwrap().success());

    let effect_count = effects.len();
    println!("{session_count} sessions, {resume_count} resumes, {effect_count} effects");

    let unique_effects: HashSet<_> = effects.iter().collect();
    assert_eq!(
        unique_effects.len(),
        effect_count,
        "`effects` has duplicates"
    );
    assert!(resume_count > 0, "no kill interrupted a session");
    assert!(
        effect_count > session_count,
        "expected more than {session_count} effects, got {effect_count}"
    );
}
