//! The interface for encoding a provider's reply as the server-sent events that a program expects.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::Value;

use crate::codec::{FunctionCall, ModelResponse, StreamEvent};

/// Encodes one reply in the API format of the program's request.
pub(crate) trait ReplyWriter: Send {
    /// Appends to `output` the part of `event` that may be forwarded immediately, which is never
    /// part of a tool call.
    fn handle_event(&mut self, event: StreamEvent, output: &mut String);

    /// Appends the remainder of the complete `reply` to `output`, and returns its tool calls. Each
    /// call gets an id that was not in `used_call_ids`.
    fn finish_reply(
        &mut self,
        reply: &mut ModelResponse,
        used_call_ids: &mut HashSet<String>,
        output: &mut String,
    ) -> Vec<FunctionCall>;

    /// Builds the event that reports a context overflow.
    fn build_overflow_event(&self, message: &str) -> Value;
}

/// Appends `event` to `output` as a server-sent event whose name is the event's `type`.
pub(super) fn write_event(output: &mut String, event: &Value) {
    let name = event["type"].as_str().unwrap_or_default();
    _ = write!(output, "event: {name}\ndata: {event}\n\n");
}
