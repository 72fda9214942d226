//! Signals sent to a client, `depute cancel`, and loss of the daemon connection.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::process::Signal;

use crate::fixtures::{TWO_TASK_WORKFLOW, create_gated_environment, create_hanging_environment};
use crate::harness::{expect_string, send_signal, wait_for_value};

#[test]
fn sigint_cancels_session_and_sigkill_only_detaches_client() {
    let (env, gate) = create_gated_environment("Late.");
    env.write_file("flow.yaml", TWO_TASK_WORKFLOW);

    let run_client = env.spawn_depute(&["run", "flow.yaml", "--json"]);
    env.wait_for_requests(1);
    send_signal(run_client.process.id(), Signal::INT);
    let cancelled_session = run_client.wait_for_exit().expect_code(130).parse_json();
    assert_eq!(cancelled_session["runs"][0]["status"], "cancelled");
    assert_eq!(cancelled_session["runs"][1]["status"], "cancelled");

    // Dropping `ask_client` sends SIGKILL to its process.
    let ask_client = env.spawn_depute(&["ask", "Slow task."]);
    env.wait_for_requests(2);
    drop(ask_client);

    // SIGINT does not cancel a session that the client only watches.
    let detached_session_id = env.get_latest_session_id();
    let watch_client = env.spawn_depute(&["watch", &detached_session_id]);
    watch_client.wait_for_stderr("ask: started");
    send_signal(watch_client.process.id(), Signal::INT);
    watch_client.wait_for_exit().expect_code(130);

    gate.open();
    let output = env
        .run_depute(&["watch", &detached_session_id])
        .expect_code(0);
    assert_eq!(output.stdout, "Late.\n");

    let cancelled_session_id = expect_string(&cancelled_session["session_id"]);
    let session = env.run_json(0, &["show", &cancelled_session_id]);
    assert_eq!(session["status"], "cancelled");
}

#[test]
fn cancel_stops_one_run_or_whole_detached_session() {
    let env = create_hanging_environment();
    env.write_file(
        "flow.yaml",
        "tasks: { one: { prompt: One. }, two: { prompt: Two. } }",
    );
    let run_output = env
        .run_depute(&["run", "flow.yaml", "--detach"])
        .expect_code(0);
    let session_id = run_output.stdout.trim();
    let first_run_id = format!("{session_id}.1");
    env.wait_for_requests(2);

    let cancel_output = env.run_depute(&["cancel", &first_run_id]).expect_code(0);
    assert_eq!(cancel_output.stdout, "one: cancelled\n");
    env.run_depute(&["watch", &first_run_id]).expect_code(1);

    let session = env.run_json(0, &["show", session_id]);
    assert_eq!(session["runs"][1]["status"], "running");

    let session = env.run_json(0, &["cancel", session_id]);
    assert_eq!(session["status"], "cancelled");

    let new_session = env.run_json(0, &["ask", "--detach", "Three."]);
    assert_eq!(new_session["status"], "running");
}

#[test]
fn events_follow_exits_1_when_daemon_is_killed() {
    let env = create_hanging_environment();
    let session_id = env.create_session(0, &["ask", "--detach", "Go."]);
    let mut client = env
        .build_command(&["events", &session_id, "--follow"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    // The first byte of output shows that the stream is open.
    let stdout = client.stdout.as_mut().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    env.kill_daemon(Signal::KILL);

    assert_eq!(client.wait().unwrap().code(), Some(1));
}

#[test]
fn sigint_cancels_session_while_standard_error_is_a_full_pipe() {
    let env = create_hanging_environment();
    let (_reader, mut writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[b'x'; 512]).is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();

    let mut command = env.build_command(&["ask", "Slow task."]);
    let mut client = command
        .stdout(Stdio::null())
        .stderr(writer)
        .spawn()
        .unwrap();
    env.wait_for_requests(1);
    // This command gives the client time to block on its first progress line.
    assert_eq!(env.get_latest_session()["status"], "running");
    send_signal(client.id(), Signal::INT);

    let status = wait_for_value("the client to exit", || client.try_wait().unwrap());
    assert_eq!(status.code(), Some(130));
    assert_eq!(env.get_latest_session()["status"], "cancelled");
}

#[test]
#[cfg(target_os = "linux")]
fn output_error_after_detached_start_exits_with_code_1() {
    let env = create_hanging_environment();
    let mut command = env.build_shell_command("exec >/dev/full", &["ask", "--detach", "Hi."]);

    let output = env.run_command(&mut command).expect_code(1);

    assert!(output.stderr.contains("depute watch"), "{output:#?}");
    assert_eq!(env.get_latest_session()["status"], "running");
}
