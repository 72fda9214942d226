//! Anthropic's Messages format.

mod parser;

use depute_actors::{ToolSpec, Usage};
use reqwest::header::{HeaderMap, HeaderValue, InvalidHeaderValue};
use serde_json::{Map, Value, json};

use self::parser::MessagesParser;
use super::api_format::Wire;
use super::borrowed_json::{BorrowedJson, object};
use super::conversation::{Conversation, HostedSearch, Message, Turn};
use super::dialect::{Dialect, MessagesAuth};
use super::interface::{
    Codec, EncodeOptions, ResponseParser, add_bearer_token, build_cache_control,
    build_sensitive_value, should_cache_prompt,
};
use super::json::collect_fields_mut;
use super::usage::UsageCounters;

const API_VERSION: &str = "2023-06-01";

/// The default for the required `max_tokens` field. Every current model accepts this value.
const DEFAULT_MAX_OUTPUT_TOKENS: u64 = 32_000;

/// The codec of [`Wire::Messages`].
pub(super) struct MessagesCodec;

/// The role and content blocks of one message.
struct EncodedMessage<'a> {
    role: &'static str,
    blocks: Vec<BorrowedJson<'a>>,
}

impl Codec for MessagesCodec {
    fn encode_conversation<'a>(
        &self,
        conversation: &'a Conversation,
        _dialect: &Dialect,
    ) -> BorrowedJson<'a> {
        let mut messages = encode_messages(&conversation.messages);
        let mut system_block = encode_text_block(&conversation.system);

        if should_cache_prompt(conversation) {
            let last_user_block = messages
                .iter_mut()
                .rfind(|message| message.role == "user")
                .and_then(|message| message.blocks.last_mut());
            for block in [system_block.as_mut(), last_user_block]
                .into_iter()
                .flatten()
            {
                block.push_field("cache_control", build_cache_control());
            }
        }

        let messages: Vec<_> = messages
            .into_iter()
            .map(|message| object! {"role": message.role, "content": message.blocks})
            .collect();
        let mut body = object! {"messages": messages};
        if let Some(system_block) = system_block {
            body.push_field("system", vec![system_block]);
        }
        body
    }

    fn encode_parameters(
        &self,
        _conversation: &Conversation,
        options: &EncodeOptions,
    ) -> Map<String, Value> {
        let limit = options
            .max_output_tokens
            .unwrap_or(DEFAULT_MAX_OUTPUT_TOKENS);
        Map::from_iter([("max_tokens".to_owned(), limit.into())])
    }

    fn encode_tool<'a>(&self, spec: &'a ToolSpec) -> BorrowedJson<'a> {
        object! {
            "name": &spec.name,
            "description": &spec.description,
            "input_schema": &spec.parameters,
        }
    }

    fn encode_search_tool(&self, search: HostedSearch, _dialect: &Dialect) -> Option<Value> {
        match search {
            HostedSearch::Web => Some(json!({"type": "web_search_20250305", "name": "web_search"})),
            HostedSearch::X => None,
        }
    }

    fn create_parser(&self) -> Box<dyn ResponseParser> {
        Box::<MessagesParser>::default()
    }

    fn find_call_ids<'a>(&self, items: &'a mut [Value]) -> Vec<&'a mut Value> {
        let calls = items.iter_mut().filter(|block| block["type"] == "tool_use");
        collect_fields_mut(calls, "id")
    }

    fn compute_usage(&self, counters: &UsageCounters) -> Usage {
        // `input_tokens` excludes cache reads and writes.
        counters.to_usage(counters.sum_cache_tokens())
    }

    fn add_auth_headers(
        &self,
        headers: &mut HeaderMap,
        api_key: &str,
        dialect: &Dialect,
    ) -> Result<(), InvalidHeaderValue> {
        headers
            .entry("anthropic-version")
            .or_insert(HeaderValue::from_static(API_VERSION));
        if api_key.is_empty() {
            return Ok(());
        }

        if matches!(
            dialect.messages_auth,
            MessagesAuth::ApiKey | MessagesAuth::Both
        ) {
            headers.insert("x-api-key", build_sensitive_value(api_key)?);
        }
        if matches!(
            dialect.messages_auth,
            MessagesAuth::Bearer | MessagesAuth::Both
        ) {
            add_bearer_token(headers, api_key)?;
        }
        Ok(())
    }

    fn get_listing_path(&self) -> &'static str {
        "/v1/models?limit=1000"
    }
}

/// Encodes `messages`, merging consecutive ones with the same role. Roles must alternate, and the
/// results of a turn's calls must be in one message.
fn encode_messages(messages: &[Message]) -> Vec<EncodedMessage<'_>> {
    let mut encoded: Vec<EncodedMessage> = Vec::new();
    for message in messages {
        let (role, blocks) = match message {
            Message::User(text) => ("user", Vec::from_iter(encode_text_block(text))),
            Message::Assistant(turn) => ("assistant", encode_turn(turn)),
            Message::Result { id, result } => {
                let block = object! {
                    "type": "tool_result",
                    "tool_use_id": id,
                    "content": &*result.text,
                    "is_error": Value::Bool(result.is_error),
                };
                ("user", vec![block])
            }
        };

        match encoded.last_mut() {
            Some(previous) if previous.role == role => previous.blocks.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => encoded.push(EncodedMessage { role, blocks }),
        }
    }
    encoded
}

/// Encodes `turn` as content blocks, reusing its raw blocks if it has any.
fn encode_turn(turn: &Turn) -> Vec<BorrowedJson<'_>> {
    let raw_blocks = turn.get_raw_items(Wire::Messages);
    if !raw_blocks.is_empty() {
        return raw_blocks.iter().map(BorrowedJson::from).collect();
    }

    let call_blocks = turn.calls.iter().map(|call| {
        object! {
            "type": "tool_use",
            "id": &call.id,
            "name": &call.name,
            "input": call.to_arguments_object(),
        }
    });
    encode_text_block(&turn.text)
        .into_iter()
        .chain(call_blocks)
        .collect()
}

/// Encodes a text block, or returns `None` for blank `text`, which the API rejects.
fn encode_text_block(text: &str) -> Option<BorrowedJson<'_>> {
    if text.trim().is_empty() {
        return None;
    }
    Some(object! {"type": "text", "text": text})
}
