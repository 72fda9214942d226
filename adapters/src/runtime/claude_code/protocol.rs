//! Translates Claude Code's `stream-json` messages to program events.

use std::collections::HashMap;
use std::path::PathBuf;

use depute_actors::{
    Access, Action, Answer, Artifact, ArtifactKind, Code, Ending, Finding, MeasurementSource,
    Result, Source, Trust, Usage,
};
use serde_json::{Value, json};

use super::mcp::handle_mcp_message;
use super::tools::{ClaudeTools, plan_call};
use crate::codec::{FunctionCall, Wire, as_array_or_empty, as_str_or_empty, parse_usage_reports};
use crate::config::Program;
use crate::runtime::external::gateway::parse_tool_results;
use crate::runtime::external::{
    AttemptContext, MessageSender, ProgramEvent, ProgressEvent, ToolEvent,
};

/// The protocol state of one turn.
pub(super) struct MessageTranslator {
    sender: MessageSender,
    conversation_directory: PathBuf,
    /// The finding to report if a call succeeds, by call id.
    pending_findings: HashMap<String, Finding>,
    /// The `usage` in the `message_start` event of the current reply.
    initial_usage: Value,
}

/// Sends the response to one control request.
struct ControlResponder {
    sender: MessageSender,
    request_id: Value,
}

impl MessageTranslator {
    pub fn new(sender: MessageSender, conversation_directory: PathBuf) -> Self {
        Self {
            sender,
            conversation_directory,
            pending_findings: HashMap::new(),
            initial_usage: Value::Null,
        }
    }

    /// Appends the events that `message` represents to `events`.
    pub fn translate_message(
        &mut self,
        attempt: &AttemptContext<'_, ClaudeTools>,
        message: &Value,
        events: &mut Vec<ProgramEvent>,
    ) {
        match as_str_or_empty(&message["type"]) {
            "result" => events.push(ProgramEvent::Finished(parse_outcome(message))),
            "control_request" => {
                if let Some(event) = self.translate_control_request(attempt, message) {
                    events.push(event.into());
                }
            }
            "assistant" => translate_tool_calls(&message["message"], events),
            "user" => self.translate_tool_results(&message["message"], events),
            "stream_event" if !attempt.uses_gateway() => {
                self.translate_stream_event(&message["event"], events)
            }
            _ => {}
        }
    }

    /// Returns the event for a control request, or `None` if the request was answered immediately.
    fn translate_control_request(
        &mut self,
        attempt: &AttemptContext<'_, ClaudeTools>,
        message: &Value,
    ) -> Option<ToolEvent> {
        let request = &message["request"];
        let responder = ControlResponder {
            sender: self.sender.clone(),
            request_id: message["request_id"].clone(),
        };

        match as_str_or_empty(&request["subtype"]) {
            "can_use_tool" => Some(self.translate_approval_request(attempt, request, responder)),
            "mcp_message" => handle_mcp_message(attempt.tools, request, move |response| {
                responder.send_success(json!({"mcp_response": response}));
            }),
            subtype => {
                responder.send_error(&format!(
                    "depute does not support the control request `{subtype}`."
                ));
                None
            }
        }
    }

    fn translate_approval_request(
        &mut self,
        attempt: &AttemptContext<'_, ClaudeTools>,
        request: &Value,
        responder: ControlResponder,
    ) -> ToolEvent {
        let call_id = as_str_or_empty(&request["tool_use_id"]).to_owned();
        let tool_name = as_str_or_empty(&request["tool_name"]);
        let input = &request["input"];

        let plan = plan_call(attempt, &self.conversation_directory, tool_name, input);
        if let Ok(plan) = &plan
            && let Some(finding) = build_finding(tool_name, &plan.action)
        {
            self.pending_findings.insert(call_id.clone(), finding);
        }

        let send_response = Box::new(move |decision: Result<(), String>| {
            let response = match decision {
                Ok(()) => json!({"behavior": "allow"}),
                Err(reason) => json!({"behavior": "deny", "message": reason}),
            };
            responder.send_success(response);
        });
        ToolEvent::ApprovalRequested {
            call_id,
            plan,
            send_response,
        }
    }

    fn translate_tool_results(&mut self, message: &Value, events: &mut Vec<ProgramEvent>) {
        for (call_id, result) in parse_tool_results(message) {
            if let Some(finding) = self.pending_findings.remove(&call_id)
                && !result.is_error
            {
                events.push(ProgressEvent::Finding(finding).into());
            }
            events.push(ToolEvent::CallEnded { call_id, result }.into());
        }
    }

