//! Translates the messages of a Codex thread to program events.

use std::collections::HashMap;
use std::mem;
use std::path::Path;

use depute_actors::{
    Access, Action, Answer, Artifact, ArtifactKind, Code, Error, Finding, MeasurementSource,
    ToolResult, Usage,
};
use serde_json::Value;

use super::answer::AnswerParts;
use super::requests::translate_request;
use super::thread::Thread;
use super::tools::{CodexTools, ShellMode, build_command_action, build_patch_action};
use crate::codec::{FunctionCall, as_array_or_empty, as_str_or_empty};
use crate::config::Program;
use crate::runtime::external::{AttemptContext, ProgramEvent, ProgressEvent, ToolEvent};

/// The protocol state of one Codex turn, which spans all model turns of the attempt.
#[derive(Default)]
pub(super) struct MessageTranslator {
    answer: AnswerParts,
    /// The `changes` of each active patch, by item id. A patch's approval request omits `changes`.
    patch_changes: HashMap<String, Value>,
    /// True from the first item of a model turn until its token usage is reported.
    is_in_model_turn: bool,
}

impl MessageTranslator {
    /// Appends the events that `message` represents to `events`. The message belongs to `thread` or
    /// to one of its workers.
    pub fn translate_message(
        &mut self,
        attempt: &AttemptContext<'_, CodexTools>,
        thread: &Thread,
        message: &Value,
        events: &mut Vec<ProgramEvent>,
    ) {
        let params = &message["params"];
        let is_main_thread = params["threadId"] == thread.id.as_str();

        if !attempt.uses_gateway() {
            self.translate_model_progress(message, is_main_thread, events);
        }

        if !message["id"].is_null() {
            let changes = self.patch_changes.get(as_str_or_empty(&params["itemId"]));
            let changes = changes.unwrap_or(&Value::Null);
            let responder = thread.server.create_responder(message);
            if let Some(event) = translate_request(attempt, message, changes, responder) {
                events.push(event.into());
            }
            return;
        }

        let item = &params["item"];
        match (
            as_str_or_empty(&message["method"]),
            as_str_or_empty(&item["type"]),
        ) {
            ("turn/completed", _) if is_main_thread => {
                let turn = &params["turn"];
                let outcome = if turn["status"] == "completed" {
                    Ok(Answer::finished(mem::take(&mut self.answer).into_text()))
                } else {
                    Err(parse_turn_error(&turn["error"]))
                };
                events.push(ProgramEvent::Finished(outcome));
            }
            ("item/completed", "agentMessage") if is_main_thread => self.answer.add_message(item),
            ("item/started" | "item/completed", "collabAgentToolCall" | "subAgentActivity") => {
                translate_worker_item(thread, item, events);
            }
            ("item/started", _) => self.translate_started_item(attempt.tools, item, events),
            ("item/completed", _) => {
                self.translate_completed_item(attempt.child.workspace(), item, events)
            }
            _ => {}
        }
    }

    /// Translates usage and text on an account route, which bypasses the gateway. Codex does
    /// not report which model replied.
    fn translate_model_progress(
        &mut self,
        message: &Value,
        is_main_thread: bool,
        events: &mut Vec<ProgramEvent>,
    ) {
        let mut emit_event = |event: ProgressEvent| events.push(event.into());
        emit_event(ProgressEvent::Heartbeat);

        let params = &message["params"];
        match as_str_or_empty(&message["method"]) {
            "thread/tokenUsage/updated" => {
                let token_counts = &params["tokenUsage"]["last"];
                emit_event(ProgressEvent::UsageReported(Usage {
                    requests: 1,
                    input_tokens: token_counts["inputTokens"].as_u64(),
                    cached_input_tokens: token_counts["cachedInputTokens"].as_u64(),
                    output_tokens: token_counts["outputTokens"].as_u64(),
                    measurement_source: MeasurementSource::Runtime,
                    ..Usage::default()
                }));
                if is_main_thread {
                    self.is_in_model_turn = false;
                }
            }
            "item/started" if is_main_thread => {
                if !self.is_in_model_turn {
                    self.is_in_model_turn = true;
                    emit_event(ProgressEvent::TurnStarted);
                }
                emit_event(ProgressEvent::TextStarted);
            }
            "item/agentMessage/delta" if is_main_thread => {
                let delta = as_str_or_empty(&params["delta"]);
                emit_event(ProgressEvent::TextDelta(delta.to_owned()));
            }
            _ => {}
        }
    }

