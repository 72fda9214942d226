//! Translates the requests that Codex sends to depute. Each method has its own response format.

use depute_actors::{Access, Action, ToolResult};
use serde_json::{Value, json};

use super::server::RpcResponder;
use super::tools::{CodexTools, ShellMode};
use crate::codec::{as_array_or_empty, as_str_or_empty};
use crate::runtime::external::{AttemptContext, FileOverwrite, PlannedCall, ToolEvent};
use crate::tools;

const UNSANDBOXED_SHELL: Access = Access::Shell { sandboxed: false };

/// Returns the event for `request`, or `None` if the response was sent immediately. `changes` are
/// the file changes of the item that `request` refers to, if the item is a patch.
pub(super) fn translate_request(
    attempt: &AttemptContext<'_, CodexTools>,
    request: &Value,
    changes: &Value,
    responder: RpcResponder,
) -> Option<ToolEvent> {
    let params = &request["params"];

    match as_str_or_empty(&request["method"]) {
        "item/commandExecution/requestApproval" => {
            let plan = plan_command(attempt.tools, params).map(PlannedCall::from);
            Some(build_approval_event(params, plan, responder))
        }
        "item/fileChange/requestApproval" => {
            let plan = plan_patch(attempt, as_array_or_empty(changes));
            Some(build_approval_event(params, plan, responder))
        }
        "item/permissions/requestApproval" => Some(translate_permission_request(params, responder)),
        "mcpServer/elicitation/request" => translate_elicitation(params, responder),
        "item/tool/call" => translate_bridged_call(attempt.tools, params, responder),
        "item/tool/requestUserInput" => {
            responder.send_result(json!({"answers": {}}));
            None
        }
        _ => {
            responder.send_unsupported_error();
            None
        }
    }
}

/// Builds the event for the approval of a command or a patch.
fn build_approval_event(
    params: &Value,
    plan: Result<PlannedCall, String>,
    responder: RpcResponder,
) -> ToolEvent {
    ToolEvent::ApprovalRequested {
        call_id: as_str_or_empty(&params["itemId"]).to_owned(),
        plan,
        send_response: Box::new(move |decision| {
            let decision = if decision.is_ok() {
                "accept"
            } else {
                "decline"
            };
            responder.send_result(json!({"decision": decision}));
        }),
    }
}

/// Returns the reason why an approval request is sensitive. If commands are preapproved, Codex
/// requests approval only to leave the sandbox, which no `--allow` rule covers.
fn get_escalation_reason(tools: &CodexTools) -> Option<String> {
    match tools.shell_mode {
        ShellMode::Preapproved => Some("needs access outside the sandbox".to_owned()),
        ShellMode::ApprovalRequired | ShellMode::Disabled => None,
    }
}

fn plan_command(tools: &CodexTools, params: &Value) -> Result<Action, String> {
    let command = params["command"]
        .as_str()
        .or(params["reason"].as_str())
        .unwrap_or("input for a running command");

    let mut action = tools::build_shell_action(command.to_owned(), UNSANDBOXED_SHELL)?;
    action.sensitive = get_escalation_reason(tools);
    Ok(action)
}

/// Combines `changes` into one action. The path policy of the built-in file tools is applied to
/// each changed path.
fn plan_patch(
    attempt: &AttemptContext<'_, CodexTools>,
    changes: &[Value],
) -> Result<PlannedCall, String> {
    let tool_factory = &attempt.runtime.tool_factory;
    let workspace = attempt.child.workspace();
    let only_adds_files = changes.iter().all(|change| change["kind"]["type"] == "add");
    let tool_name = if only_adds_files {
        "write_file"
    } else {
        "edit_file"
    };

    let mut paths = Vec::new();
    let mut detail = String::new();
    let mut overwrites = Vec::new();
    let mut sensitive_reason = None;
    for change in changes {
        let kind = as_str_or_empty(&change["kind"]["type"]);
        let changed_paths = [&change["path"], &change["kind"]["move_path"]];

        for path in changed_paths.into_iter().filter_map(Value::as_str) {
            let action =
                tool_factory.build_path_action(workspace, tool_name, Access::Write, path)?;
            detail += &format!("{kind} {}\n", action.summary);
            sensitive_reason = sensitive_reason.or(action.sensitive);
            paths.push(action.summary);
        }
        if kind != "add" && kind != "delete" {
            detail += as_str_or_empty(&change["diff"]);
        }
        overwrites.extend(find_overwrite(change));
    }
    if paths.is_empty() {
        return Err("Denied: the patch contains no file path.".to_owned());
    }

    let action = Action {
        detail,
        sensitive: sensitive_reason.or_else(|| get_escalation_reason(attempt.tools)),
        ..Action::new(tool_name, Access::Write, paths.join(", "))
    };
    Ok(PlannedCall { action, overwrites })
}

