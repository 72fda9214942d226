//! Parses Chat Completions responses.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::tool_call::encode_tool_call;
use crate::codec::conversation::FunctionCall;
use crate::codec::error::RequestError;
use crate::codec::interface::ResponseParser;
use crate::codec::json::{
    BorrowedStr, append_to_field, as_array_or_empty, as_str_or_empty, parse_json,
};
use crate::codec::sink::{ResponseSink, ResponseState};

/// Assembles an assistant message from chunks.
#[derive(Default)]
pub(super) struct ChatParser {
    /// The message's `extra_content`, which must be sent back unchanged.
    extra_content: Option<Value>,
    /// The field in which the provider sends reasoning, and expects to receive it back.
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
    /// One entry for each call of the turn, in the same order.
    call_metadata: Vec<CallMetadata>,
}

struct CallMetadata {
    /// The `index` of the call's first delta.
    stream_index: Option<u64>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    model: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Value>>,
    x_groq: Option<Box<Value>>,
    citations: Option<Vec<Value>>,
    error: Option<&'a RawValue>,
    base_resp: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<MessageDelta<'a>>,
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    finish_reason: Option<BorrowedStr<'a>>,
    usage: Option<Box<Value>>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct MessageDelta<'a> {
    /// A string, or an array of content parts.
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    refusal: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    reasoning: Option<BorrowedStr<'a>>,
    reasoning_details: Option<Vec<Value>>,
    #[serde(borrow)]
    tool_calls: Option<Vec<CallDelta<'a>>>,
    annotations: Option<Vec<Value>>,
    extra_content: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    id: Option<BorrowedStr<'a>>,
    #[serde(borrow)]
    function: Option<FunctionDelta<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta<'a> {
    #[serde(borrow)]
    name: Option<BorrowedStr<'a>>,
    /// A string that contains JSON. Some servers send the JSON value instead.
    arguments: Option<&'a RawValue>,
}

impl ResponseParser for ChatParser {
    fn parse_event(&mut self, data: &str, sink: &mut ResponseSink) -> Result<(), RequestError> {
        self.parse_chunk(data, false, sink)
    }

    fn parse_document(
        &mut self,
        document: &str,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        self.parse_chunk(document, true, sink)
    }

    fn finish_turn(&mut self, state: &mut ResponseState) -> Result<Vec<Value>, RequestError> {
        let turn = &state.response.turn;
        let mut message = Map::new();
        if let Some(extra_content) = self.extra_content.take() {
            message.insert("extra_content".into(), extra_content);
        }
        message.insert("role".into(), "assistant".into());
        message.insert("content".into(), turn.text.as_str().into());

        if let Some(field) = self.reasoning_field {
            message.insert(field.into(), state.response.reasoning.as_str().into());
        }
        if !self.reasoning_details.is_empty() {
            let details = std::mem::take(&mut self.reasoning_details);
            message.insert("reasoning_details".into(), details.into());
        }
        if !turn.calls.is_empty() {
            let tool_calls = turn
                .calls
                .iter()
                .zip(self.call_metadata.drain(..))
                .map(|(call, metadata)| encode_tool_call(call, metadata.extra_content));
            message.insert("tool_calls".into(), tool_calls.collect());
        }
        Ok(vec![message.into()])
    }
}

