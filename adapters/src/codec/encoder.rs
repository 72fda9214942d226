//! Encodes a [`Conversation`] as a request body. Messages and tool schemas are borrowed, not
//! copied.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::api_format::Wire;
use super::conversation::Conversation;
use super::interface::EncodeOptions;

/// Encodes the body of a streaming request for the next turn of `conversation`.
pub(crate) fn encode_request(
    api_format: Wire,
    conversation: &Conversation,
    options: &EncodeOptions,
) -> Bytes {
    let codec = api_format.get_codec();

    let mut parameters = codec.encode_parameters(conversation, options);
    if options.dialect.accepts_cache_key
        && let Some(cache_key) = &conversation.cache_key
    {
        parameters.insert("prompt_cache_key".into(), cache_key.as_str().into());
    }
    merge_objects(&mut parameters, options.extra_body);

    let mut tools: Vec<_> = conversation
        .tools
        .iter()
        .map(|spec| codec.encode_tool(spec))
        .collect();
    if options.has_hosted_search {
        for &search in &conversation.searches {
            if let Some(tool) = codec.encode_search_tool(search, options.dialect) {
                tools.push(tool.into());
            }
        }
    }

    let mut body = codec.encode_conversation(conversation, options.dialect);
    body.push_field("model", options.model);
    body.push_field("stream", Value::Bool(true));
    if !tools.is_empty() {
        body.push_field("tools", tools);
    }
    for (key, value) in &parameters {
        body.push_field(key, value);
    }

    serde_json::to_vec(&body)
        .expect("JSON with string keys always serializes")
        .into()
}

/// Merges `source` into `target`. Nested objects are merged recursively, and any other value in
/// `source` replaces the one in `target`.
pub(crate) fn merge_objects(target: &mut Map<String, Value>, source: &Map<String, Value>) {
    for (key, value) in source {
        match (target.get_mut(key), value) {
            (Some(Value::Object(target)), Value::Object(source)) => merge_objects(target, source),
            _ => {
                target.insert(key.clone(), value.clone());
            }
        }
    }
}
