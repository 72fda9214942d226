//! The daemon's lifecycle: startup, access control and shutdown.

use std::fs;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use depute::adapters::scripted::Reply;
use depute::{Code, Error};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::fixtures::{create_gated_environment, create_hanging_environment};
use crate::harness::{
    BINARY_PATH, TestEnvironment, assert_contains, expect_string, get_file_mode, send_signal,
    set_file_mode, wait_until,
};

fn read_daemon_log(env: &TestEnvironment) -> String {
    fs::read_to_string(env.state_directory.join("owner.log")).unwrap()
}

#[test]
fn concurrent_clients_share_one_daemon_with_separate_keys_and_directories() {
    let env = TestEnvironment::new(|request| match request.tool_results().pop() {
        None => Reply::call("read_file", json!({"path": "input.txt"})),
        Some(content) => Reply::text(format!("{} read {content}", request.key().unwrap())),
    });

    let mut clients = Vec::new();
    for index in 0..10 {
        env.write_file(&format!("{index}/input.txt"), &format!("directory-{index}"));
        let mut command = env.build_command(&["ask", "Read input.txt."]);
        command
            .current_dir(env.workspace.join(index.to_string()))
            .env("ACME_API_KEY", format!("k{index}"));
        clients.push(env.spawn_command(&mut command));
    }

    for (index, client) in clients.into_iter().enumerate() {
        let output = client.wait_for_exit().expect_code(0);
        assert_contains(
            &output.stdout,
            &[&format!("k{index} read"), &format!("directory-{index}")],
        );
    }

    let log = read_daemon_log(&env);
    assert_eq!(log.lines().count(), 1, "{log}");

    for (file_name, expected_mode) in [("", 0o700), ("owner.sock", 0o600), ("owner.log", 0o600)] {
        let path = env.state_directory.join(file_name);
        assert_eq!(get_file_mode(&path), expected_mode, "{file_name}");
    }
}

#[test]
fn second_process_does_not_affect_active_run() {
    let (env, gate) = create_gated_environment("Done.");
    let client = env.spawn_depute(&["ask", "--json", "Slow task."]);
    env.wait_for_requests(1);
    assert_eq!(env.get_latest_session()["status"], "running");

    let output = env.run_depute(&["daemon", "serve"]).expect_code(2);
    assert_contains(&output.stdout, &["open in another process"]);

    let open_result = depute::SledStore::open(env.state_directory.join("store"));
    assert!(open_result.is_err_and(|error| error.retryable));

    let run_id = format!("{}.1", env.get_latest_session_id());
    let response = env.run_json(2, &["retry", &run_id]);
    assert_eq!(response["error"]["code"], "LOGICAL_RUN_STILL_RUNNING");

    let prune_report = env.run_json(0, &["prune", "--older-than", "0s"]);
    assert_eq!(prune_report["sessions"], 0);

    gate.open();
    let session = client.wait_for_exit().expect_code(0).parse_json();
    assert_eq!(session["runs"][0]["provenance"]["attempt_number"], 1);
    assert_eq!(env.provider.count(), 1);
}

#[test]
fn idle_timeout_stops_daemon_only_after_runs_finish() {
    let env = TestEnvironment::new(|_| Reply::text("Done.").delay(Duration::from_millis(600)));
    assert_eq!(env.get_daemon_pid(), None);

    let mut command = env.build_command(&["ask", "--detach", "Hi."]);
    command.env("DEPUTE_IDLE_TIMEOUT", "100ms");
    env.run_command(&mut command).expect_code(0);
    wait_until("the daemon to exit", || !env.get_socket_path().exists());

    assert_eq!(env.get_latest_session()["status"], "completed");
    assert_contains(&read_daemon_log(&env), &["stopping: idle timeout"]);
}

#[test]
fn commands_succeed_while_daemons_exit_at_idle_timeout() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    let run_commands = || {
        for _ in 0..10 {
            let mut command = env.build_command(&["ask", "Hi."]);
            command.env("DEPUTE_IDLE_TIMEOUT", "0s");
            assert_eq!(
                env.run_command(&mut command).expect_code(0).stdout,
                "Done.\n"
            );
        }
    };

    std::thread::scope(|scope| {
        scope.spawn(run_commands);
        run_commands();
    });

    assert_eq!(env.provider.count(), 20);
}

