//! Parses Messages responses.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::codec::conversation::FunctionCall;
use crate::codec::error::RequestError;
use crate::codec::interface::ResponseParser;
use crate::codec::json::{
    BorrowedStr, append_to_field, as_array_or_empty, as_str_or_empty, parse_field_or, parse_json,
};
use crate::codec::sink::{ResponseSink, ResponseState};

/// Assembles content blocks from their deltas.
#[derive(Default)]
pub(super) struct MessagesParser {
    blocks: Vec<PartialBlock>,
    /// Maps the `index` of an event to the latest entry of `blocks` that was started with that
    /// `index`.
    block_indexes: BTreeMap<u64, usize>,
}

struct PartialBlock {
    block: Value,
    /// The concatenated `partial_json` fragments of the block's input.
    input_json: String,
}

#[derive(Deserialize)]
struct MessagesEvent<'a> {
    #[serde(borrow, default, rename = "type")]
    kind: BorrowedStr<'a>,
    #[serde(default)]
    index: u64,
    delta: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    usage: Option<Box<Value>>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct EventDelta<'a> {
    #[serde(borrow)]
    text: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    thinking: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    signature: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    partial_json: Option<BorrowedStr<'a>>,
    citation: Option<Box<Value>>,
    #[serde(borrow)]
    stop_reason: Option<BorrowedStr<'a>>,
}

impl ResponseParser for MessagesParser {
    fn parse_event(&mut self, data: &str, sink: &mut ResponseSink) -> Result<(), RequestError> {
        let event: MessagesEvent = parse_json(data)?;
        match &*event.kind.0 {
            _ if event.error.is_some() => sink.record_api_error(data),
            "content_block_delta" => {
                let delta = parse_field_or(event.delta, "{}")?;
                self.apply_block_delta(event.index, delta, sink)?;
            }
            "content_block_start" => {
                let block = parse_field_or(event.content_block, "{}")?;
                self.start_block(event.index, block, sink)?;
            }
            "message_start" => self.apply_message(&parse_field_or(event.message, "{}")?, sink)?,
            "message_delta" => {
                let delta: EventDelta = parse_field_or(event.delta, "{}")?;
                sink.set_finish_reason(&delta.stop_reason.unwrap_or_default().0);
                if let Some(usage) = event.usage {
                    sink.record_usage(&usage);
                }
            }
            "message_stop" => sink.state.has_ended = true,
            _ => {}
        }
        Ok(())
    }

    fn parse_document(
        &mut self,
        document: &str,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        let message: Value = parse_json(document)?;
        if !message["error"].is_null() {
            sink.record_api_error(document);
        }
        sink.state.has_ended = true;
        self.apply_message(&message, sink)
    }

    fn finish_turn(&mut self, state: &mut ResponseState) -> Result<Vec<Value>, RequestError> {
        let mut items = Vec::new();
        for PartialBlock {
            mut block,
            input_json,
        } in self.blocks.drain(..)
        {
            let is_function_call = block["type"] == "tool_use";
            if is_function_call || !input_json.is_empty() {
                let call = build_call(&block, input_json);
                block["input"] = call.to_arguments_object();
                if is_function_call {
                    state.add_call(call)?;
                }
            }

            // The API rejects a blank text block in a later request.
            let is_blank_text =
                block["type"] == "text" && as_str_or_empty(&block["text"]).trim().is_empty();
            if !is_blank_text {
                items.push(block);
            }
        }

        if !state.has_ended {
            return Err(RequestError::Truncated);
        }
        Ok(items)
    }
}

impl MessagesParser {
    /// Handles the `message` of a `message_start` event or of a non-streaming body.
    fn apply_message(
        &mut self,
        message: &Value,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        sink.set_model(as_str_or_empty(&message["model"]))?;
        sink.record_usage(&message["usage"]);
        sink.set_finish_reason(as_str_or_empty(&message["stop_reason"]));

        for (stream_index, block) in (0..).zip(as_array_or_empty(&message["content"])) {
            self.start_block(stream_index, block.clone(), sink)?;
        }
        Ok(())
    }

    fn start_block(
        &mut self,
        stream_index: u64,
        block: Value,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        match as_str_or_empty(&block["type"]) {
            "" => {
                return Err(RequestError::Malformed(format!(
                    "content block {stream_index} has no `type`"
                )));
            }
            "text" => sink.append_text(as_str_or_empty(&block["text"]))?,
            "thinking" => sink.append_reasoning(as_str_or_empty(&block["thinking"]))?,
            "fallback" => {
                let model = block["to"]["model"].as_str();
                sink.set_model(model.unwrap_or("an unnamed fallback"))?;
            }
            _ => {}
        }
        for citation in as_array_or_empty(&block["citations"]) {
            sink.add_citation(citation);
        }

        self.block_indexes.insert(stream_index, self.blocks.len());
        self.blocks.push(PartialBlock {
            block,
            input_json: String::new(),
        });
        Ok(())
    }

    fn apply_block_delta(
        &mut self,
        stream_index: u64,
        delta: EventDelta,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        let Some(&block_index) = self.block_indexes.get(&stream_index) else {
            let cause = format!("a delta precedes the start of content block {stream_index}");
            return Err(RequestError::Malformed(cause));
        };
        let PartialBlock { block, input_json } = &mut self.blocks[block_index];

        if let Some(BorrowedStr(text)) = delta.text {
            append_to_field(block, "text", &text);
            sink.append_text(&text)?;
        }
        if let Some(BorrowedStr(thinking)) = delta.thinking {
            append_to_field(block, "thinking", &thinking);
            sink.append_reasoning(&thinking)?;
        }
        if let Some(BorrowedStr(signature)) = delta.signature {
            append_to_field(block, "signature", &signature);
        }
        if let Some(citation) = delta.citation {
            sink.add_citation(&citation);
            match &mut block["citations"] {
                Value::Array(citations) => citations.push(*citation),
                field => *field = json!([citation]),
            }
        }
        if let Some(BorrowedStr(fragment)) = delta.partial_json {
            input_json.push_str(&fragment);
        }
        Ok(())
    }
}

/// Builds the call in `block`. Its arguments are `input_json`, or the block's initial `input` if
/// no fragments were streamed.
fn build_call(block: &Value, input_json: String) -> FunctionCall {
    let initial_input = &block["input"];
    let has_initial_input = initial_input
        .as_object()
        .is_some_and(|input| !input.is_empty());
    let arguments = if input_json.is_empty() && has_initial_input {
        initial_input.to_string()
    } else {
        input_json
    };

    FunctionCall {
        id: as_str_or_empty(&block["id"]).to_owned(),
        name: as_str_or_empty(&block["name"]).to_owned(),
        arguments,
    }
}
