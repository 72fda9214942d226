//! A full disk, I/O errors, a corrupt store, and the order of syncs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use depute::adapters::scripted::{Received, Reply};
use rustix::process::Signal;

use super::{spawn_daemon, spawn_faulty_daemon};
use crate::fixtures::create_gated_environment;
use crate::harness::{
    TestEnvironment, assert_contains, expect_array, read_files_recursively, send_signal, wait_until,
};

const CHAIN_WORKFLOW: &str = "\
tasks:
  first: { prompt: One. }
  second: { prompt: Two., depends_on: [first] }";

#[test]
fn write_or_sync_error_stops_new_work_and_session_resumes_afterwards() {
    for (fault_variable, expected_cause) in [
        ("NO_SPACE", "No space left"),
        ("FAIL_SYNC", "Input/output error"),
    ] {
        let (env, gate) = create_gated_environment("ok");
        env.write_file("chain.yaml", CHAIN_WORKFLOW);
        let trigger_path = env.root.path().join("trigger");
        let daemon = spawn_faulty_daemon(&env, fault_variable, &trigger_path);

        let client = env.spawn_depute(&["run", "chain.yaml"]);
        env.wait_for_requests(1);
        fs::write(&trigger_path, "").unwrap();
        gate.open();

        let output = client.wait_for_exit();
        assert_ne!(output.exit_code, Some(0), "{output:#?}");
        assert!(output.stdout.is_empty(), "{output:#?}");
        assert_contains(&output.stderr, &["PERSISTENCE_UNAVAILABLE", expected_cause]);

        daemon.wait_for_exit();
        assert_eq!(env.provider.count(), 1);

        fs::remove_file(&trigger_path).unwrap();
        let session = env.run_json(0, &["resume", &env.get_latest_session_id()]);
        assert_eq!(session["status"], "completed");
    }
}

/// Returns 200 kB of text that differs for each request.
fn build_large_reply(request: &Received) -> Reply {
    Reply::chunks([format!("{}{}", request.number, "x".repeat(200_000))])
}

/// A 64 MiB tmpfs. Dropping it unmounts the file system.
struct TmpfsMount(PathBuf);

impl TmpfsMount {
    fn new(mount_point: &Path) -> Self {
        let status = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=64m", "tmpfs"])
            .arg(mount_point)
            .status()
            .unwrap();
        assert!(status.success());

        Self(mount_point.to_owned())
    }
}

impl Drop for TmpfsMount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn full_file_system_loses_no_data_and_session_resumes_after_space_is_freed() {
    let env = TestEnvironment::new(build_large_reply);
    fs::create_dir(&env.state_directory).unwrap();
    let _mount = TmpfsMount::new(&env.state_directory);

    env.run_json(0, &["ask", "Before."]);
    let first_session_id = env.get_latest_session_id();
    let padding_path = env.state_directory.join("padding");
    fs::write(&padding_path, vec![0; 52 << 20]).unwrap();

    env.write_file(
        "many.yaml",
        "tasks: { each: { for_each: range(30), prompt: Go. } }",
    );
    let output = env
        .run_depute(&["run", "many.yaml", "--jobs", "1"])
        .expect_code(1);
    assert_contains(
        &output.stderr,
        &["PERSISTENCE_UNAVAILABLE", "No space left"],
    );

    let request_count = env.provider.count();
    let output = env.run_depute(&["ask", "Meanwhile."]).expect_code(2);
    assert_contains(&output.stderr, &["No space left"]);
    assert_eq!(env.provider.count(), request_count);

    fs::remove_file(padding_path).unwrap();
    let resumed_session = env.run_json(0, &["resume", &env.get_latest_session_id()]);
    assert_eq!(resumed_session["status"], "completed");
    assert!(
        env.provider.count() <= 32,
        "only the request whose reply was not stored should be repeated"
    );