#[test]
fn daemon_of_removed_state_directory_exits_without_affecting_its_successor() {
    for has_successor in [false, true] {
        let env = TestEnvironment::new(|_| Reply::text("Done."));
        let old_daemon = env.spawn_depute(&["daemon", "serve"]);
        wait_until("the daemon to listen", || env.get_daemon_pid().is_some());
        env.run_json(0, &["ask", "Old."]);

        // The old daemon is suspended, so that it detects the removal after its successor starts.
        send_signal(old_daemon.process.id(), Signal::STOP);
        fs::remove_dir_all(&env.state_directory).unwrap();
        let mut successor_pid = None;
        if has_successor {
            env.run_json(0, &["ask", "New."]);
            successor_pid = env.get_daemon_pid();
        }
        send_signal(old_daemon.process.id(), Signal::CONT);
        old_daemon.wait_for_exit().expect_code(0);

        assert_eq!(env.state_directory.exists(), has_successor);
        assert_eq!(env.get_daemon_pid(), successor_pid);
    }
}

#[test]
fn daemon_exit_interrupts_runs_and_client_suggests_resume() {
    for (signal, expected_reason) in [
        (Signal::TERM, "shut down"),
        (Signal::KILL, "exited unexpectedly"),
    ] {
        let env = create_hanging_environment();
        let client = env.spawn_depute(&["ask", "--json", "Slow task."]);
        client.wait_for_stderr("ask: started");

        env.kill_daemon(signal);

        let output = client.wait_for_exit().expect_code(1);
        let session_id = expect_string(&output.parse_json()["session_id"]);
        let resume_hint = format!("depute resume {}", &session_id[..13]);
        assert_contains(
            &output.stderr,
            &["INTERRUPTED", expected_reason, &resume_hint],
        );

        let session = env.run_json(0, &["show", &session_id]);
        assert_eq!(session["runs"][0]["error"]["code"], "INTERRUPTED");
    }
}

#[test]
fn daemon_closes_file_descriptors_inherited_from_client() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));

    // `output` would block until the daemon exits if the daemon kept descriptor 5 open.
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", "\"$0\" daemon start 5>&1", BINARY_PATH])
        .env_clear()
        .env("DEPUTE_HOME", &env.state_directory);
    assert!(shell.output().unwrap().status.success());
    assert!(env.get_daemon_pid().is_some());

    for expected_stdout in ["Stopped.\n", "Not running.\n"] {
        let output = env.run_depute(&["daemon", "stop"]).expect_code(0);
        assert_eq!(output.stdout, expected_stdout);
    }
}

#[test]
fn edge_case_state_directory_is_usable_or_error_names_path_and_fix() {
    let mut env = TestEnvironment::new(|_| Reply::text("Done."));
    let root = env.root.path().to_owned();

    // The listener closes at the end of its statement, and leaves the socket file.
    let stale_socket_directory = root.join("stale-socket");
    fs::create_dir(&stale_socket_directory).unwrap();
    UnixListener::bind(stale_socket_directory.join("owner.sock")).unwrap();

    let invalid_socket_directory = root.join("invalid-socket");
    fs::create_dir(&invalid_socket_directory).unwrap();
    fs::write(invalid_socket_directory.join("owner.sock"), "not a socket").unwrap();

    let invalid_lock_directory = root.join("invalid-lock");
    fs::create_dir_all(invalid_lock_directory.join("start.lock")).unwrap();

    let newer_format_directory = root.join("newer-format");
    fs::create_dir_all(newer_format_directory.join("store")).unwrap();
    fs::write(newer_format_directory.join("store/format"), "999").unwrap();

    let long_path_error = if cfg!(target_os = "linux") {
        None
    } else {
        Some("too long")
    };

    for (state_directory, expected_error) in [
        (stale_socket_directory, None),
        (invalid_socket_directory, None),
        (root.join("état 状态"), None),
        (root.join("long".repeat(50)), long_path_error),
        (env.config_path.clone(), Some("Set DEPUTE_HOME")),
        (env.config_path.join("child"), Some("Set DEPUTE_HOME")),
        (invalid_lock_directory, Some("Set DEPUTE_HOME")),
        (newer_format_directory, Some("Upgrade depute")),
    ] {
        env.state_directory = state_directory;
        let output = env.run_depute(&["ask", "Hi."]);
        env.run_depute(&["daemon", "stop"]);

        match expected_error {
            None => assert_eq!(output.expect_code(0).stdout, "Done.\n"),
            Some(message) => {
                let path = env.state_directory.to_str().unwrap();
                assert_contains(&output.expect_code(2).stderr, &[path, message]);
            }
        }
    }
}

