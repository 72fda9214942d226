//! Renders a reply in the Responses format.

use serde_json::{Value, json};

use super::events::{
    FinishReasonNames, RenderedEvents, remove_null_fields, render_text_events, write_event,
};
use crate::scripted::call::Call;
use crate::scripted::reply::{Citation, Reply, Termination};

/// The values of `incomplete_details.reason`. An empty string denotes a completed response.
const FINISH_REASONS: FinishReasonNames = FinishReasonNames {
    text: "",
    tool_calls: "",
    token_limit: "max_output_tokens",
};

/// Renders `reply`, reporting `model` and deriving ids from `request_number`.
pub(super) fn render_events(
    reply: &Reply,
    model: Option<&str>,
    request_number: usize,
) -> RenderedEvents {
    let mut events = RenderedEvents::default();
    let mut items = Vec::new();

    let response = remove_null_fields(json!({
        "id": format!("resp_{request_number}"),
        "object": "response",
        "model": model,
    }));
    write_event(
        &mut events.before_text,
        json!({"type": "response.created", "response": response}),
    );

    if let Some(text) = &reply.reasoning {
        let item = json!({
            "type": "reasoning",
            "id": format!("rs_{request_number}"),
            "summary": [{"type": "summary_text", "text": text}],
            "encrypted_content": format!("signed:{text}"),
        });
        complete_item(&mut events.before_text, &mut items, item);
    }
    if !reply.citations.is_empty() {
        let item = json!({
            "type": "web_search_call",
            "id": format!("ws_{request_number}"),
            "status": "completed",
            "action": {"type": "search", "query": "scripted"},
        });
        complete_item(&mut events.before_text, &mut items, item);
    }
    if !reply.chunks.is_empty() {
        render_message(reply, request_number, &mut events, &mut items);
    }
    for (call_index, call) in reply.calls.iter().enumerate() {
        let item = build_call_item(call, request_number, call_index);
        complete_item(&mut events.after_text, &mut items, item);
    }

    write_event(&mut events.end, build_final_event(reply, response, items));
    events
}

/// Writes the `output_item.done` event of `item` to `output`, and appends `item` to `items`.
fn complete_item(output: &mut String, items: &mut Vec<Value>, item: Value) {
    let event =
        json!({"type": "response.output_item.done", "output_index": items.len(), "item": item});
    write_event(output, event);
    items.push(item);
}

fn render_message(
    reply: &Reply,
    request_number: usize,
    events: &mut RenderedEvents,
    items: &mut Vec<Value>,
) {
    let id = format!("msg_{request_number}");
    let index = items.len();
    let mut item = json!({"type": "message", "id": id, "role": "assistant", "content": []});
    let added_event =
        json!({"type": "response.output_item.added", "output_index": index, "item": item});
    write_event(&mut events.before_text, added_event);

    let event_type = "response.output_text.delta";
    let id_fields = format!(r#""item_id":"{id}","output_index":{index},"content_index":0"#);
    let prefix =
        format!("event: {event_type}\ndata: {{\"type\":\"{event_type}\",{id_fields},\"delta\":");
    events.text = render_text_events(reply, &prefix, "}");

    let annotations: Vec<_> = reply
        .citations
        .iter()
        .map(|Citation { url, title }| json!({"type": "url_citation", "url": url, "title": title}))
        .collect();
    let text = reply.chunks.concat();
    item["content"] = json!([{"type": "output_text", "text": text, "annotations": annotations}]);
    complete_item(&mut events.after_text, items, item);
}

fn build_call_item(call: &Call, request_number: usize, call_index: usize) -> Value {
    let (item_type, arguments_field) = if call.is_custom {
        ("custom_tool_call", "input")
    } else {
        ("function_call", "arguments")
    };
    remove_null_fields(json!({
        "type": item_type,
        "id": format!("fc_{request_number}_{call_index}"),
        "namespace": call.namespace,
        "call_id": call.resolve_id(request_number, call_index),
        "name": call.name,
        arguments_field: call.arguments,
    }))
}

/// Builds the event that carries the final `response`, with its status, `items` and usage.
fn build_final_event(reply: &Reply, mut response: Value, items: Vec<Value>) -> Value {
    let incomplete_reason = FINISH_REASONS.select_reason(reply);
    let status = if let Termination::Error(message) = &reply.termination {
        response["error"] = json!({"code": "server_error", "message": message});
        "failed"
    } else if incomplete_reason.is_empty() {
        "completed"
    } else {
        response["incomplete_details"] = json!({"reason": incomplete_reason});
        "incomplete"
    };

    response["status"] = status.into();
    response["output"] = items.into();
    if let Some(tokens) = reply.usage {
        response["usage"] = remove_null_fields(json!({
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
            "cost": reply.cost_usd,
        }));
    }
    json!({"type": format!("response.{status}"), "response": response})
}