/// Returns the file whose contents `change` discards. Codex adds and moves over an existing file.
fn find_overwrite(change: &Value) -> Option<FileOverwrite> {
    let (path, content) = match as_str_or_empty(&change["kind"]["type"]) {
        // The `diff` of an added file is its contents.
        "add" => (&change["path"], as_str_or_empty(&change["diff"])),
        "delete" => (&change["path"], ""),
        _ => (&change["kind"]["move_path"], ""),
    };

    Some(FileOverwrite {
        path: path.as_str()?.to_owned(),
        content: content.to_owned(),
    })
}

/// Translates a request for additional sandbox `permissions`. An approval grants no others.
fn translate_permission_request(params: &Value, responder: RpcResponder) -> ToolEvent {
    let permissions = &params["permissions"];
    let action = Action {
        detail: format!("{permissions:#}\n{}", as_str_or_empty(&params["reason"])),
        sensitive: Some("extends the sandbox's permissions".to_owned()),
        ..Action::new(
            "request_permissions",
            UNSANDBOXED_SHELL,
            permissions.to_string(),
        )
    };

    let mut grants = permissions.as_object().cloned().unwrap_or_default();
    grants.retain(|_, permission| !permission.is_null());

    ToolEvent::ApprovalRequested {
        call_id: as_str_or_empty(&params["itemId"]).to_owned(),
        plan: Ok(action.into()),
        send_response: Box::new(move |decision| {
            if decision.is_err() {
                grants.clear();
            }
            responder.send_result(json!({"permissions": grants, "scope": "turn"}));
        }),
    }
}

/// Translates an elicitation, which only an MCP server in the user's own Codex settings sends. Only
/// tool call approvals are supported, because a child has no user who could fill in a form.
fn translate_elicitation(params: &Value, responder: RpcResponder) -> Option<ToolEvent> {
    let send_response = move |is_allowed: bool| {
        let result = if is_allowed {
            json!({"action": "accept", "content": {}})
        } else {
            json!({"action": "decline"})
        };
        responder.send_result(result);
    };
    if params["_meta"]["codex_approval_kind"] != "mcp_tool_call" {
        send_response(false);
        return None;
    }

    let tool_name = format!("mcp__{}__call", as_str_or_empty(&params["serverName"]));
    let access = Access::External { read_only: false };
    let action = Action {
        detail: format!("{:#}", params["_meta"]),
        ..Action::new(tool_name, access, as_str_or_empty(&params["message"]))
    };
    Some(ToolEvent::UntrackedApprovalRequested {
        action,
        send_response: Box::new(send_response),
    })
}

fn translate_bridged_call(
    tools: &CodexTools,
    params: &Value,
    responder: RpcResponder,
) -> Option<ToolEvent> {
    let send_response = move |result: ToolResult| {
        responder.send_result(json!({
            "success": !result.is_error,
            "contentItems": [{"type": "inputText", "text": result.text}],
        }));
    };

    let namespace = as_str_or_empty(&params["namespace"]);
    let tool_name = as_str_or_empty(&params["tool"]);
    let Some(tool) = tools.find_bridged_tool(namespace, tool_name) else {
        let message = format!("Tool `{tool_name:.100}` is no longer available.");
        send_response(ToolResult::error(message));
        return None;
    };
    Some(ToolEvent::BridgedCallRequested {
        call_id: as_str_or_empty(&params["callId"]).to_owned(),
        tool,
        arguments: params["arguments"].clone(),
        send_response: Box::new(send_response),
    })
}
