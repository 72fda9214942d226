//! Renders a reply in the Messages format.

use serde_json::{Value, json};

use super::events::{
    FinishReasonNames, RenderedEvents, remove_null_fields, render_text_events, write_event,
};
use crate::scripted::reply::{Citation, Reply, Termination};

const FINISH_REASONS: FinishReasonNames = FinishReasonNames {
    text: "end_turn",
    tool_calls: "tool_use",
    token_limit: "max_tokens",
};

/// Writes the events of consecutive content blocks.
#[derive(Default)]
struct BlockWriter {
    /// The index of the open block, or of the next block.
    index: usize,
}

impl BlockWriter {
    fn start_block(&self, output: &mut String, block: Value) {
        let event =
            json!({"type": "content_block_start", "index": self.index, "content_block": block});
        write_event(output, event);
    }

    /// Writes the remaining `deltas` of the open block, and its stop event.
    fn finish_block(&mut self, output: &mut String, deltas: impl IntoIterator<Item = Value>) {
        let index = self.index;
        for delta in deltas {
            let event = json!({"type": "content_block_delta", "index": index, "delta": delta});
            write_event(output, event);
        }
        write_event(
            output,
            json!({"type": "content_block_stop", "index": index}),
        );
        self.index += 1;
    }

    fn write_thinking(&mut self, output: &mut String, text: &str) {
        let deltas = [
            json!({"type": "thinking_delta", "thinking": text}),
            json!({"type": "signature_delta", "signature": format!("signed:{text}")}),
        ];
        self.start_block(
            output,
            json!({"type": "thinking", "thinking": "", "signature": ""}),
        );
        self.finish_block(output, deltas);
    }

    /// Writes a hosted search call and its empty result.
    fn write_search(&mut self, output: &mut String, request_number: usize) {
        let id = format!("srvtoolu_{request_number}");
        let call = json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}});
        self.start_block(output, call);
        self.finish_block(output, [build_input_delta(r#"{"query":"scripted"}"#)]);

        let result = json!({"type": "web_search_tool_result", "tool_use_id": id, "content": []});
        self.start_block(output, result);
        self.finish_block(output, []);
    }

    fn write_text(&mut self, events: &mut RenderedEvents, reply: &Reply) {
        self.start_block(&mut events.before_text, json!({"type": "text", "text": ""}));

        let event_type = "content_block_delta";
        let event_fields = format!(r#""type":"{event_type}","index":{}"#, self.index);
        let data_prefix = format!(r#"{{{event_fields},"delta":{{"type":"text_delta","text":"#);
        let prefix = format!("event: {event_type}\ndata: {data_prefix}");
        events.text = render_text_events(reply, &prefix, "}}");

        let citation_deltas = reply.citations.iter().map(build_citation_delta);
        self.finish_block(&mut events.after_text, citation_deltas);
    }
}

/// Renders `reply`, reporting `model` and deriving ids from `request_number`.
pub(super) fn render_events(
    reply: &Reply,
    model: Option<&str>,
    request_number: usize,
) -> RenderedEvents {
    let mut events = RenderedEvents::default();

    let usage = reply
        .usage
        .map(|tokens| json!({"input_tokens": tokens.input, "output_tokens": 0}));
    let message = remove_null_fields(json!({
        "id": format!("msg_{request_number}"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": usage,
    }));
    write_event(
        &mut events.before_text,
        json!({"type": "message_start", "message": message}),
    );

    let mut writer = BlockWriter::default();
    if let Some(text) = &reply.reasoning {
        writer.write_thinking(&mut events.before_text, text);
    }
    if !reply.citations.is_empty() {
        writer.write_search(&mut events.before_text, request_number);
    }
    if !reply.chunks.is_empty() {
        writer.write_text(&mut events, reply);
    }
    for (call_index, call) in reply.calls.iter().enumerate() {
        let id = call.resolve_id(request_number, call_index);
        let block = json!({"type": "tool_use", "id": id, "name": call.name, "input": {}});
        writer.start_block(&mut events.after_text, block);
        writer.finish_block(
            &mut events.after_text,
            call.split_arguments().map(build_input_delta),
        );
    }

    write_final_events(&mut events.end, reply);
    events
}

fn build_input_delta(fragment: &str) -> Value {
    json!({"type": "input_json_delta", "partial_json": fragment})
}

fn build_citation_delta(citation: &Citation) -> Value {
    json!({
        "type": "citations_delta",
        "citation": {
            "type": "web_search_result_location",
            "url": citation.url,
            "title": citation.title,
            "cited_text": "",
        },
    })
}

/// Writes the error event, or the stop reason, the usage and `message_stop`.
fn write_final_events(output: &mut String, reply: &Reply) {
    if let Termination::Error(message) = &reply.termination {
        let error = json!({"type": "api_error", "message": message});
        write_event(output, json!({"type": "error", "error": error}));
        return;
    }

    let usage = reply.usage.map(|tokens| {
        remove_null_fields(json!({"output_tokens": tokens.output, "cost": reply.cost_usd}))
    });
    let delta_event = remove_null_fields(json!({
        "type": "message_delta",
        "delta": {"stop_reason": FINISH_REASONS.select_reason(reply)},
        "usage": usage,
    }));
    write_event(output, delta_event);
    write_event(output, json!({"type": "message_stop"}));
}
