//! Tool calls: waiting, cancellation, pagination, and restarts of the server or the daemon.

use depute::adapters::scripted::{Gate, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{McpClient, PROTOCOL_VERSIONS, STATELESS_VERSION};
use super::fixtures::build_single_task;
use crate::fixtures::create_gated_environment;
use crate::harness::{
    BINARY_PATH, TestEnvironment, assert_contains, expect_array, expect_string, send_signal,
    wait_for_value, wait_until,
};

/// Returns the value of `field` for each run of the newest session.
fn get_run_fields(env: &TestEnvironment, field: &str) -> Vec<Value> {
    let session = env.run_json(0, &["show", &env.get_latest_session_id()]);
    expect_array(&session["runs"])
        .iter()
        .map(|run| run[field].clone())
        .collect()
}

#[test]
fn wait_returns_result_of_run_after_spawn_call_times_out() {
    for version in PROTOCOL_VERSIONS {
        let (env, gate) = create_gated_environment("the-result");
        let mut client = McpClient::with_protocol(env.build_command(&["mcp"]), version, json!({}));

        let listing = client.call_method("tools/list", json!({}));
        assert_eq!(expect_array(&listing["tools"]).len(), 4);

        let arguments = json!({"tasks": [{"prompt": "Go."}], "wait_seconds": 0.05});
        let spawn_output = client.call_tool("spawn_subagents", arguments);
        assert_eq!(spawn_output["terminal"], false);
        assert_eq!(spawn_output["runs"][0]["status"], "running");
        assert_contains(&expect_string(&spawn_output["next"]), &["wait_subagents"]);

        gate.open();
        let wait_output = client.call_tool("wait_subagents", json!({}));
        assert_eq!(wait_output["terminal"], true);
        assert_eq!(wait_output["runs"][0]["summary"], "the-result");

        let run_id = spawn_output["runs"][0]["logical_run_id"].clone();
        assert_eq!(get_run_fields(&env, "logical_run_id"), [run_id]);
        assert_eq!(env.provider.count(), 1);
    }
}

#[test]
fn only_valid_spawn_creates_session() {
    let env = TestEnvironment::new(|_| Reply::text("done"));
    let mut client = McpClient::new(&env);

    let output = client.call_tool("list_subagent_runs", json!({}));
    assert_eq!(
        output["routes"],
        json!(["ollama/*", "acme/large", "acme/small"])
    );

    let output = client.call_tool("spawn_subagents", json!({"tasks": [null]}));
    assert_eq!(output["error"]["code"], "INVALID_SUBAGENT_SPEC");

    let output = client.call_tool("approve", json!({}));
    assert_eq!(output["error"]["code"], "INVALID_SUBAGENT_SPEC");
    assert_eq!(env.run_json(0, &["ls"])["sessions"], json!([]));

    // `tasks` may be a JSON-encoded string.
    let output = client.call_tool(
        "spawn_subagents",
        json!({"tasks": r#"[{"prompt": "Go."}]"#}),
    );
    assert_eq!(output["runs"][0]["status"], "completed");
    assert_eq!(get_run_fields(&env, "status"), ["completed"]);
}

#[test]
fn concurrent_calls_share_one_session_with_two_slots() {
    let (env, gate) = create_gated_environment("the-result");
    let mut client = McpClient::new(&env);

    for _ in 0..3 {
        client.send_tool_call("spawn_subagents", build_single_task("Go."));
    }
    env.wait_for_requests(2);

    let phases = wait_for_value("the third run", || {
        let phases = get_run_fields(&env, "phase");
        if phases.len() == 3 {
            Some(phases)
        } else {
            None
        }
    });
    assert_eq!(phases, ["executing", "executing", "queued"]);

    gate.open();
    for _ in 0..3 {
        let output = client.receive_tool_output();
        assert_eq!(output["runs"][0]["status"], "completed");
    }
}

#[test]
fn call_reports_progress_and_cancellation_affects_only_its_runs() {
    for version in PROTOCOL_VERSIONS {
        let (env, gate) = create_gated_environment("the-result");
        let mut client = McpClient::with_protocol(env.build_command(&["mcp"]), version, json!({}));
        let arguments = json!({"tasks": [{"prompt": "Earlier."}], "wait_seconds": 0});
        client.call_tool("spawn_subagents", arguments);

        client.request_metadata["progressToken"] = "token".into();
        let arguments = json!({"tasks": [
            {"prompt": "A.", "workflow_id": "w", "task_key": "first"},
            {"prompt": "B.", "workflow_id": "w", "depends_on": ["first"]},
        ]});
        let request_id = client.send_tool_call("spawn_subagents", arguments);

        let notification = client.receive_message();
        assert_eq!(notification["method"], "notifications/progress");
        assert_eq!(notification["params"]["progressToken"], "token");
        let message = expect_string(&notification["params"]["message"]);
        assert_contains(&message, &["0 of 2 ended", "first"]);

        client.send_message(json!({
            "method": "notifications/cancelled",
            "params": {"requestId": request_id},
        }));
        wait_until("the call's runs to be cancelled", || {
            get_run_fields(&env, "status") == ["running", "cancelled", "cancelled"]
        });

        gate.open();
        wait_until("the earlier run to complete", || {
            get_run_fields(&env, "status")[0] == "completed"
        });
    }
}

#[test]
fn run_continues_after_server_exit_and_next_server_paginates_result() {
    let expected_summary = "line\n".repeat(5_000) + "end";
    let gate = Gate::new();
    let reply = Reply::chunks([&expected_summary]).hold(&gate);
    let env = TestEnvironment::new(move |_| reply.clone());

    let mut first_client = McpClient::new(&env);
    first_client.send_tool_call("spawn_subagents", build_single_task("Go."));
    env.wait_for_requests(1);
    first_client.close_connection();

    let mut second_client = McpClient::new(&env);
    let run_id = get_run_fields(&env, "logical_run_id").remove(0);
    second_client.send_tool_call("wait_subagents", json!({"logical_run_ids": [run_id]}));
    gate.open();

    let mut page = second_client.receive_tool_output();
    let mut summary = String::new();
    loop {
        assert!(page.to_string().len() <= 10_000);
        summary += &expect_string(&page["runs"][0]["summary"]);

        let Some(offset) = page["runs"][0].get("next_offset") else {
            break;
        };
        let arguments = json!({"logical_run_id": run_id, "offset": offset});
        page = second_client.call_tool("list_subagent_runs", arguments);
    }
    assert!(summary == expected_summary);
}

#[test]
fn server_continues_after_daemon_exit_and_retries_interrupted_run() {
    for signal in [Signal::KILL, Signal::TERM] {
        let (env, gate) = create_gated_environment("the-result");
        let mut first_client = McpClient::new(&env);
        first_client.send_tool_call("spawn_subagents", build_single_task("Go."));
        env.wait_for_requests(1);

        send_signal(env.get_daemon_pid().unwrap(), signal);
        let run = first_client.receive_tool_output()["runs"][0].take();
        assert_eq!(run["error"]["code"], "INTERRUPTED");

        gate.open();
        let mut second_client = McpClient::new(&env);
        let retry_client = if signal == Signal::KILL {
            &mut first_client
        } else {
            &mut second_client
        };
        let arguments = json!({"tasks": [{"logical_run_id": run["logical_run_id"]}]});
        let output = retry_client.call_tool("spawn_subagents", arguments);
        assert_eq!(output["runs"][0]["summary"], "the-result", "{output}");

        first_client.call_tool("spawn_subagents", build_single_task("More."));
        assert_eq!(get_run_fields(&env, "status"), ["completed"; 2]);
    }
}

#[test]
fn read_only_codex_parent_gets_read_only_children() {
    let env = TestEnvironment::new(|_| Reply::text("done"));
    let command = env.build_command(&["mcp", "--permissions", "full"]);
    let mut client = McpClient::with_protocol(command, STATELESS_VERSION, json!({}));

    for (sandbox_mode, can_write) in [("read-only", false), ("workspace-write", true)] {
        client.request_metadata["x-codex-turn-metadata"] = json!({"sandbox_mode": sandbox_mode});
        client.call_tool("spawn_subagents", build_single_task("Go."));

        let child_tools = env.provider.received().last().unwrap().tools();
        assert_eq!(child_tools.contains(&"write_file".into()), can_write);
    }
}

#[test]
fn server_starts_daemon_after_its_binary_is_replaced() {
    let env = TestEnvironment::new(|_| Reply::text("the-result"));
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let installed_path = directory.path().join("depute");
    std::fs::hard_link(BINARY_PATH, &installed_path).unwrap();

    let prefix = format!("shift; exec '{}'", installed_path.display());
    let command = env.build_shell_command(&prefix, &["mcp"]);
    let mut client = McpClient::with_protocol(command, STATELESS_VERSION, json!({}));
    std::fs::remove_file(&installed_path).unwrap();
    std::fs::hard_link(BINARY_PATH, &installed_path).unwrap();

    let output = client.call_tool("spawn_subagents", build_single_task("Go."));

    assert_eq!(output["runs"][0]["summary"], "the-result", "{output}");
}

#[test]
fn unparsable_request_gets_error_response_and_server_continues() {
    const PARSE_ERROR_CODE: i32 = -32700;

    let env = TestEnvironment::new(|_| Reply::text("the-result"));
    let mut client = McpClient::new(&env);
    let nested_arrays = "[".repeat(200) + &"]".repeat(200);

    for (id, value) in [(101, r#""\ud83d""#), (102, &nested_arrays), (103, "1e999")] {
        let params = format!(r#"{{"name":"spawn_subagents","arguments":{{"tasks":{value}}}}}"#);
        client.send_line(&format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":{id}}}"#
        ));

        let response = client.receive_message();
        assert_eq!(response["id"], id, "{response}");
        assert_eq!(response["error"]["code"], PARSE_ERROR_CODE);
    }

    let output = client.call_tool("spawn_subagents", build_single_task("Go."));
    assert_eq!(output["runs"][0]["summary"], "the-result");
}
