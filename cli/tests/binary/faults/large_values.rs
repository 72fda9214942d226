//! A session whose file of large values is lost.

use std::fs;

use depute::adapters::scripted::{Received, Reply};
use serde_json::json;

use crate::harness::{TestEnvironment, assert_contains, expect_array, expect_string, wait_until};

const WORKFLOW: &str = "\
tasks:
  short: { prompt: short }
  each: { for_each: [1], prompt: large }
  gated: { depends_on: [each], join: settled,
    prompt: 'short {{ tasks.each.summary | length }}', approval: Go? }";

fn build_reply(request: &Received) -> Reply {
    if request.prompt().starts_with("short") {
        Reply::text("short-result")
    } else if request.turn() == 1 {
        Reply::call("shell", json!({"command": "seq 5000"}))
    } else {
        Reply::chunks(["x".repeat(50_000)])
    }
}

#[test]
fn lost_values_are_reported_by_name_and_retry_regenerates_them() {
    let env = TestEnvironment::new(build_reply);
    env.write_file("flow.yaml", WORKFLOW);
    let session = env.run_json(0, &["run", "flow.yaml", "--detach", "-p", "full"]);
    let session_id = expect_string(&session["session_id"]);
    let show_session = || {
        env.run_depute(&["show", "--json", &session_id])
            .parse_json()
    };
    let find_request = || show_session()["runs"][2]["pending_requests"][0]["request_id"].clone();
    wait_until("the gate", || {
        find_request().is_string() && show_session()["runs"][0]["terminal"] == true
    });
    env.run_json(0, &["daemon", "stop"]);

    let value_path = format!("store/values/{session_id}");
    fs::remove_file(env.state_directory.join(&value_path)).unwrap();

    let view = show_session();
    let [short_run, group_run, _, member_run] = expect_array(&view["runs"]) else {
        panic!("expected four runs: {view}");
    };
    assert_eq!(short_run["summary"], "short-result");
    for run in [group_run, member_run] {
        assert_eq!(run["status"], "failed");
        assert_contains(&expect_string(&run["error"]["message"]), &[&value_path]);
    }

    let export = env.run_depute(&["export"]).expect_code(0).stdout;
    assert_eq!(export.matches(r#"{"type":"run""#).count(), 4);
    let step_line = export
        .lines()
        .find(|line| line.starts_with(r#"{"type":"unreadable_step""#));
    assert_contains(step_line.unwrap(), &[&value_path]);

    // The dependent never starts without the result, although its `join` accepts a failure.
    env.run_depute(&["approve", &expect_string(&find_request())]);
    let view = env.run_json(1, &["watch", &session_id]);
    assert_eq!(view["runs"][2]["error"]["code"], "DEPENDENCY_FAILED");
    assert_eq!(env.provider.count(), 3);

    env.run_json(0, &["retry", &session_id, "--detach"]);
    wait_until("the gate", || find_request().is_string());
    env.run_json(0, &["approve", &expect_string(&find_request())]);
    assert_eq!(
        env.run_json(0, &["watch", &session_id])["status"],
        "completed"
    );
    assert!(
        env.provider
            .received()
            .last()
            .unwrap()
            .contains("short 50000")
    );
}