    /// Translates an API stream `event` on an account route, which bypasses the gateway.
    /// The cost that Claude Code reports is an estimate, and is never read.
    fn translate_stream_event(&mut self, event: &Value, events: &mut Vec<ProgramEvent>) {
        let mut emit_event = |event: ProgressEvent| events.push(event.into());
        let delta = as_str_or_empty(&event["delta"]["text"]);
        emit_event(ProgressEvent::TextDelta(delta.to_owned()));

        match as_str_or_empty(&event["type"]) {
            "message_start" => {
                let message = &event["message"];
                let model = as_str_or_empty(&message["model"]);
                self.initial_usage = message["usage"].clone();

                emit_event(ProgressEvent::UsageReported(Usage {
                    requests: 1,
                    measurement_source: MeasurementSource::Runtime,
                    ..Usage::default()
                }));
                emit_event(ProgressEvent::TurnStarted);
                emit_event(ProgressEvent::TextStarted);
                emit_event(ProgressEvent::ModelReported(model.to_owned()));
            }
            "message_delta" => {
                let initial_usage = self.initial_usage.take();
                let mut usage =
                    parse_usage_reports(Wire::Messages, [&initial_usage, &event["usage"]]);
                usage.measurement_source = MeasurementSource::Runtime;
                emit_event(ProgressEvent::UsageReported(usage));
            }
            _ => {}
        }
    }
}

impl ControlResponder {
    fn send_success(self, response: Value) {
        self.send_response(json!({"subtype": "success", "response": response}));
    }

    fn send_error(self, message: &str) {
        self.send_response(json!({"subtype": "error", "error": message}));
    }

    fn send_response(self, mut response: Value) {
        response["request_id"] = self.request_id;
        let message = json!({"type": "control_response", "response": response});
        self.sender.send_message(&message);
    }
}

/// Wraps `request` in a control request from depute to Claude Code.
pub(super) fn build_control_request(request_id: &str, request: Value) -> Value {
    json!({"type": "control_request", "request_id": request_id, "request": request})
}

fn translate_tool_calls(message: &Value, events: &mut Vec<ProgramEvent>) {
    for block in as_array_or_empty(&message["content"]) {
        if block["type"] == "tool_use" {
            let call = FunctionCall {
                id: as_str_or_empty(&block["id"]).to_owned(),
                name: as_str_or_empty(&block["name"]).to_owned(),
                arguments: block["input"].to_string(),
            };
            events.push(ProgressEvent::CallReported(call).into());
        }
    }
}

/// Returns the artifact for a write, or the source for a call of `Read`.
fn build_finding(tool_name: &str, action: &Action) -> Option<Finding> {
    let path = &action.summary;

    if action.access == Access::Write {
        Some(Finding::Artifact(Artifact {
            kind: ArtifactKind::File,
            path: path.clone(),
            persisted: false,
        }))
    } else if tool_name == "Read" {
        let trust = if path.starts_with('/') {
            Trust::External
        } else {
            Trust::Workspace
        };
        Some(Finding::Source(Source {
            uri: path.clone(),
            title: None,
            trust,
        }))
    } else {
        None
    }
}

/// Parses the `result` message that ends a turn.
fn parse_outcome(message: &Value) -> Result<Answer> {
    let text = message["result"]
        .as_str()
        .unwrap_or(as_str_or_empty(&message["errors"][0]));

    // A failed request also has the subtype `success`, so only `is_error` is reliable.
    if message["is_error"] != false {
        let http_status = message["api_error_status"].as_u64();
        let mut error = Program::CLAUDE_CODE.build_turn_error(http_status, text);
        if let "prompt_too_long" | "blocking_limit" = as_str_or_empty(&message["terminal_reason"]) {
            error.code = Code::ContextOverflow;
        }
        return Err(error);
    }

    let ending = match as_str_or_empty(&message["stop_reason"]) {
        "" | "end_turn" | "stop_sequence" | "tool_use" => Ending::Finished,
        "refusal" => Ending::Refused,
        // An unknown reason does not show that the text is whole.
        _ => Ending::CutOff,
    };
    Ok(Answer {
        text: text.to_owned(),
        ending,
    })
}