    let first_session = env.run_json(0, &["show", &first_session_id]);
    assert_eq!(first_session["status"], "completed");
    env.run_json(0, &["daemon", "stop"]);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn full_file_system_leaves_ls_export_and_prune_working() {
    for is_filled_by_store in [true, false] {
        let env = TestEnvironment::new(build_large_reply);
        fs::create_dir(&env.state_directory).unwrap();
        let _mount = TmpfsMount::new(&env.state_directory);
        env.write_file(
            "many.yaml",
            "tasks: { each: { for_each: range(20), prompt: Go. } }",
        );
        env.write_file(
            "gate.yaml",
            "tasks: { gated: { prompt: Go., approval: Continue? } }",
        );

        // The gated session stays, so the prune cannot remove the whole volume.
        env.run_json(0, &["run", "gate.yaml", "--detach"]);
        env.run_depute(&["run", "many.yaml"]).expect_code(0);
        let padding_path = env.state_directory.join("padding");
        if is_filled_by_store {
            fs::write(&padding_path, vec![0; 36 << 20]).unwrap();
            while env.run_depute(&["run", "many.yaml"]).exit_code == Some(0) {}
        } else {
            send_signal(env.get_daemon_pid().unwrap(), Signal::KILL);
            wait_until("the daemon to exit", || env.get_daemon_pid().is_none());
            fs::write(&padding_path, vec![0; 64 << 20]).unwrap_err();
        }
        wait_until("the daemon to exit", || env.get_daemon_pid().is_none());

        let listing = env.run_json(0, &["ls", "--limit", "1000"]);
        let session_count = expect_array(&listing["sessions"]).len();
        assert!(session_count >= 2, "{listing}");

        let export = env.run_depute(&["export"]).expect_code(0).stdout;
        assert_eq!(
            export.matches(r#"{"type":"session""#).count(),
            session_count
        );

        let pruned = env.run_json(0, &["prune", "--older-than", "0s"]);
        assert_eq!(pruned["sessions"], session_count - 1);
        if is_filled_by_store {
            env.run_json(0, &["ask", "Afterwards."]);
        }
        env.run_json(0, &["daemon", "stop"]);
    }
}

#[test]
fn kill_at_any_store_file_change_leaves_sessions_intact_or_pruned() {
    let mut kill_count = 0;

    for change_number in 1.. {
        let env = TestEnvironment::new(|request| Reply::chunks([request.prompt().repeat(2_000)]));
        env.write_file(
            "gate.yaml",
            "tasks: { gated: { prompt: Go., approval: Continue? } }",
        );
        let daemon = spawn_faulty_daemon(&env, "KILL_BEFORE_CHANGE", change_number.to_string());
        let daemon_pid = env.get_daemon_pid();

        // These commands create, copy and snapshot a volume. After the faulty daemon is killed,
        // the next command starts one without the shim.
        env.run_depute(&["ask", "Old."]);
        let gate_output = env.run_depute(&["run", "gate.yaml", "--detach"]);
        env.run_depute(&["prune", "--older-than", "0s"]);

        let mut was_stopped = false;
        if daemon_pid.is_some() && env.get_daemon_pid() == daemon_pid {
            was_stopped = env.run_depute(&["daemon", "stop"]).exit_code == Some(0);
        }
        let daemon_output = daemon.wait_for_exit();

        let export = env.run_depute(&["export"]).expect_code(0).stdout;
        let count_matches = |pattern: &str| export.matches(pattern).count();
        assert_eq!(
            count_matches(r#"{"type":"session""#),
            count_matches(r#"{"type":"run""#),
            "change {change_number}"
        );
        assert_eq!(count_matches("cannot be read"), 0, "change {change_number}");
        if gate_output.exit_code == Some(0) {
            assert_eq!(
                count_matches(r#""pending_requests":1"#),
                1,
                "change {change_number}: {export}"
            );
        }

        if was_stopped && daemon_output.exit_code == Some(0) {
            assert_eq!(count_matches("Old."), 0);
            break;
        }
        kill_count += 1;
    }

    assert!(kill_count >= 15, "only {kill_count} changes were tested");
}

#[test]
fn corrupt_or_newer_store_is_reported_by_commands() {
    let env = TestEnvironment::new(|_| Reply::text("ok"));
    env.run_json(0, &["ask", "Go."]);
    env.run_json(0, &["daemon", "stop"]);
    let store_directory = env.state_directory.join("store");

    fs::write(store_directory.join("format"), "3\n").unwrap();
    let original_files = read_files_recursively(&store_directory);
    let output = env.run_depute(&["ls"]).expect_code(2);
    assert_contains(&output.stderr, &["newer", "Upgrade"]);
    assert!(read_files_recursively(&store_directory) == original_files);

    fs::write(store_directory.join("format"), "2\n").unwrap();
    let database_path = store_directory.join("00000000-0000-0000-0000-000000000000/db");
    fs::write(database_path, "not a database").unwrap();
    for arguments in [&["ls"][..], &["ask", "Go."]] {
        let output = env.run_depute(arguments).expect_code(2);
        assert_contains(&output.stderr, &["corrupt"]);
    }
    assert_eq!(env.provider.count(), 1);
}

/// Wraps `command` in strace, which logs its write and sync system calls to `trace_path`.
fn build_strace_command(command: &Command, trace_path: &Path) -> Command {
    let mut strace = Command::new("strace");
    strace
        .args(["-f", "-s", "100000"])
        .args(["-e", "trace=fdatasync,pwrite64,write,writev,sendto"])
        .arg("-o")
        .arg(trace_path)
        .arg(command.get_program())
        .args(command.get_args())
        .env_clear();

    for (name, value) in command.get_envs() {
        if let Some(value) = value {
            strace.env(name, value);
        }
    }

    strace
}

#[test]
#[ignore = "needs strace"]
fn records_are_synced_before_provider_requests_and_client_output() {
    let env = TestEnvironment::new(|request| Reply::text(format!("result-{}", request.number)));
    env.write_file("chain.yaml", CHAIN_WORKFLOW);
    let trace_path = env.root.path().join("trace");
    let mut strace = build_strace_command(&env.build_command(&["daemon", "serve"]), &trace_path);
    let daemon = spawn_daemon(&env, &mut strace);

    let output = env.run_depute(&["run", "chain.yaml"]).expect_code(0);
    assert_eq!(output.stdout.trim(), "result-2");
    env.run_json(0, &["daemon", "stop"]);
    daemon.wait_for_exit();

    let trace = fs::read_to_string(trace_path).unwrap();
    let syscalls: Vec<&str> = trace.lines().collect();

    // The first prompt is sent in request 1, the first result in request 2, and the second result
    // to the client. Each must be written to the store and synced before it is sent.
    for text in ["One.", "result-1", "result-2"] {
        let write_index = syscalls
            .iter()
            .position(|syscall| syscall.contains(text) && syscall.contains("pwrite64("))
            .unwrap();
        let send_index = syscalls
            .iter()
            .position(|syscall| syscall.contains(text) && !syscall.contains("pwrite64("))
            .unwrap();

        let was_synced = syscalls[write_index..send_index]
            .iter()
            .any(|syscall| syscall.contains("fdatasync") && syscall.ends_with("= 0"));
        assert!(was_synced, "{text:?} was sent before it was synced");
    }
}
