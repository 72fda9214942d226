//! Accumulates the output of a response parser, and forwards it to a stream listener.

use depute_actors::Error;
use serde_json::Value;

use super::conversation::{FunctionCall, ModelResponse, StopReason};
use super::error::{ApiError, RequestError};
use super::usage::UsageCounters;

/// The maximum combined size of text and reasoning in one response: several times the output limit
/// of any model.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// The maximum number of function calls in one turn.
pub(super) const MAX_CALL_COUNT: usize = 1_000;

/// An incremental update from a streaming response.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamEvent<'a> {
    /// The request is about to be sent. Any earlier events belong to a response that failed.
    Start,
    /// The provider reported a model name for the first time, or a different name than before.
    Model(&'a str),
    /// A fragment of output text.
    Text(&'a str),
    /// A fragment of reasoning text.
    Reasoning(&'a str),
    /// An unmodified server-sent event, emitted after the updates parsed from it. Error events are
    /// not emitted.
    Raw {
        /// The `event` field.
        name: &'a str,
        /// The `data` field.
        data: &'a str,
    },
}

/// A callback for each [`StreamEvent`]. Returning an error aborts the response.
pub type StreamListener<'a> = dyn FnMut(StreamEvent<'_>) -> Result<(), Error> + Send + 'a;

/// The part of a response that has been decoded so far.
#[derive(Default)]
pub(crate) struct ResponseState {
    pub response: ModelResponse,
    pub usage: UsageCounters,
    /// The first error in the stream. Decoding continues, because a `usage` object may follow.
    pub api_error: Option<ApiError>,
    /// True once the provider has sent its end-of-stream marker.
    pub has_ended: bool,
}

impl ResponseState {
    /// Appends `call` to the turn, or fails if the turn already has `MAX_CALL_COUNT` calls.
    pub fn add_call(&mut self, call: FunctionCall) -> Result<(), RequestError> {
        let calls = &mut self.response.turn.calls;
        if calls.len() == MAX_CALL_COUNT {
            let description = format!("more than {MAX_CALL_COUNT} tool calls in one turn");
            return Err(RequestError::TooLarge(description));
        }
        calls.push(call);
        Ok(())
    }
}

/// The destination of a parser's output. Each method updates `state` or notifies `listener`.
pub(crate) struct ResponseSink<'a, 'b> {
    pub state: &'a mut ResponseState,
    pub listener: &'a mut StreamListener<'b>,
}

impl ResponseSink<'_, '_> {
    /// Passes `event` to the listener.
    pub fn emit_event(&mut self, event: StreamEvent) -> Result<(), RequestError> {
        (self.listener)(event).map_err(RequestError::Aborted)
    }

    /// Records the reported model, unless `name` is blank or unchanged.
    pub fn set_model(&mut self, name: &str) -> Result<(), RequestError> {
        if self.state.response.model.as_deref() == Some(name) || name.trim().is_empty() {
            return Ok(());
        }
        self.state.response.model = Some(name.to_owned());
        self.emit_event(StreamEvent::Model(name))
    }

    /// Appends a fragment of output text.
    pub fn append_text(&mut self, text: &str) -> Result<(), RequestError> {
        if text.is_empty() {
            return Ok(());
        }
        self.check_text_limit(text.len())?;
        self.state.response.turn.text.push_str(text);
        self.emit_event(StreamEvent::Text(text))
    }

    /// Appends a fragment of reasoning text.
    pub fn append_reasoning(&mut self, text: &str) -> Result<(), RequestError> {
        if text.is_empty() {
            return Ok(());
        }
        self.check_text_limit(text.len())?;
        self.state.response.reasoning.push_str(text);
        self.emit_event(StreamEvent::Reasoning(text))
    }

    /// Appends `text` as output and marks the turn as refused, unless `text` is empty.
    pub fn append_refusal(&mut self, text: &str) -> Result<(), RequestError> {
        if !text.is_empty() {
            self.state.response.turn.stop_reason = StopReason::Refused;
        }
        self.append_text(text)
    }

    /// Records the finish reason, unless `reason` is empty.
    pub fn set_finish_reason(&mut self, reason: &str) {
        if !reason.is_empty() {
            self.state.response.finish_reason = Some(reason.to_owned());
        }
    }

    /// Records `citation`, which is a URL string or an object with `url` and an optional `title`.
    pub fn add_citation(&mut self, citation: &Value) {
        let Some(url) = citation.as_str().or(citation["url"].as_str()) else {
            return;
        };
        let entry = self.state.response.citations.entry(url.to_owned());
        entry.or_insert_with(|| citation["title"].as_str().map(str::to_owned));
    }

    /// Updates the usage counters from a `usage` object.
    pub fn record_usage(&mut self, usage: &Value) {
        self.state.usage.apply_report(usage);
    }

    /// Records the error in `body`, unless one is already recorded.
    pub fn record_api_error(&mut self, body: &str) {
        if self.state.api_error.is_none() {
            self.state.api_error = Some(ApiError::from_body(body));
        }
    }

    fn check_text_limit(&self, additional_bytes: usize) -> Result<(), RequestError> {
        let response = &self.state.response;
        if response.turn.text.len() + response.reasoning.len() + additional_bytes > MAX_TEXT_BYTES {
            let limit_mib = MAX_TEXT_BYTES >> 20;
            let description = format!("more than {limit_mib} MiB of text in one response");
            return Err(RequestError::TooLarge(description));
        }
        Ok(())
    }
}
