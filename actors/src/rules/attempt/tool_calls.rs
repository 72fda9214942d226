//! The records of tool calls and of their approval requests.

use super::loop_detector::Repetition;
use super::progress::MAX_LABEL_BYTES;
use super::state::AttemptState;
use crate::domain::{
    Action, Change, Code, Error, Finding, MAX_TOOL_OUTPUT_BYTES, Millis, Progress, Request,
    RequestId, Result, Step, StepKey, ToolResult,
};
use crate::text::{take_prefix, truncate_to_line};

const LOOP_WARNING: &str =
    "Warning: this call repeatedly returns the same result. Change your approach, or answer.";

/// A tool call whose end is in the outbox.
pub(crate) struct FinishedToolCall {
    /// The result as journalled.
    pub result: ToolResult,
    /// The error to halt the attempt with after the commit, if the call completed a loop.
    pub loop_error: Option<Error>,
}

impl AttemptState {
    /// Records the start of the call `key`. Only a call with a side effect gets a journal step.
    pub fn start_tool_call(&mut self, key: StepKey, action: &Action, now: Millis) {
        let progress = Progress::ToolStarted {
            tool: truncate_to_line(&action.tool, MAX_LABEL_BYTES),
            summary: truncate_to_line(&action.summary, MAX_LABEL_BYTES),
        };
        self.record_change(Change::Progress(progress), now);
        self.output.activity.clear();
        self.capture_tool_turn_text();

        if action.access.has_side_effect() {
            self.tool_calls.had_side_effect = true;
            let tool = action.tool.clone();
            self.record_step(Step::ToolStarted { key, tool }, now);
        }
    }

    /// Reports the end of a call or a command, without journalling its result.
    pub fn record_call_end(&mut self, tool: &str, is_error: bool, now: Millis) {
        let progress = Progress::ToolCompleted {
            tool: tool.to_owned(),
            is_error,
        };
        self.record_change(Change::Progress(progress), now);
    }

    /// Journals the `result` of the call `key`, truncated and with a loop warning where needed.
    ///
    /// Fails if the attempt is halted. The call then has no result: a resume either repeats the
    /// call or reports its outcome as unknown.
    pub fn finish_tool_call(
        &mut self,
        key: StepKey,
        tool: &str,
        arguments: &str,
        mut result: ToolResult,
        now: Millis,
    ) -> Result<FinishedToolCall> {
        self.check_not_halted()?;

        let tool = truncate_to_line(tool, MAX_LABEL_BYTES);
        self.record_call_end(&tool, result.is_error, now);
        self.capture_tool_turn_text();
        self.history.has_called_tool = true;

        let repetition =
            self.tool_calls
                .loop_detector
                .observe_call((&tool, arguments, &result.text));

        if result.text.len() > MAX_TOOL_OUTPUT_BYTES {
            let prefix = take_prefix(&result.text, MAX_TOOL_OUTPUT_BYTES);
            result.text = format!(
                "{prefix}\n[Truncated at {} of {} bytes. The remainder was discarded.]",
                prefix.len(),
                result.text.len()
            )
            .into();
        }
        if repetition != Repetition::None {
            let message = format!("The child repeated a {tool} call with the same result.");
            self.add_finding(Finding::new_warning("TOOL_LOOP", message), now);
            result.text = format!("{}\n\n{LOOP_WARNING}", result.text).into();
        }
        self.record_step(
            Step::ToolEnded {
                key,
                result: result.clone(),
            },
            now,
        );

        let loop_error = match repetition {
            Repetition::Loop => Some(build_loop_error(&tool)),
            Repetition::None | Repetition::Warn => None,
        };
        Ok(FinishedToolCall { result, loop_error })
    }

    /// Records and returns a new approval request for a call of `tool`.
    pub fn open_request(
        &mut self,
        tool: &str,
        summary: String,
        detail: &str,
        now: Millis,
    ) -> Request {
        self.tool_calls.last_request_number += 1;

        let request = Request {
            id: RequestId {
                attempt: self.run.attempt_id(),
                number: self.tool_calls.last_request_number,
            },
            agent_name: self.run.task().display_name().to_owned(),
            tool: Some(tool.to_owned()),
            summary,
            detail: detail.to_owned(),
        };
        self.record_change(Change::Asked(request.clone()), now);
        request
    }

    /// Records the decision on the approval request `request_number`.
    pub fn close_request(&mut self, request_number: u32, approved: bool, now: Millis) {
        self.record_change(
            Change::Answered {
                request: request_number,
                approved,
            },
            now,
        );
    }
}

fn build_loop_error(tool: &str) -> Error {
    let message = format!(
        "The child repeated a {tool} call in a loop. Change the task or the route, and retry."
    );
    Error::new(Code::ToolLoop, message)
}
