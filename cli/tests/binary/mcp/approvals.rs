//! A child's approval request is resolved by the user, never by the parent model.

use serde_json::{Value, json};

use super::client::{McpClient, PROTOCOL_VERSIONS, STATELESS_VERSION, parse_tool_output};
use super::fixtures::{build_approval_response, build_single_task, create_file_writer_environment};
use crate::harness::{TestEnvironment, assert_contains, expect_array, expect_string};

fn create_elicitation_client(env: &TestEnvironment, version: &str) -> McpClient {
    let capabilities = json!({"elicitation": {}});
    McpClient::with_protocol(env.build_command(&["mcp"]), version, capabilities)
}

/// Calls `tool`, and sends `response` to every elicitation, in either protocol version. Returns the
/// tool's output and the elicitation messages.
fn call_tool_with_elicitation(
    client: &mut McpClient,
    tool: &str,
    arguments: Value,
    response: &Value,
) -> (Value, Vec<String>) {
    let mut params = json!({"name": tool, "arguments": arguments});
    let mut prompts = Vec::new();
    client.send_request("tools/call", params.clone());

    loop {
        let message = client.receive_message();

        if message["method"] == "elicitation/create" {
            prompts.push(expect_string(&message["params"]["message"]));
            client.send_message(json!({"id": message["id"], "result": response}));
        } else if let Some(input_requests) = message["result"]["inputRequests"].as_object() {
            // In the stateless version, the client repeats the call with the responses attached.
            params["inputResponses"] = json!({});
            for (key, request) in input_requests {
                prompts.push(expect_string(&request["params"]["message"]));
                params["inputResponses"][key] = response.clone();
            }
            params["requestState"] = message["result"]["requestState"].clone();
            client.send_request("tools/call", params.clone());
        } else {
            return (parse_tool_output(&message["result"]), prompts);
        }
    }
}

#[test]
fn elicitation_response_resolves_approval_request() {
    for version in PROTOCOL_VERSIONS {
        let env = create_file_writer_environment(1);
        let mut client = create_elicitation_client(&env, version);

        for (response, is_terminal, is_file_written) in [
            (json!({"action": "decline"}), true, false),
            (
                json!({"action": "accept", "content": {"approve": false}}),
                true,
                false,
            ),
            (json!({"action": "accept", "content": {}}), false, false),
            (json!({"action": "cancel"}), false, false),
            (build_approval_response(), true, true),
        ] {
            let arguments = build_single_task("Write.");
            let (output, prompts) =
                call_tool_with_elicitation(&mut client, "spawn_subagents", arguments, &response);

            assert_eq!(output["terminal"], is_terminal, "{response}");
            assert_eq!(env.has_file("0.txt"), is_file_written, "{response}");
            assert_eq!(prompts.len(), 1);
            assert_contains(&prompts[0], &["write_file", "0.txt", "the-content"]);

            if !is_terminal {
                let run_id = &output["runs"][0]["logical_run_id"];
                client.call_tool("cancel_subagent", json!({"logical_run_id": run_id}));
            }
        }

        let session = env.run_json(0, &["show", &env.get_latest_session_id()]);
        assert_eq!(expect_array(&session["runs"]).len(), 5);
    }
}

#[test]
fn call_returns_before_client_elicitation_round_limit() {
    let env = create_file_writer_environment(10);
    let mut client = create_elicitation_client(&env, STATELESS_VERSION);
    let approval = build_approval_response();

    let arguments = build_single_task("Write.");
    let (output, prompts) =
        call_tool_with_elicitation(&mut client, "spawn_subagents", arguments, &approval);
    assert_eq!(output["terminal"], false);
    assert_eq!(prompts.len(), 8);

    let (output, prompts) =
        call_tool_with_elicitation(&mut client, "wait_subagents", json!({}), &approval);
    assert_eq!(output["runs"][0]["status"], "completed");
    assert_eq!(prompts.len(), 2);
}

#[test]
fn output_describes_pending_request_when_client_lacks_elicitation() {
    let env = create_file_writer_environment(1);
    let mut client = McpClient::new(&env);

    let output = client.call_tool("spawn_subagents", build_single_task("Write."));
    assert_contains(
        &expect_string(&output["next"]),
        &["depute approve", "wait_subagents"],
    );

    client.send_tool_call("wait_subagents", json!({}));
    assert!(!env.has_file("0.txt"));

    let request_id = expect_string(&output["pending_requests"][0]["request_id"]);
    env.run_depute(&["approve", &request_id]).expect_code(0);
    assert_eq!(
        client.receive_tool_output()["runs"][0]["status"],
        "completed"
    );
    assert!(env.has_file("0.txt"));
}
