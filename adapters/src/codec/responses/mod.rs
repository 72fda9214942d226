//! OpenAI's Responses format.

mod parser;

use depute_actors::ToolSpec;
use serde_json::{Map, Value, json};

use self::parser::{ResponsesParser, is_function_call};
use super::api_format::Wire;
use super::borrowed_json::{BorrowedJson, object};
use super::conversation::{Conversation, HostedSearch, Message, Turn};
use super::dialect::Dialect;
use super::interface::{Codec, EncodeOptions, ResponseParser, build_openrouter_search_tool};
use super::json::collect_fields_mut;

/// The codec of [`Wire::Responses`].
pub(super) struct ResponsesCodec;

impl Codec for ResponsesCodec {
    fn encode_conversation<'a>(
        &self,
        conversation: &'a Conversation,
        _dialect: &Dialect,
    ) -> BorrowedJson<'a> {
        let mut input = Vec::new();
        for message in &conversation.messages {
            match message {
                Message::User(text) => {
                    input.push(object! {"type": "message", "role": "user", "content": text});
                }
                Message::Assistant(turn) => append_turn(&mut input, turn),
                Message::Result { id, result } => input.push(object! {
                    "type": "function_call_output",
                    "call_id": id,
                    "output": &*result.text,
                }),
            }
        }

        let mut body = object! {"input": input};
        if !conversation.system.is_empty() {
            body.push_field("instructions", &conversation.system);
        }
        body
    }

    fn encode_parameters(
        &self,
        _conversation: &Conversation,
        options: &EncodeOptions,
    ) -> Map<String, Value> {
        let mut parameters = Map::new();
        parameters.insert("store".into(), false.into());
        parameters.insert("include".into(), json!(["reasoning.encrypted_content"]));
        if let Some(limit) = options.max_output_tokens {
            parameters.insert("max_output_tokens".into(), limit.into());
        }
        parameters
    }

    fn encode_tool<'a>(&self, spec: &'a ToolSpec) -> BorrowedJson<'a> {
        object! {
            "type": "function",
            "name": &spec.name,
            "description": &spec.description,
            "parameters": &spec.parameters,
            // Strict mode is the default, and it makes every optional argument required.
            "strict": Value::Bool(false),
        }
    }

    fn encode_search_tool(&self, search: HostedSearch, dialect: &Dialect) -> Option<Value> {
        match search {
            HostedSearch::Web if dialect.is_openrouter => Some(build_openrouter_search_tool()),
            HostedSearch::Web => Some(json!({"type": "web_search"})),
            HostedSearch::X if dialect.supports_x_search => Some(json!({"type": "x_search"})),
            HostedSearch::X => None,
        }
    }

    fn create_parser(&self) -> Box<dyn ResponseParser> {
        Box::<ResponsesParser>::default()
    }

    fn find_call_ids<'a>(&self, items: &'a mut [Value]) -> Vec<&'a mut Value> {
        let calls = items.iter_mut().filter(|item| is_function_call(item));
        collect_fields_mut(calls, "call_id")
    }
}

/// Appends the items of `turn` to `input`, reusing its raw items if it has any.
fn append_turn<'a>(input: &mut Vec<BorrowedJson<'a>>, turn: &'a Turn) {
    let raw_items = turn.get_raw_items(Wire::Responses);
    if !raw_items.is_empty() {
        input.extend(raw_items.iter().map(BorrowedJson::from));
        return;
    }

    if !turn.text.is_empty() {
        let content = vec![object! {"type": "output_text", "text": &turn.text}];
        input.push(object! {"type": "message", "role": "assistant", "content": content});
    }
    for call in &turn.calls {
        input.push(object! {
            "type": "function_call",
            "call_id": &call.id,
            "name": &call.name,
            "arguments": call.get_sanitized_arguments(),
        });
    }
}