/// Serves the status and stop endpoints of a mock version 0.0.1 daemon on the socket of `env`.
fn spawn_outdated_daemon(
    env: &TestEnvironment,
    live_session_count: u32,
) -> JoinHandle<std::io::Result<()>> {
    let daemon_info = Json(json!({
        "pid": 4242,
        "version": "0.0.1",
        "live_sessions": live_session_count,
    }));
    let stop_response = daemon_info.clone();
    let shutdown_token = CancellationToken::new();
    let shutdown_signal = shutdown_token.clone().cancelled_owned();

    let handle_stop = async move |Json(body): Json<Value>| {
        if body["if_idle"] == true && live_session_count > 0 {
            let error = Error::new(Code::LogicalRunStillRunning, "");
            return Err((StatusCode::CONFLICT, Json(json!({"error": error}))));
        }

        shutdown_token.cancel();
        Ok(stop_response)
    };
    let router = Router::new()
        .route("/api/owner", get(daemon_info))
        .route("/api/owner/stop", post(handle_stop));

    fs::create_dir(&env.state_directory).unwrap();
    let listener = tokio::net::UnixListener::bind(env.get_socket_path()).unwrap();
    let server = axum::serve(listener, router).with_graceful_shutdown(shutdown_signal);
    tokio::spawn(server.into_future())
}

#[tokio::test(flavor = "multi_thread")]
async fn daemon_of_other_version_is_replaced_only_when_idle() {
    for live_session_count in [0, 1] {
        let env = TestEnvironment::new(|_| Reply::text("Done."));
        let outdated_daemon = spawn_outdated_daemon(&env, live_session_count);

        if live_session_count > 0 {
            let output = env.run_depute(&["ls"]).expect_code(2);
            assert_contains(
                &output.stderr,
                &["depute 0.0.1 (process 4242)", "depute daemon stop"],
            );
            assert!(!outdated_daemon.is_finished());
            env.run_depute(&["daemon", "stop"]).expect_code(0);
        }

        env.run_depute(&["ls"]).expect_code(0);
        let status = env.run_json(0, &["daemon", "status"]);
        assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    }
}

#[test]
#[ignore = "needs root and curl"]
fn other_user_is_rejected_on_world_writable_socket() {
    const ROOT_UID: u32 = 0;
    const NOBODY_UID: u32 = 65_534;

    let env = TestEnvironment::new(|_| Reply::text("private"));
    env.run_json(0, &["ask", "Go."]);
    let socket_path = env.get_socket_path();
    for path in [env.root.path(), &env.state_directory, &socket_path] {
        set_file_mode(path, 0o777);
    }
    let fetch_export = |uid| {
        let mut curl = Command::new("curl");
        curl.args(["-qs", "--noproxy", "*", "http://depute/api/export"])
            .arg("--unix-socket")
            .arg(&socket_path)
            .uid(uid);
        env.run_command(&mut curl).expect_code(0).stdout
    };

    assert_contains(&fetch_export(ROOT_UID), &["private"]);

    let response = fetch_export(NOBODY_UID);
    assert_contains(&response, &["belongs to another user"]);
    assert!(!response.contains("private"), "{response}");
}

#[test]
fn daemon_accepts_clients_while_runs_outnumber_its_file_descriptors() {
    let (env, gate) = create_gated_environment("Done.");
    env.write_file(
        "flow.yaml",
        "tasks: { each: { for_each: range(200), prompt: Go. } }",
    );
    let arguments = ["run", "flow.yaml", "--jobs", "200"];
    let client = env.spawn_command(&mut env.build_shell_command("ulimit -n 128; exec", &arguments));
    env.wait_for_requests(64);

    assert_eq!(env.get_latest_session()["status"], "running");
    assert_eq!(env.provider.count(), 64);

    gate.open();
    client.wait_for_exit().expect_code(0);
    assert_eq!(env.provider.count(), 200);
}

#[test]
fn parallel_commands_do_not_exhaust_file_descriptors() {
    let env = TestEnvironment::new(|request| match request.tool_results().pop() {
        None => Reply::call(
            "shell",
            serde_json::json!({"command": "sleep 0.1; echo ran"}),
        ),
        Some(result) => Reply::text(result),
    });
    env.write_file(
        "flow.yaml",
        "defaults: { for_each: range(40), permissions: read-only, fail_if: summary != 'ran' }
tasks: { child: { prompt: Go. }, command: { run: sleep 0.1; echo ran } }",
    );
    let arguments = ["run", "flow.yaml", "--jobs", "80", "--permissions", "edit"];
    let client = env.spawn_command(&mut env.build_shell_command("ulimit -n 160; exec", &arguments));
    env.wait_for_requests(40);

    assert_eq!(env.get_latest_session()["status"], "running");
    client.wait_for_exit().expect_code(0);
}
