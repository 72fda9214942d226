//! Parses responses in the Responses format.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::codec::conversation::{FunctionCall, StopReason};
use crate::codec::error::RequestError;
use crate::codec::interface::ResponseParser;
use crate::codec::json::{
    BorrowedStr, as_array_or_empty, as_str_or_empty, parse_field_or, parse_json,
};
use crate::codec::sink::{ResponseSink, ResponseState};

/// Collects the output items of a response.
#[derive(Default)]
pub(super) struct ResponsesParser {
    /// The completed output items.
    items: Vec<Value>,
    /// The function calls that have had `output_item.added` but not `output_item.done`.
    pending_calls: VecDeque<Value>,
    /// True if text arrives in deltas, so that the copy in a completed item must be skipped.
    has_text_deltas: bool,
    /// True if reasoning arrives in deltas, so that the copy in a completed item must be skipped.
    has_reasoning_deltas: bool,
}

#[derive(Deserialize)]
struct ResponsesEvent<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: BorrowedStr<'a>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    annotation: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ResponseObject<'a> {
    #[serde(borrow)]
    model: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    status: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    output: Option<Vec<&'a RawValue>>,
    usage: Option<Value>,
    incomplete_details: Option<Value>,
    error: Option<&'a RawValue>,
}

impl ResponseParser for ResponsesParser {
    fn parse_event(&mut self, data: &str, sink: &mut ResponseSink) -> Result<(), RequestError> {
        let event: ResponsesEvent = parse_json(data)?;
        if event.error.is_some() || event.kind.0 == "error" {
            sink.record_api_error(data);
        }

        let parse_delta = || parse_field_or::<BorrowedStr>(event.delta, "\"\"");
        match event.kind.0.strip_prefix("response.").unwrap_or_default() {
            "output_text.delta" => {
                self.has_text_deltas = true;
                sink.append_text(&parse_delta()?.0)?;
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.has_reasoning_deltas = true;
                sink.append_reasoning(&parse_delta()?.0)?;
            }
            "output_text.annotation.added" => {
                sink.add_citation(&parse_field_or(event.annotation, "null")?);
            }
            "output_item.added" => {
                let item = parse_field_or(event.item, "null")?;
                if is_function_call(&item) {
                    self.pending_calls.push_back(item);
                }
            }
            "output_item.done" => self.complete_item(parse_field_or(event.item, "null")?, sink)?,
            status @ ("completed" | "incomplete" | "failed") => {
                let response = parse_field_or(event.response, "{}")?;
                self.apply_final_response(response, status, sink)?;
            }
            _ => {
                if let Some(response) = event.response {
                    let response: ResponseObject = parse_json(response.get())?;
                    sink.set_model(&response.model.unwrap_or_default().0)?;
                }
            }
        }
        Ok(())
    }

    fn parse_document(
        &mut self,
        document: &str,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        self.apply_final_response(parse_json(document)?, "", sink)
    }

    fn finish_turn(&mut self, state: &mut ResponseState) -> Result<Vec<Value>, RequestError> {
        let is_completed = state.response.finish_reason.as_deref() == Some("completed");
        if is_completed && !self.pending_calls.is_empty() {
            return Err(RequestError::Truncated);
        }

        while let Some(item) = self.pending_calls.pop_front() {
            self.store_item(item, state)?;
        }
        Ok(std::mem::take(&mut self.items))
    }
}

impl ResponsesParser {
    /// Handles a completed output item.
    fn complete_item(&mut self, item: Value, sink: &mut ResponseSink) -> Result<(), RequestError> {
        for part in as_array_or_empty(&item["summary"])
            .iter()
            .chain(as_array_or_empty(&item["content"]))
        {
            match as_str_or_empty(&item["type"]) {
                "reasoning" if !self.has_reasoning_deltas => {
                    sink.append_reasoning(as_str_or_empty(&part["text"]))?
                }
                "message" if part["type"] == "refusal" => {
                    sink.append_refusal(as_str_or_empty(&part["refusal"]))?
                }
                "message" if !self.has_text_deltas => {
                    sink.append_text(as_str_or_empty(&part["text"]))?
                }
                _ => {}
            }
            for annotation in as_array_or_empty(&part["annotations"]) {
                sink.add_citation(annotation);
            }
        }

        if is_function_call(&item) {
            self.pending_calls.pop_front();
        }
        self.store_item(item, sink.state)
    }

    /// Adds `item` to the raw turn, and to the turn's calls if it is a function call.
    fn store_item(
        &mut self,
        mut item: Value,
        state: &mut ResponseState,
    ) -> Result<(), RequestError> {
        if is_function_call(&item) {
            let call = FunctionCall {
                id: as_str_or_empty(&item["call_id"]).to_owned(),
                name: as_str_or_empty(&item["name"]).to_owned(),
                arguments: as_str_or_empty(&item["arguments"]).to_owned(),
            };
            item["arguments"] = call.get_sanitized_arguments().into();
            state.add_call(call)?;
        }

        if item.is_object() {
            self.items.push(item);
        }
        Ok(())
    }

    /// Handles the final `response`. `event_status` is the suffix of its event type, or empty for
    /// a non-streaming body.
    fn apply_final_response(
        &mut self,
        response: ResponseObject,
        event_status: &str,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        sink.set_model(&response.model.unwrap_or_default().0)?;

        // Some providers omit `output` here, so the field is only used if no item was streamed.
        if self.items.is_empty() {
            for item in response.output.iter().flatten() {
                self.complete_item(parse_json(item.get())?, sink)?;
            }
        }
        if let Some(usage) = &response.usage {
            sink.record_usage(usage);
        }
        if let Some(error) = response.error {
            sink.record_api_error(error.get());
        }

        // Each non-empty finish reason overrides the previous, less specific one.
        sink.set_finish_reason(event_status);
        let status = response.status.unwrap_or_default().0;
        if !matches!(&*status, "in_progress" | "queued") {
            sink.set_finish_reason(&status);
        }
        if sink.state.response.finish_reason.as_deref() == Some("incomplete") {
            sink.state.response.turn.stop_reason = StopReason::TokenLimit;
        }
        let incomplete_details = response.incomplete_details.unwrap_or_default();
        sink.set_finish_reason(as_str_or_empty(&incomplete_details["reason"]));

        sink.state.has_ended = true;
        Ok(())
    }
}

/// True if the client must run `item`. The provider runs the other call types, such as the
/// `custom_tool_call` of a search on X.
pub(super) fn is_function_call(item: &Value) -> bool {
    item["type"] == "function_call"
}