impl ChatParser {
    /// Parses a chunk. A choice's `message` is only used if `is_document` is true.
    fn parse_chunk(
        &mut self,
        data: &str,
        is_document: bool,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        let chunk: Chunk = parse_json(data)?;
        sink.set_model(&chunk.model.unwrap_or_default().0)?;

        let status = chunk
            .base_resp
            .and_then(|base_response| base_response["status_code"].as_u64());
        if chunk.error.is_some() || status.is_some_and(|status| status != 0) {
            sink.record_api_error(data);
        }

        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.apply_choice(choice, is_document, sink)?;
        }
        for citation in chunk.citations.iter().flatten() {
            sink.add_citation(citation);
        }
        if let Some(groq_extension) = chunk.x_groq {
            sink.record_usage(&groq_extension["usage"]);
        }
        if let Some(usage) = chunk.usage {
            sink.record_usage(&usage);
        }
        Ok(())
    }

    fn apply_choice(
        &mut self,
        choice: Choice,
        is_document: bool,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        let delta = match choice.message {
            Some(message) if is_document => Some(parse_json(message.get())?),
            _ => choice.delta,
        };
        if let Some(delta) = delta {
            self.apply_delta(delta, sink)?;
        }

        sink.set_finish_reason(&choice.finish_reason.unwrap_or_default().0);
        if let Some(usage) = choice.usage {
            sink.record_usage(&usage);
        }
        if let Some(error) = choice.error {
            sink.record_api_error(error.get());
        }
        Ok(())
    }

    fn apply_delta(
        &mut self,
        delta: MessageDelta,
        sink: &mut ResponseSink,
    ) -> Result<(), RequestError> {
        // If both fields are present, the first non-empty one is used.
        let reasoning = [
            ("reasoning_content", delta.reasoning_content),
            ("reasoning", delta.reasoning),
        ]
        .into_iter()
        .filter_map(|(field, text)| Some((field, text?.0)))
        .min_by_key(|(_, text)| text.is_empty());
        if let Some((field, text)) = reasoning {
            if sink.state.response.reasoning.is_empty() {
                self.reasoning_field = Some(field);
            }
            sink.append_reasoning(&text)?;
        }

        if let Some(content) = delta.content {
            parse_content(content.get(), sink)?;
        }
        if let Some(refusal) = delta.refusal {
            sink.append_refusal(&refusal.0)?;
        }
        if let Some(extra_content) = delta.extra_content {
            self.extra_content = Some(*extra_content);
        }

        for detail in delta.reasoning_details.into_iter().flatten() {
            self.merge_reasoning_detail(detail);
        }
        for annotation in delta.annotations.iter().flatten() {
            sink.add_citation(&annotation["url_citation"]);
        }
        for call_delta in delta.tool_calls.into_iter().flatten() {
            self.apply_call_delta(call_delta, sink.state)?;
        }
        Ok(())
    }

    /// Merges `detail` into the previous entry if `detail` continues that entry. Text and summaries
    /// arrive in fragments with the signature last, and encrypted entries arrive complete.
    fn merge_reasoning_detail(&mut self, detail: Value) {
        let open_entry = self.reasoning_details.last_mut().filter(|previous| {
            previous["type"] == detail["type"]
                && previous["index"] == detail["index"]
                && previous["data"].is_null()
                && as_str_or_empty(&previous["signature"]).is_empty()
        });

        match (open_entry, detail) {
            (Some(entry @ Value::Object(_)), Value::Object(fields)) => {
                for (field, value) in fields {
                    match field.as_str() {
                        _ if value.is_null() => {}
                        "text" | "summary" => {
                            append_to_field(entry, &field, as_str_or_empty(&value))
                        }
                        _ => entry[field] = value,
                    }
                }
            }
            (_, detail) => self.reasoning_details.push(detail),
        }
    }

    fn apply_call_delta(
        &mut self,
        delta: CallDelta,
        state: &mut ResponseState,
    ) -> Result<(), RequestError> {
        let function = delta.function.unwrap_or_default();
        let id = delta.id.unwrap_or_default().0;
        let name = function.name.unwrap_or_default().0;
        let arguments = match function.arguments.map(RawValue::get) {
            Some(json) if json.starts_with('"') => parse_json::<BorrowedStr>(json)?.0,
            json => json.unwrap_or_default().into(),
        };

        // Neither `index` nor `id` is reliable: each may be missing or identical for all calls.
        let calls = &state.response.turn.calls;
        let continued_index = self
            .call_metadata
            .iter()
            .rposition(|metadata| delta.index.is_none() || metadata.stream_index == delta.index)
            .filter(|&index| is_continuation(&calls[index], &id, &name, &arguments));

        let call_index = continued_index.unwrap_or(self.call_metadata.len());
        if continued_index.is_none() {
            state.add_call(FunctionCall::default())?;
            self.call_metadata.push(CallMetadata {
                stream_index: delta.index,
                extra_content: None,
            });
        }

        let call = &mut state.response.turn.calls[call_index];
        if call.id.is_empty() {
            call.id = id.into_owned();
        }
        if call.name.is_empty() {
            call.name = name.into_owned();
        }
        call.arguments.push_str(&arguments);
        if delta.extra_content.is_some() {
            self.call_metadata[call_index].extra_content = delta.extra_content;
        }
        Ok(())
    }
}

/// Parses the JSON of a `content` field, which is a string or an array of content parts.
fn parse_content(json: &str, sink: &mut ResponseSink) -> Result<(), RequestError> {
    if json.starts_with('"') {
        return sink.append_text(&parse_json::<BorrowedStr>(json)?.0);
    }

    for part in parse_json::<Vec<Value>>(json)? {
        for thinking_part in as_array_or_empty(&part["thinking"]) {
            sink.append_reasoning(as_str_or_empty(&thinking_part["text"]))?;
        }
        sink.append_text(as_str_or_empty(&part["text"]))?;
    }
    Ok(())
}

/// True if a delta with `id`, `name` and `arguments` continues `call` instead of starting another.
fn is_continuation(call: &FunctionCall, id: &str, name: &str, arguments: &str) -> bool {
    let has_different_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
    let has_different_name = !name.is_empty() && !call.name.is_empty() && name != call.name;
    let starts_new_arguments =
        !name.is_empty() && arguments.starts_with('{') && is_complete_object(&call.arguments);
    !(has_different_id || has_different_name || starts_new_arguments)
}

fn is_complete_object(json: &str) -> bool {
    json.trim_end().ends_with('}') && parse_json::<&RawValue>(json).is_ok()
}
