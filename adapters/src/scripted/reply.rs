//! The builder of scripted replies.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use bytes::Bytes;
use serde_json::{Value, json};

use super::call::Call;
use super::gate::Gate;
use super::received::Received;

/// The response of a scripted provider to one request.
///
/// By default, a reply reports the requested model, 10 input tokens and 5 output tokens, and
/// streams its text one word per event without delay. A final answer without an outcome marker gets
/// the `completed` marker that the request asks for.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    /// A body to send instead of rendered events.
    pub(super) raw_body: Option<Bytes>,
    pub(super) chunks: Vec<String>,
    pub(super) reasoning: Option<String>,
    pub(super) calls: Vec<Call>,
    pub(super) citations: Vec<Citation>,
    pub(super) model: ReportedModel,
    pub(super) usage: Option<TokenCounts>,
    pub(super) cost_usd: Option<f64>,
    pub(super) finish_reason: FinishReason,
    pub(super) termination: Termination,
    pub(super) initial_delay: Duration,
    pub(super) chunk_delay: Duration,
    pub(super) start_gate: Option<Gate>,
    pub(super) end_gate: Option<Gate>,
    pub(super) sends_single_bytes: bool,
    states_outcome: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Citation {
    pub url: String,
    pub title: String,
}

/// The model name that a reply reports.
#[derive(Clone, Debug)]
pub(super) enum ReportedModel {
    Requested,
    Named(String),
    Omitted,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TokenCounts {
    pub input: u64,
    pub output: u64,
}

/// The finish reason that a reply reports.
#[derive(Clone, Debug)]
pub(super) enum FinishReason {
    /// The API format's reason for completed text or tool calls.
    Completed,
    /// The API format's reason for reaching the output token limit.
    TokenLimit,
    Custom(String),
}

/// What the stream does after the content of a reply.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Termination {
    /// Sends the final events.
    Normal,
    /// Sends an error event with this message.
    Error(String),
    /// Closes the stream without the final events.
    Truncate,
    /// Keeps the stream open and sends nothing.
    Hang,
    /// Repeats the text indefinitely.
    Repeat,
}

impl Reply {
    /// Creates a reply that streams each of `chunks` as one text event.
    pub fn chunks(chunks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let reply = Self {
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            raw_body: None,
            chunks: chunks.into_iter().map(Into::into).collect(),
            reasoning: None,
            calls: Vec::new(),
            citations: Vec::new(),
            model: ReportedModel::Requested,
            usage: Some(TokenCounts {
                input: 10,
                output: 5,
            }),
            cost_usd: None,
            finish_reason: FinishReason::Completed,
            termination: Termination::Normal,
            initial_delay: Duration::ZERO,
            chunk_delay: Duration::ZERO,
            start_gate: None,
            end_gate: None,
            sends_single_bytes: false,
            states_outcome: true,
        };
        reply.header("content-type", "text/event-stream")
    }

