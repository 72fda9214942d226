//! Messages API requests, which Claude Code sends. They are forwarded without translation.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::mem;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::content::{get_field, parse_tool_results};
use super::listener::build_error_body;
use super::request::{ParsedRequest, Upstream};
use super::writer::{ReplyWriter, write_event};
use crate::codec::{
    FunctionCall, ModelResponse, StopReason, StreamEvent, Wire, as_array_or_empty, as_str_or_empty,
};
use crate::runtime::native::EMPTY_ANSWER_PLACEHOLDER;

pub(super) fn parse_request(
    body: Map<String, Value>,
    upstream: &Upstream,
) -> Result<ParsedRequest, String> {
    let messages = get_field(&body, "messages")
        .as_array()
        .ok_or("`messages` must be an array.")?;
    let tools = as_array_or_empty(get_field(&body, "tools"));
    let writer = MessagesWriter {
        model: upstream.route.model.clone(),
        ..MessagesWriter::default()
    };

    Ok(ParsedRequest {
        tool_results: messages.iter().flat_map(parse_tool_results).collect(),
        declares_tools: tools.iter().any(|tool| tool["input_schema"].is_object()),
        reply_writer: Box::new(writer),
        upstream_request: upstream.build_passthrough_request(Wire::Messages, body),
    })
}

/// Forwards content blocks up to the first tool call, and closes none before the reply is complete.
/// Claude Code keeps only closed blocks, and therefore discards the blocks of a request that failed
/// and was retried.
#[derive(Default)]
struct MessagesWriter {
    model: String,
    has_started_message: bool,
    /// The indexes of the blocks that have been forwarded since the last retry.
    open_block_indexes: BTreeSet<u32>,
    /// True once a tool call has started. Later blocks are written when the reply is complete.
    is_buffering: bool,
}

#[derive(Deserialize)]
struct ContentBlockEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(default)]
    index: u32,
    content_block: Option<Value>,
}

impl MessagesWriter {
    /// Writes the `message_start` event, unless `has_started_message` is true.
    fn start_message(&mut self, output: &mut String) {
        if self.has_started_message {
            return;
        }
        self.has_started_message = true;

        // Claude Code merges messages that share an id, and some providers reuse ids.
        let id = format!("msg_{}", uuid::Uuid::new_v4().simple());
        let event = json!({
            "type": "message_start",
            "message": {
                "id": id,
                "type": "message",
                "role": "assistant",
                "model": self.model,
                "content": [],
                "usage": {"input_tokens": 0, "output_tokens": 0},
            },
        });
        write_event(output, &event);
    }

    /// Forwards `data` if the event starts or extends a block that is not a call.
    fn forward_event(&mut self, data: &str, output: &mut String) {
        let Ok(event) = serde_json::from_str::<ContentBlockEvent>(data) else {
            return;
        };

        match (event.kind, event.content_block) {
            ("content_block_start", Some(block)) if is_call_block(&block) => {
                self.is_buffering = true
            }
            ("content_block_start", Some(block)) => {
                self.start_message(output);
                self.open_block_indexes.insert(event.index);
                write_block_start(output, event.index.into(), block);
            }
            ("content_block_delta", _) => {
                let data = data.replace(['\n', '\r'], " ");
                _ = write!(output, "event: content_block_delta\ndata: {data}\n\n");
            }
            _ => {}
        }
    }
}

impl ReplyWriter for MessagesWriter {
    fn handle_event(&mut self, event: StreamEvent, output: &mut String) {
        match event {
            StreamEvent::Start => {
                self.open_block_indexes.clear();
                self.is_buffering = false;
            }
            StreamEvent::Raw { data, .. } if !self.is_buffering => self.forward_event(data, output),
            _ => {}
        }
    }

    fn finish_reply(
        &mut self,
        reply: &mut ModelResponse,
        used_call_ids: &mut HashSet<String>,
        output: &mut String,
    ) -> Vec<FunctionCall> {
        self.start_message(output);
        for &index in &self.open_block_indexes {
            write_block_stop(output, index.into());
        }

        let turn = &mut reply.turn;
        turn.make_ids_unique(used_call_ids);
        let allows_calls = matches!(turn.stop_reason, StopReason::Finished | StopReason::Paused);
        let calls = if allows_calls {
            mem::take(&mut turn.calls)
        } else {
            Vec::new()
        };

        let mut next_index = self
            .open_block_indexes
            .last()
            .map_or(0, |&index| u64::from(index) + 1);
        let mut write_block = |block| {
            write_block_start(output, next_index, block);
            write_block_stop(output, next_index);
            next_index += 1;
        };

        let has_forwarded_blocks = !self.open_block_indexes.is_empty();
        let blocks = turn.raw.take().map_or_default(|raw_turn| raw_turn.items);
        let remaining_blocks = blocks
            .into_iter()
            .skip_while(|block| has_forwarded_blocks && !is_call_block(block));
        for block in remaining_blocks {
            if allows_calls || !is_call_block(&block) {
                write_block(block);
            }
        }
        if calls.is_empty() && turn.text.trim().is_empty() && turn.stop_reason != StopReason::Paused
        {
            write_block(json!({"type": "text", "text": EMPTY_ANSWER_PLACEHOLDER}));
        }

        // A token limit or refusal is reported as `end_turn`, or Claude Code would retry by itself.
        let stop_reason = match turn.stop_reason {
            _ if !calls.is_empty() => "tool_use",
            StopReason::Paused => "pause_turn",
            _ => "end_turn",
        };
        let delta_event = json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason},
            "usage": {
                "input_tokens": reply.usage.input_tokens.unwrap_or(0),
                "output_tokens": reply.usage.output_tokens.unwrap_or(0),
            },
        });
        write_event(output, &delta_event);
        write_event(output, &json!({"type": "message_stop"}));
        calls
    }

    fn build_overflow_event(&self, message: &str) -> Value {
        build_error_body(message)
    }
}

fn is_call_block(block: &Value) -> bool {
    block["type"] == "tool_use"
}

/// Writes the start event of `block`, followed by its content as deltas, because Claude Code reads
/// content only from deltas.
fn write_block_start(output: &mut String, index: u64, mut block: Value) {
    let mut deltas = Vec::new();
    for field in ["text", "thinking", "signature"] {
        if let Some(text) = block.get_mut(field)
            && !as_str_or_empty(text).is_empty()
        {
            let text = mem::replace(text, "".into());
            deltas.push(json!({"type": format!("{field}_delta"), field: text}));
        }
    }
    if let Some(input) = block.get_mut("input")
        && *input != json!({})
    {
        let partial_json = mem::replace(input, json!({})).to_string();
        deltas.push(json!({"type": "input_json_delta", "partial_json": partial_json}));
    }

    let event = json!({"type": "content_block_start", "index": index, "content_block": block});
    write_event(output, &event);
    for delta in deltas {
        let event = json!({"type": "content_block_delta", "index": index, "delta": delta});
        write_event(output, &event);
    }
}

fn write_block_stop(output: &mut String, index: u64) {
    let event = json!({"type": "content_block_stop", "index": index});
    write_event(output, &event);
}
