//! OpenAI's Chat Completions format.

mod parser;
mod tool_call;

use std::borrow::Cow;

use depute_actors::ToolSpec;
use serde_json::{Map, Value, json};

use self::parser::ChatParser;
use self::tool_call::encode_tool_call;
use super::api_format::Wire;
use super::borrowed_json::{BorrowedJson, object};
use super::conversation::{Conversation, HostedSearch, Message, Turn};
use super::dialect::Dialect;
use super::interface::{
    Codec, EncodeOptions, ResponseParser, build_cache_control, build_openrouter_search_tool,
    should_cache_prompt,
};
use super::json::collect_fields_mut;

/// The codec of [`Wire::Chat`].
pub(super) struct ChatCodec;

impl Codec for ChatCodec {
    fn encode_conversation<'a>(
        &self,
        conversation: &'a Conversation,
        dialect: &Dialect,
    ) -> BorrowedJson<'a> {
        let mut messages = Vec::with_capacity(conversation.messages.len() + 1);
        if !conversation.system.is_empty() {
            messages.push(object! {"role": "system", "content": &conversation.system});
        }

        for message in &conversation.messages {
            messages.push(match message {
                Message::User(text) => object! {"role": "user", "content": text},
                Message::Assistant(turn) => encode_turn(turn, dialect),
                Message::Result { id, result } => {
                    object! {"role": "tool", "tool_call_id": id, "content": &*result.text}
                }
            });
        }
        object! {"messages": messages}
    }

    fn encode_parameters(
        &self,
        conversation: &Conversation,
        options: &EncodeOptions,
    ) -> Map<String, Value> {
        let dialect = options.dialect;
        let mut parameters = Map::new();
        if dialect.accepts_stream_options {
            parameters.insert("stream_options".into(), json!({"include_usage": true}));
        }
        if let Some(limit) = options.max_output_tokens {
            parameters.insert(dialect.output_limit_field.into(), limit.into());
        }

        let has_opt_in_caching = dialect.is_openrouter && options.model.contains("claude");
        if has_opt_in_caching && should_cache_prompt(conversation) {
            parameters.insert("cache_control".into(), build_cache_control());
        }
        parameters
    }

    fn encode_tool<'a>(&self, spec: &'a ToolSpec) -> BorrowedJson<'a> {
        let function = object! {
            "name": &spec.name,
            "description": &spec.description,
            "parameters": &spec.parameters,
        };
        object! {"type": "function", "function": function}
    }

    fn encode_search_tool(&self, search: HostedSearch, dialect: &Dialect) -> Option<Value> {
        match search {
            HostedSearch::Web if dialect.is_openrouter => Some(build_openrouter_search_tool()),
            HostedSearch::Web | HostedSearch::X => None,
        }
    }

    fn create_parser(&self) -> Box<dyn ResponseParser> {
        Box::<ChatParser>::default()
    }

    fn find_call_ids<'a>(&self, items: &'a mut [Value]) -> Vec<&'a mut Value> {
        let calls = items
            .iter_mut()
            .filter_map(|message| message.get_mut("tool_calls")?.as_array_mut())
            .flatten();
        collect_fields_mut(calls, "id")
    }

    fn ends_with_done_marker(&self) -> bool {
        true
    }
}

/// Encodes `turn` as an assistant message, reusing its raw message if it has one.
fn encode_turn<'a>(turn: &'a Turn, dialect: &Dialect) -> BorrowedJson<'a> {
    let mut message = match turn.get_raw_items(Wire::Chat).first() {
        Some(raw_message) => Cow::Borrowed(raw_message),
        None => Cow::Owned(build_assistant_message(turn, dialect)),
    };

    if dialect.requires_reasoning_content
        && !turn.calls.is_empty()
        && message["reasoning_content"].is_null()
    {
        message.to_mut()["reasoning_content"] = "".into();
    }
    BorrowedJson::Value(message)
}

fn build_assistant_message(turn: &Turn, dialect: &Dialect) -> Value {
    let mut message = json!({"role": "assistant", "content": turn.text});
    if !turn.calls.is_empty() {
        let calls = turn
            .calls
            .iter()
            .map(|call| encode_tool_call(call, build_placeholder_signature(dialect)));
        message["tool_calls"] = calls.collect();
    }
    message
}

/// Builds the `extra_content` that disables Gemini's signature check for a call without a
/// signature, or returns `None` if the provider has no such check.
fn build_placeholder_signature(dialect: &Dialect) -> Option<Value> {
    if !dialect.requires_thought_signature {
        return None;
    }
    Some(json!({"google": {"thought_signature": "skip_thought_signature_validator"}}))
}
