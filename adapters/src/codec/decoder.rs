//! Decodes a response body incrementally. The result does not depend on chunk boundaries.

use std::ops::ControlFlow::{Break, Continue};

use depute_actors::Usage;
use depute_actors::text::nesting::{MAX_NESTING, is_too_deep};
use serde_json::Value;

use super::api_format::Wire;
use super::conversation::{ModelResponse, RawTurn, StopReason};
use super::error::{ApiError, RequestError};
use super::interface::ResponseParser;
use super::sink::{ResponseSink, ResponseState, StreamEvent, StreamListener};
use super::sse::{EventSplitter, decode_utf8};
use super::usage::UsageCounters;

/// The maximum size of a response body.
pub(super) const MAX_RESPONSE_BYTES: usize = 128 << 20;

/// Decodes one response body.
pub struct Decoder {
    api_format: Wire,
    /// The buffered body if it is a single JSON document, which some providers send in response
    /// to a streaming request.
    document: Option<Vec<u8>>,
    splitter: EventSplitter,
    byte_count: usize,
    parser: Box<dyn ResponseParser>,
    state: ResponseState,
}

impl Decoder {
    /// Creates a decoder for a body in `api_format` whose `Content-Type` is `content_type`.
    pub fn new(api_format: Wire, content_type: &str) -> Self {
        let is_document = content_type.starts_with("application/json");
        Self {
            api_format,
            document: is_document.then(Vec::new),
            splitter: EventSplitter::default(),
            byte_count: 0,
            parser: api_format.get_codec().create_parser(),
            state: ResponseState::default(),
        }
    }

    /// Decodes the next chunk of the body. Bytes after the end-of-stream marker are ignored, even
    /// in the same chunk.
    pub fn feed_bytes(
        &mut self,
        bytes: &[u8],
        listener: &mut StreamListener,
    ) -> Result<(), RequestError> {
        let accepted_length = bytes.len().min(MAX_RESPONSE_BYTES - self.byte_count);
        let accepted_bytes = &bytes[..accepted_length];
        self.byte_count += accepted_length;

        match &mut self.document {
            Some(document) => document.extend_from_slice(accepted_bytes),
            None if self.state.has_ended => {}
            None => self.decode_events(accepted_bytes, listener)?,
        }

        if accepted_length < bytes.len() && !self.state.has_ended {
            let limit_mib = MAX_RESPONSE_BYTES >> 20;
            return Err(RequestError::TooLarge(format!(
                "a response larger than {limit_mib} MiB"
            )));
        }
        Ok(())
    }

    /// True once the end-of-stream marker has been decoded, so that reading can stop.
    pub fn has_ended(&self) -> bool {
        self.state.has_ended
    }

    /// Returns the decoded response, and an error unless the response is a complete turn.
    /// `read_result` is the result of reading and feeding the body.
    pub fn finish_response(
        mut self,
        read_result: Result<(), RequestError>,
        listener: &mut StreamListener,
    ) -> (ModelResponse, Result<(), RequestError>) {
        let read_result = read_result.and_then(|()| self.flush_buffers(listener));
        let items = self.parser.finish_turn(&mut self.state);

        let mut response = self.state.response;
        response.usage = self.api_format.get_codec().compute_usage(&self.state.usage);

        let result = match self.state.api_error {
            Some(api_error) => Err(api_error.into()),
            None => read_result
                .and(items)
                .and_then(|items| complete_turn(&mut response, self.api_format, items)),
        };
        (response, result)
    }

    fn decode_events(
        &mut self,
        bytes: &[u8],
        listener: &mut StreamListener,
    ) -> Result<(), RequestError> {
        let mut sink = ResponseSink {
            state: &mut self.state,
            listener,
        };
        self.splitter.feed_bytes(bytes, &mut |name, data| {
            if name == "error" {
                sink.record_api_error(data);
            } else if data == "[DONE]" {
                sink.state.has_ended |= self.api_format.get_codec().ends_with_done_marker();
            } else if name != "ping" {
                self.parser.parse_event(data, &mut sink)?;
            }

            if sink.state.api_error.is_none() {
                sink.emit_event(StreamEvent::Raw { name, data })?;
            }
            Ok(if sink.state.has_ended {
                Break(())
            } else {
                Continue(())
            })
        })
    }

