//! Responses API requests, which Codex sends. They are forwarded without translation to a provider
//! that implements the whole API, and translated for any other provider.

use std::collections::HashSet;

use depute_actors::{Route, ToolResult};
use serde_json::{Map, Value, json};

use super::content::{extract_text, get_field};
use super::items::{build_message_item, has_text, is_call_item, is_result_item, parse_call_item};
use super::request::{ParsedRequest, Upstream};
use super::translation::{DeclaredTools, build_conversation, build_output_items, is_embedded_turn};
use super::writer::{ReplyWriter, write_event};
use crate::codec::{
    FunctionCall, ModelResponse, StopReason, StreamEvent, Turn, Wire, as_array_or_empty,
    as_str_or_empty,
};
use crate::provider::ModelRequest;
use crate::runtime::native::EMPTY_ANSWER_PLACEHOLDER;

pub(super) fn parse_request(
    mut body: Map<String, Value>,
    upstream: &Upstream,
) -> Result<ParsedRequest, String> {
    let input = get_field(&body, "input")
        .as_array()
        .ok_or("`input` must be an array.")?;
    let tool_results = input
        .iter()
        .filter(|item| is_result_item(item))
        .map(|item| {
            let result = ToolResult::ok(extract_text(&item["output"]));
            (as_str_or_empty(&item["call_id"]).to_owned(), result)
        })
        .collect();
    let tools = DeclaredTools::from_request(&body);

    let provider = upstream.provider;
    let api_format = provider.select_api_format();
    let is_translated = api_format != Wire::Responses || !provider.supports_tool_namespaces();
    let upstream_request = if is_translated {
        let conversation = build_conversation(&body, &tools, upstream);
        ModelRequest {
            api_format,
            body: provider.encode_request(api_format, &upstream.route.model, &conversation),
            headers: Default::default(),
        }
    } else {
        adapt_passthrough_body(&mut body, upstream);
        upstream.build_passthrough_request(api_format, body)
    };

    let writer = ResponsesWriter {
        tools,
        is_translated,
        route: upstream.route.clone(),
        has_started_message: false,
    };
    Ok(ParsedRequest {
        upstream_request,
        tool_results,
        // No Codex tool sends a request of its own, so every request is a turn.
        declares_tools: true,
        reply_writer: Box::new(writer),
    })
}

/// Removes embedded turns from `body`, and adds the hosted searches and the output token limit.
fn adapt_passthrough_body(body: &mut Map<String, Value>, upstream: &Upstream) {
    if let Some(Value::Array(input)) = body.get_mut("input") {
        input.retain(|item| !is_embedded_turn(item));
    }

    let mut tools = as_array_or_empty(get_field(body, "tools")).to_vec();
    for &search in &upstream.searches {
        if let Some(tool) = upstream
            .provider
            .encode_search_tool(Wire::Responses, search)
        {
            tools.push(tool);
        }
    }
    if !tools.is_empty() {
        body.insert("tools".to_owned(), tools.into());
    }

    if let Some(limit) = upstream.provider.max_output_tokens() {
        body.insert("max_output_tokens".to_owned(), limit.into());
    }
}

/// Streams text deltas, and writes the output items once the reply is complete. Codex executes and
/// stores only the items.
struct ResponsesWriter {
    tools: DeclaredTools,
    is_translated: bool,
    route: Route,
    has_started_message: bool,
}

impl ResponsesWriter {
    /// Takes the provider's raw items from `turn`. Hosted calls that the provider has already
    /// executed are removed, because Codex would execute them again.
    fn take_raw_items(&self, turn: &mut Turn, used_call_ids: &mut HashSet<String>) -> Vec<Value> {
        let mut items = turn.raw.take().map_or_default(|raw_turn| raw_turn.items);
        items.retain(|item| item["type"] != "custom_tool_call" || self.tools.is_declared(item));

        let mut client_turn = Turn {
            calls: items.iter().filter_map(parse_call_item).collect(),
            ..Turn::default()
        };
        client_turn.make_ids_unique(used_call_ids);

        let call_items = items.iter_mut().filter(|item| is_call_item(item));
        for (item, call) in call_items.zip(client_turn.calls) {
            item["call_id"] = call.id.into();
        }
        items
    }
}

impl ReplyWriter for ResponsesWriter {
    fn handle_event(&mut self, event: StreamEvent, output: &mut String) {
        let StreamEvent::Text(delta) = event else {
            return;
        };

        if !self.has_started_message {
            self.has_started_message = true;
            let item = build_message_item("");
            let event = json!({"type": "response.output_item.added", "item": item});
            write_event(output, &event);
        }

        let event = json!({"type": "response.output_text.delta", "delta": delta});
        write_event(output, &event);
    }

    fn finish_reply(
        &mut self,
        reply: &mut ModelResponse,
        used_call_ids: &mut HashSet<String>,
        output: &mut String,
    ) -> Vec<FunctionCall> {
        let turn = &mut reply.turn;
        let mut items = match turn.stop_reason {
            StopReason::TokenLimit | StopReason::Refused => vec![build_message_item(&turn.text)],
            _ if self.is_translated => {
                turn.make_ids_unique(used_call_ids);
                build_output_items(turn, &self.tools, &self.route)
            }
            _ => self.take_raw_items(turn, used_call_ids),
        };

        let calls: Vec<_> = items.iter().filter_map(parse_call_item).collect();
        if calls.is_empty() && !has_text(turn) && turn.stop_reason != StopReason::Paused {
            items = vec![build_message_item(EMPTY_ANSWER_PLACEHOLDER)];
        }
        for item in items {
            let event = json!({"type": "response.output_item.done", "item": item});
            write_event(output, &event);
        }

        write_event(output, &build_completed_event(reply));
        calls
    }

    fn build_overflow_event(&self, message: &str) -> Value {
        let error = json!({"code": "context_length_exceeded", "message": message});
        json!({"type": "response.failed", "response": {"error": error}})
    }
}

fn build_completed_event(reply: &ModelResponse) -> Value {
    let mut response = json!({"id": format!("resp_{}", uuid::Uuid::new_v4().simple())});
    if reply.turn.stop_reason == StopReason::Paused {
        response["end_turn"] = false.into();
    }

    // Codex uses the token counts to decide when to compact its conversation.
    if let Some(input_tokens) = reply.usage.input_tokens
        && let Some(output_tokens) = reply.usage.output_tokens
    {
        response["usage"] = json!({
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens.saturating_add(output_tokens),
        });
    }

    json!({"type": "response.completed", "response": response})
}
