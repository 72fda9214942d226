//! The rendering helpers that the API formats share.

use std::fmt::Write;

use serde_json::Value;

use crate::scripted::reply::{FinishReason, Reply};

/// The server-sent events of a reply, grouped by when they are sent.
#[derive(Default)]
pub(super) struct RenderedEvents {
    pub before_text: String,
    /// One event for each text chunk.
    pub text: Vec<String>,
    pub after_text: String,
    /// The final events, or the error event.
    pub end: String,
}

/// The names of the standard finish reasons in one API format.
pub(super) struct FinishReasonNames {
    pub text: &'static str,
    pub tool_calls: &'static str,
    pub token_limit: &'static str,
}

impl FinishReasonNames {
    /// Returns the finish reason that `reply` reports.
    pub fn select_reason<'a>(&self, reply: &'a Reply) -> &'a str {
        match &reply.finish_reason {
            FinishReason::Completed if reply.calls.is_empty() => self.text,
            FinishReason::Completed => self.tool_calls,
            FinishReason::TokenLimit => self.token_limit,
            FinishReason::Custom(reason) => reason,
        }
    }
}

/// Removes the top-level fields of `object` that are null.
pub(super) fn remove_null_fields(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// Appends a server-sent event to `output`, using the `type` of `data` as its name.
pub(super) fn write_event(output: &mut String, data: Value) {
    let name = data["type"].as_str().unwrap_or_default();
    let _ = write!(output, "event: {name}\ndata: {data}\n\n");
}

/// Renders each text chunk of `reply` as an event that consists of `prefix`, the chunk as a JSON
/// string, and `suffix`.
pub(super) fn render_text_events(reply: &Reply, prefix: &str, suffix: &str) -> Vec<String> {
    let events = reply.chunks.iter().map(|chunk| {
        let json_string = serde_json::to_string(chunk).unwrap_or_default();
        [prefix, &json_string, suffix, "\n\n"].concat()
    });
    events.collect()
}
