//! A daemon that is stopped and later continued.

use std::time::Duration;

use depute::adapters::scripted::{Gate, Reply};
use rustix::process::Signal;

use crate::harness::{TestEnvironment, send_signal};

const WORKFLOW: &str = "
tasks:
  item:
    for_each: '[1, 2, 3, 4, 5, 6, 7, 8]'
    prompt: Go.
    limits: { idle_timeout: 4s, hard_timeout: 5s }
";

#[test]
fn runs_do_not_time_out_while_daemon_is_stopped() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let env = TestEnvironment::new(move |_| Reply::text("Done.").hold(&provider_gate));
    env.write_file("flow.yaml", WORKFLOW);
    let session_id = env.create_session(0, &["run", "flow.yaml", "--detach"]);
    let pid = env.get_daemon_pid().unwrap();
    env.wait_for_requests(8);

    send_signal(pid, Signal::STOP);
    gate.open();
    std::thread::sleep(Duration::from_secs(6));
    send_signal(pid, Signal::CONT);

    env.run_depute(&["watch", &session_id]).expect_code(0);
    assert_eq!(env.provider.count(), 8);
}

#[test]
fn stall_that_ends_before_deadline_does_not_count_toward_hard_timeout() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let env = TestEnvironment::new(move |_| Reply::text("Done.").hold(&provider_gate));
    env.write_file(
        "flow.yaml",
        "tasks: { a: { prompt: Go., limits: { hard_timeout: 6s } } }",
    );
    let session_id = env.create_session(0, &["run", "flow.yaml", "--detach"]);
    let pid = env.get_daemon_pid().unwrap();
    env.wait_for_requests(1);

    // After the first checkpoint, the attempt's only timer is its deadline.
    std::thread::sleep(Duration::from_millis(500));
    send_signal(pid, Signal::STOP);
    std::thread::sleep(Duration::from_millis(4500));
    send_signal(pid, Signal::CONT);
    std::thread::sleep(Duration::from_millis(1500));
    gate.open();

    env.run_depute(&["watch", &session_id]).expect_code(0);
}
