//! `depute agent`: a parent model that delegates to children.

use depute::adapters::scripted::{Gate, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixtures::{assert_chain_completed, create_chain_environment};
use crate::harness::{TestEnvironment, expect_array, send_signal};

#[test]
fn native_parent_delegates_chain_and_prints_result() {
    let env = create_chain_environment();

    let output = env
        .run_depute(&["agent", "-m", "acme/large", "Launch it."])
        .expect_code(0);
    assert_eq!(output.stdout, "Final result received: true\n");

    let session = assert_chain_completed(&env);
    assert_eq!(
        session["parent"]["provenance"]["effective"]["model"],
        "large"
    );
}

#[test]
fn sigint_cancels_parent_and_children() {
    let gate = Gate::new();
    let env = TestEnvironment::new(move |request| {
        if request.prompt() == "Child." {
            return Reply::text("late").hold(&gate);
        }

        let tasks = vec![json!({"prompt": "Child."}); 3];
        Reply::call("spawn_subagents", json!({"tasks": tasks}))
    });

    let client = env.spawn_depute(&["--json", "agent", "Go."]);
    env.wait_for_requests(3);
    send_signal(client.process.id(), Signal::INT);

    let session = client.wait_for_exit().expect_code(130).parse_json();
    let statuses: Vec<_> = expect_array(&session["runs"])
        .iter()
        .chain([&session["parent"]])
        .map(|run| &run["status"])
        .collect();
    assert_eq!(statuses, ["cancelled"; 4]);
    assert_eq!(
        session["runs"][2]["started_at"],
        Value::Null,
        "the third child should stay queued, because a parent has 2 slots"
    );
}

#[test]
fn resume_warns_when_child_completes_after_parent() {
    let env = TestEnvironment::new(|request| match request.number {
        1 => Reply::call("spawn_subagents", json!({"tasks": [{"prompt": "Go."}]})),
        2 => Reply::error(400, "Not now."),
        3 => Reply::text("The child failed."),
        _ => Reply::text("Late."),
    });

    let agent_output = env.run_depute(&["agent", "Lead."]).expect_code(1);
    assert!(!agent_output.stderr.contains("answered before"));

    let session_id = env.get_latest_session_id();
    let resume_output = env.run_depute(&["resume", &session_id]).expect_code(0);
    assert!(
        resume_output
            .stderr
            .contains("parent: warning: The parent answered before")
    );
}