    /// Creates a reply that streams `text`.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::chunks(text.as_ref().split_inclusive(' '))
    }

    /// Creates a reply with one call of the tool `name`, and no text.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::calls([Call::new(name, arguments)])
    }

    /// Creates a reply with `calls`, and no text.
    pub fn calls(calls: impl IntoIterator<Item = Call>) -> Self {
        Self {
            calls: calls.into_iter().collect(),
            ..Self::text("")
        }
    }

    /// Creates an HTTP error response with `status`, whose JSON body contains `message`.
    pub fn error(status: u16, message: &str) -> Self {
        let body = json!({"type": "error", "error": {"type": "api_error", "message": message}});
        Self::raw(status, "application/json", body.to_string())
    }

    /// Creates a reply that sends `body` unchanged.
    ///
    /// # Panics
    /// If `status` is not in `100..=999`.
    pub fn raw(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        let reply = Self {
            status: StatusCode::from_u16(status).expect("`status` must be in 100..=999"),
            raw_body: Some(body.into()),
            ..Self::text("")
        };
        reply.header("content-type", content_type)
    }

    /// Sets the response header `name` to `value`.
    ///
    /// # Panics
    /// If `name` or `value` is invalid in an HTTP header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name = HeaderName::try_from(name).expect("`name` must be a valid header name");
        let value = HeaderValue::try_from(value).expect("`value` must be a valid header value");
        self.headers.insert(name, value);
        self
    }

    /// Appends a call of the tool `name`.
    pub fn and_call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.and(Call::new(name, arguments))
    }

    /// Appends `call`.
    pub fn and(mut self, call: Call) -> Self {
        self.calls.push(call);
        self
    }

    /// Sends `text` as reasoning before the other content. If the API format signs or encrypts
    /// reasoning, that field is `signed:` followed by `text`.
    pub fn reasoning(mut self, text: impl Into<String>) -> Self {
        self.reasoning = Some(text.into());
        self
    }

    /// Sets the text, which is sent before the tool calls.
    pub fn saying(mut self, text: impl AsRef<str>) -> Self {
        self.chunks = Self::text(text).chunks;
        self
    }

    /// Adds a citation of `url`, as returned by a hosted search.
    pub fn cite(mut self, url: impl Into<String>, title: impl Into<String>) -> Self {
        self.citations.push(Citation {
            url: url.into(),
            title: title.into(),
        });
        self
    }

    /// Reports the model `name` instead of the requested model.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.model = ReportedModel::Named(name.into());
        self
    }

    /// Omits the model name.
    pub fn no_model(mut self) -> Self {
        self.model = ReportedModel::Omitted;
        self
    }

    /// Sets the reported token counts.
    pub fn usage(mut self, input_tokens: u64, output_tokens: u64) -> Self {
        self.usage = Some(TokenCounts {
            input: input_tokens,
            output: output_tokens,
        });
        self
    }

    /// Omits the usage.
    pub fn no_usage(mut self) -> Self {
        self.usage = None;
        self
    }

    /// Reports a cost of `usd` US dollars in the usage.
    pub fn cost(mut self, usd: f64) -> Self {
        self.cost_usd = Some(usd);
        self
    }

    /// Reports that the output reached the token limit.
    pub fn token_limit(mut self) -> Self {
        self.finish_reason = FinishReason::TokenLimit;
        self
    }

    /// Reports `reason` as the finish reason, such as `content_filter` or `pause_turn`.
    pub fn finish_reason(mut self, reason: impl Into<String>) -> Self {
        self.finish_reason = FinishReason::Custom(reason.into());
        self
    }

    /// Sends an error event with `message` instead of the final events.
    pub fn then_error(mut self, message: impl Into<String>) -> Self {
        self.termination = Termination::Error(message.into());
        self
    }

    /// Closes the stream without the final events.
    pub fn then_cut(mut self) -> Self {
        self.termination = Termination::Truncate;
        self
    }

    /// Keeps the stream open indefinitely without the final events.
    pub fn then_hang(mut self) -> Self {
        self.termination = Termination::Hang;
        self
    }

    /// Repeats the text indefinitely.
    pub fn endless(mut self) -> Self {
        self.termination = Termination::Repeat;
        self
    }

    /// Waits for `delay` before sending the response headers.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.initial_delay = delay;
        self
    }

    /// Waits for `chunk_delay` before each text event.
    pub fn chunk_delay(mut self, chunk_delay: Duration) -> Self {
        self.chunk_delay = chunk_delay;
        self
    }

    /// Waits for `gate` to open before sending the response headers.
    pub fn hold(mut self, gate: &Gate) -> Self {
        self.start_gate = Some(gate.clone());
        self
    }

    /// Sends the content, and waits for `gate` to open before sending the final events.
    pub fn hold_end(mut self, gate: &Gate) -> Self {
        self.end_gate = Some(gate.clone());
        self
    }

    /// Adds no outcome marker to the text.
    pub fn unmarked(mut self) -> Self {
        self.states_outcome = false;
        self
    }

    /// Appends the `completed` marker that `request` asks for, if this reply is a whole final
    /// answer that has no marker.
    pub(super) fn append_marker(&mut self, request: &Received) {
        let is_final_answer = self.calls.is_empty()
            && self.termination == Termination::Normal
            && matches!(self.finish_reason, FinishReason::Completed);
        if !self.states_outcome || !is_final_answer {
            return;
        }
        let Some(marker) = request.format_marker("completed") else {
            return;
        };

        let text = self.chunks.concat();
        if !text.trim().is_empty()
            && !text.contains(marker.trim_suffix("completed]]"))
            && let Some(last_chunk) = self.chunks.last_mut()
        {
            last_chunk.push('\n');
            last_chunk.push_str(&marker);
        }
    }

    /// Sends each byte in a separate HTTP chunk.
    pub fn byte_at_a_time(mut self) -> Self {
        self.sends_single_bytes = true;
        self
    }
}