    /// Parses the buffered document, or a final event that has no terminating blank line.
    fn flush_buffers(&mut self, listener: &mut StreamListener) -> Result<(), RequestError> {
        if let Some(document) = self.document.take() {
            let mut sink = ResponseSink {
                state: &mut self.state,
                listener,
            };
            return self
                .parser
                .parse_document(decode_utf8(&document)?, &mut sink);
        }
        if self.state.has_ended {
            return Ok(());
        }

        match self.feed_bytes(b"\n\n\n", listener) {
            Err(RequestError::Malformed(_)) => Err(RequestError::Truncated),
            result => result,
        }
    }
}

/// Stores the raw `items` and the stop reason in the turn of `response`.
fn complete_turn(
    response: &mut ModelResponse,
    api_format: Wire,
    items: Vec<Value>,
) -> Result<(), RequestError> {
    if items.iter().any(is_too_deep) {
        let description = format!("JSON nested more than {MAX_NESTING} levels deep");
        return Err(RequestError::TooLarge(description));
    }
    response.turn.raw = Some(RawTurn { api_format, items });
    response.turn.stop_reason = parse_stop_reason(response)?;
    Ok(())
}

/// Maps the finish reason of `response` to a stop reason, or to an error if generation failed.
///
/// The finish reason does not show whether a turn has calls, because some providers send `stop`
/// with calls.
fn parse_stop_reason(response: &ModelResponse) -> Result<StopReason, RequestError> {
    let reason = response
        .finish_reason
        .as_deref()
        .ok_or(RequestError::Truncated)?;
    let build_error = || {
        let message = format!("The response is incomplete: its finish reason is `{reason}`.");
        RequestError::from(ApiError::from_body(&message))
    };

    match reason {
        "length"
        | "max_tokens"
        | "max_output_tokens"
        | "model_length"
        | "model_context_window_exceeded"
        | "incomplete" => Ok(StopReason::TokenLimit),
        "refusal" | "sensitive" => Ok(StopReason::Refused),
        _ if reason.starts_with("content_filter") => Ok(StopReason::Refused),
        "pause_turn" => Ok(StopReason::Paused),
        "error"
        | "network_error"
        | "abort"
        | "cancelled"
        | "failed"
        | "insufficient_system_resource"
        | "schema_enforcement_failed" => Err(build_error()),
        // Text that precedes a missing call must not be treated as the final answer.
        "tool_calls" | "tool_use" | "function_call" if response.turn.calls.is_empty() => {
            Err(build_error())
        }
        _ if reason
            .to_ascii_lowercase()
            .contains("malformed_function_call") =>
        {
            Err(build_error())
        }
        // An unknown reason does not show that the text is whole.
        _ if response.turn.stop_reason == StopReason::Finished
            && response.turn.calls.is_empty()
            && !is_normal_finish_reason(reason) =>
        {
            Err(build_error())
        }
        _ => Ok(response.turn.stop_reason),
    }
}

/// True if `reason` is a name that some API has for the model's own end of its message.
fn is_normal_finish_reason(reason: &str) -> bool {
    const NORMAL_REASONS: [&str; 8] = [
        "stop",
        "end_turn",
        "stop_sequence",
        "completed",
        "complete",
        "end",
        "eos",
        "eos_token",
    ];
    NORMAL_REASONS
        .iter()
        .any(|normal_reason| reason.eq_ignore_ascii_case(normal_reason))
}

/// Computes the usage of one response from its `usage` objects, given in stream order.
pub(crate) fn parse_usage_reports(api_format: Wire, reports: [&Value; 2]) -> Usage {
    let mut counters = UsageCounters::default();
    for report in reports {
        counters.apply_report(report);
    }
    api_format.get_codec().compute_usage(&counters)
}
