//! Renders a reply in the Chat Completions format.

use std::fmt::Write;

use serde_json::{Value, json};

use super::events::{FinishReasonNames, RenderedEvents, remove_null_fields, render_text_events};
use crate::scripted::reply::{Citation, Reply, Termination};

const FINISH_REASONS: FinishReasonNames = FinishReasonNames {
    text: "stop",
    tool_calls: "tool_calls",
    token_limit: "length",
};

/// Renders `reply`, reporting `model` and deriving ids from `request_number`.
pub(super) fn render_events(
    reply: &Reply,
    model: Option<&str>,
    request_number: usize,
) -> RenderedEvents {
    // Every chunk starts with `prefix`, followed by the value of `choices`.
    let id_fields = format!(r#""id":"chat_{request_number}","object":"chat.completion.chunk""#);
    let model_field = model.map_or_default(|model| format!(r#""model":{},"#, json!(model)));
    let prefix = format!(r#"data: {{{id_fields},{model_field}"choices":"#);
    let render_delta = |delta: Value| format!("{prefix}[{{\"index\":0,\"delta\":{delta}}}]}}\n\n");

    let first_delta = json!({"role": "assistant", "reasoning_content": reply.reasoning});
    let text_prefix = format!(r#"{prefix}[{{"index":0,"delta":{{"content":"#);
    let mut events = RenderedEvents {
        before_text: render_delta(remove_null_fields(first_delta)),
        text: render_text_events(reply, &text_prefix, "}}]}"),
        after_text: String::new(),
        end: render_final_events(reply, &prefix),
    };

    for Citation { url, title } in &reply.citations {
        let annotation =
            json!({"type": "url_citation", "url_citation": {"url": url, "title": title}});
        events.after_text += &render_delta(json!({"annotations": [annotation]}));
    }

    for (index, call) in reply.calls.iter().enumerate() {
        let [first_fragment, second_fragment] = call.split_arguments();
        let call_start = json!({
            "index": index,
            "id": call.resolve_id(request_number, index),
            "type": "function",
            "function": {"name": call.name, "arguments": first_fragment},
        });
        let call_end = json!({"index": index, "function": {"arguments": second_fragment}});
        events.after_text += &render_delta(json!({"tool_calls": [call_start]}));
        events.after_text += &render_delta(json!({"tool_calls": [call_end]}));
    }
    events
}

/// Renders the error event, or the finish reason, the usage and the `[DONE]` marker.
fn render_final_events(reply: &Reply, prefix: &str) -> String {
    if let Termination::Error(message) = &reply.termination {
        let error = json!({"error": {"type": "server_error", "message": message}});
        return format!("data: {error}\n\n");
    }

    let reason = json!(FINISH_REASONS.select_reason(reply));
    let mut output =
        format!("{prefix}[{{\"index\":0,\"delta\":{{}},\"finish_reason\":{reason}}}]}}\n\n");
    if let Some(tokens) = reply.usage {
        let usage = remove_null_fields(json!({
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
            "cost": reply.cost_usd,
        }));
        let _ = write!(output, "{prefix}[],\"usage\":{usage}}}\n\n");
    }
    output + "data: [DONE]\n\n"
}
