//! A prune that runs while other commands read sessions.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use depute::adapters::scripted::Reply;
use rustix::process::Signal;

use crate::fixtures::create_gated_environment;
use crate::harness::{TestEnvironment, send_signal, wait_until};

const PRUNE_ALL: [&str; 3] = ["prune", "--older-than", "0s"];

#[test]
fn session_that_is_being_exported_is_not_pruned() {
    // The export is far larger than the buffers between the store and this test.
    let env = TestEnvironment::new(|_| Reply::chunks(["x".repeat(100_000)]));
    env.write_file(
        "flow.yaml",
        "tasks: { each: { for_each: range(30), prompt: Go. } }",
    );
    env.run_json(0, &["run", "flow.yaml"]);
    env.run_json(0, &["daemon", "stop"]);

    let mut command = env.build_command(&["export"]);
    let mut export = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(export.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();

    assert_eq!(env.run_json(0, &PRUNE_ALL)["sessions"], 0);

    let run_count = lines
        .filter(|line| line.as_ref().unwrap().starts_with(r#"{"type":"run""#))
        .count();
    assert_eq!(run_count, 31);
    assert!(export.wait().unwrap().success());
    wait_until("the session to be pruned", || {
        env.run_json(0, &PRUNE_ALL)["sessions"] == 1
    });
}

#[test]
fn ended_session_is_not_pruned_before_its_client_has_read_the_result() {
    let (env, gate) = create_gated_environment("Done.");
    let client = env.spawn_depute(&["ask", "Go."]);
    client.wait_for_stderr("ask: started");

    send_signal(client.process.id(), Signal::STOP);
    gate.open();
    wait_until("the session to end", || {
        env.run_json(0, &["daemon", "status"])["live_sessions"] == 0
    });
    assert_eq!(env.run_json(0, &PRUNE_ALL)["sessions"], 0);
    send_signal(client.process.id(), Signal::CONT);

    assert_eq!(client.wait_for_exit().expect_code(0).stdout, "Done.\n");
    wait_until("the session to be pruned", || {
        env.run_json(0, &PRUNE_ALL)["sessions"] == 1
    });
}
