//! Serves the bridged tools to Claude Code as in-process MCP servers.

use depute_actors::{Access, Tool, ToolResult};
use serde_json::{Value, json};

use super::tools::ClaudeTools;
use crate::codec::as_str_or_empty;
use crate::runtime::external::ToolEvent;

/// Claude Code's size limit for a tool result, in characters. The limit is high, because depute has
/// already truncated the result.
const MAX_RESULT_CHARS: usize = 500_000;

/// The JSON-RPC error code.
const METHOD_NOT_FOUND: i32 = -32601;

/// Handles an `mcp_message` control `request`. `send_response` receives the JSON-RPC response.
///
/// Returns the event for a tool call. Any other message is answered immediately.
pub(super) fn handle_mcp_message(
    tools: &ClaudeTools,
    request: &Value,
    send_response: impl FnOnce(Value) + Send + 'static,
) -> Option<ToolEvent> {
    let server = as_str_or_empty(&request["server_name"]);
    let message = &request["message"];
    let params = &message["params"];
    let id = message["id"].clone();
    let server_tools = tools.bridged_tools.get(server);
    let tool_name = as_str_or_empty(&params["name"]);
    let tool = server_tools.and_then(|tools| tools.get(tool_name));

    let response = match (as_str_or_empty(&message["method"]), tool) {
        ("tools/call", Some(tool)) => {
            return Some(ToolEvent::BridgedCallRequested {
                call_id: as_str_or_empty(&params["_meta"]["claudecode/toolUseId"]).to_owned(),
                tool: tool.clone(),
                arguments: params["arguments"].clone(),
                send_response: Box::new(move |result| {
                    send_response(build_response(id, encode_tool_result(&result)));
                }),
            });
        }
        ("initialize", _) => {
            let result = json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": server, "version": env!("CARGO_PKG_VERSION")},
            });
            build_response(id, result)
        }
        ("tools/list", _) => {
            let definitions: Vec<_> = server_tools
                .into_iter()
                .flatten()
                .map(|(name, tool)| build_tool_definition(name, &**tool))
                .collect();
            build_response(id, json!({"tools": definitions}))
        }
        // The control request that wraps a notification still requires a response.
        _ if id.is_null() => build_response(0.into(), json!({})),
        (method, _) => {
            let error_message = match method {
                "tools/call" => format!("Unknown tool `{tool_name}` on MCP server `{server}`."),
                _ => format!("Unknown MCP method `{method}`."),
            };
            let error = json!({"code": METHOD_NOT_FOUND, "message": error_message});
            json!({"jsonrpc": "2.0", "id": id, "error": error})
        }
    };

    send_response(response);
    None
}

fn build_response(id: Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn encode_tool_result(result: &ToolResult) -> Value {
    json!({"content": [{"type": "text", "text": result.text}], "isError": result.is_error})
}

fn build_tool_definition(name: &str, tool: &dyn Tool) -> Value {
    let spec = tool.spec();
    // Claude Code runs calls concurrently only if they have `readOnlyHint`. Delegation tools need
    // the hint too, because one delegation call may wait for the next.
    let is_concurrent = spec.access == Access::Delegate || !spec.access.has_side_effect();

    json!({
        "name": name,
        "description": spec.description,
        "inputSchema": spec.parameters,
        "annotations": {"readOnlyHint": is_concurrent},
        "_meta": {"anthropic/maxResultSizeChars": MAX_RESULT_CHARS, "anthropic/alwaysLoad": true},
    })
}