    /// Reports the call that `item` represents, and its start unless an approval request follows.
    fn translate_started_item(
        &mut self,
        tools: &CodexTools,
        item: &Value,
        events: &mut Vec<ProgramEvent>,
    ) {
        let item_id = as_str_or_empty(&item["id"]);
        let action = match as_str_or_empty(&item["type"]) {
            "commandExecution" => build_command_action(as_str_or_empty(&item["command"])),
            "fileChange" => {
                self.patch_changes
                    .insert(item_id.to_owned(), item["changes"].clone());
                build_patch_action()
            }
            "mcpToolCall" => build_mcp_action(item),
            _ => return,
        };

        let arguments = match item.get("changes") {
            Some(changes) => changes.to_string(),
            None => action.summary.clone(),
        };
        let call = FunctionCall {
            id: item_id.to_owned(),
            name: action.tool.clone(),
            arguments,
        };

        if tools.shell_mode == ShellMode::ApprovalRequired && action.access.may_modify_workspace() {
            events.push(ProgressEvent::CallReported(call).into());
        } else {
            events.push(ToolEvent::CallStarted { call, action }.into());
        }
    }

    /// Reports the result of the call that `item` represents, and the files that a patch wrote.
    fn translate_completed_item(
        &mut self,
        workspace: &Path,
        item: &Value,
        events: &mut Vec<ProgramEvent>,
    ) {
        let item_id = as_str_or_empty(&item["id"]);
        let is_error = item["status"] != "completed";

        let text = match as_str_or_empty(&item["type"]) {
            "commandExecution" => as_str_or_empty(&item["aggregatedOutput"]).to_owned(),
            "mcpToolCall" if is_error => item["error"].to_string(),
            "mcpToolCall" => item["result"].to_string(),
            "fileChange" => {
                self.patch_changes.remove(item_id);
                for change in as_array_or_empty(&item["changes"]) {
                    if !is_error && change["kind"]["type"] != "delete" {
                        let artifact = build_artifact(workspace, change);
                        events.push(ProgressEvent::Finding(artifact).into());
                    }
                }
                format!("The patch is {}.", as_str_or_empty(&item["status"]))
            }
            _ => return,
        };

        let event = ToolEvent::CallEnded {
            call_id: item_id.to_owned(),
            result: ToolResult {
                text: text.into(),
                is_error,
            },
        };
        events.push(event.into());
    }
}

/// Subscribes to the worker threads that `item` names, and reports each worker's status. The
/// `status` of `item` is not used, because that field describes the parent's action.
fn translate_worker_item(thread: &Thread, item: &Value, events: &mut Vec<ProgramEvent>) {
    let worker_ids = as_array_or_empty(&item["receiverThreadIds"])
        .iter()
        .chain([&item["agentThreadId"]]);
    for worker_id in worker_ids.filter_map(Value::as_str) {
        thread.server.attach_worker(&thread.id, worker_id);
    }

    if let Some(states) = item["agentsStates"].as_object() {
        for (worker_id, state) in states {
            let activity = format!(
                "Codex worker {worker_id}: {}",
                as_str_or_empty(&state["status"])
            );
            events.push(ProgressEvent::Activity(activity).into());
        }
    }
}

fn build_mcp_action(item: &Value) -> Action {
    let server = as_str_or_empty(&item["server"]);
    let tool = as_str_or_empty(&item["tool"]);
    let access = Access::External {
        read_only: item["readOnlyHint"] == true,
    };
    Action::new(
        format!("mcp__{server}__{tool}"),
        access,
        item["arguments"].to_string(),
    )
}

/// Builds the artifact for the file that `change` wrote. Paths in `workspace` become relative.
fn build_artifact(workspace: &Path, change: &Value) -> Finding {
    let path = change["kind"]["move_path"]
        .as_str()
        .unwrap_or(as_str_or_empty(&change["path"]));

    Finding::Artifact(Artifact {
        kind: ArtifactKind::File,
        path: Path::new(path).trim_prefix(workspace).display().to_string(),
        persisted: false,
    })
}

/// Converts the `error` field of a turn that did not complete.
fn parse_turn_error(turn_error: &Value) -> Error {
    let error_info = &turn_error["codexErrorInfo"];
    let reported_status = error_info.as_object().and_then(|variants| {
        variants
            .values()
            .find_map(|fields| fields["httpStatusCode"].as_u64())
    });
    let equivalent_status = match as_str_or_empty(error_info) {
        "unauthorized" => Some(401),
        "usageLimitExceeded" => Some(402),
        "modelNotFound" => Some(404),
        "rateLimitExceeded" => Some(429),
        "internalServerError" | "serverOverloaded" => Some(500),
        _ => None,
    };

    let text = turn_error["message"]
        .as_str()
        .unwrap_or("the turn was interrupted");
    let mut error = Program::CODEX.build_turn_error(reported_status.or(equivalent_status), text);
    // `equivalent_status` only selects the error code, and does not come from an HTTP response.
    if reported_status.is_none() {
        error.http_status = None;
    }
    if error_info == "contextWindowExceeded" {
        error.code = Code::ContextOverflow;
    }
    error
}
