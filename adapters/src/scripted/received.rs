//! A request that a scripted provider received.

use std::sync::OnceLock;
use std::time::Instant;

use axum::http::HeaderMap;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::codec::{Wire, as_array_or_empty, as_str_or_empty};

/// A request that a scripted provider received. Its accessors work for every API format.
#[derive(Debug)]
pub struct Received {
    /// The 1-based sequence number among the provider's model requests.
    pub number: usize,
    /// The arrival time.
    pub at: Instant,
    /// The API format.
    pub wire: Wire,
    /// The requested model.
    pub model: String,
    /// The request headers.
    pub headers: HeaderMap,
    /// The unparsed body.
    pub bytes: Bytes,
    parsed_body: OnceLock<Value>,
}

/// The only field that is parsed eagerly.
#[derive(Default, Deserialize)]
struct ModelField {
    model: String,
}

impl Received {
    pub(super) fn new(number: usize, api_format: Wire, headers: HeaderMap, bytes: Bytes) -> Self {
        let ModelField { model } = serde_json::from_slice(&bytes).unwrap_or_default();
        Self {
            number,
            at: Instant::now(),
            wire: api_format,
            model,
            headers,
            bytes,
            parsed_body: OnceLock::new(),
        }
    }

    /// Returns the parsed body, or null if `bytes` is not valid JSON.
    pub fn body(&self) -> &Value {
        self.parsed_body
            .get_or_init(|| serde_json::from_slice(&self.bytes).unwrap_or_default())
    }

    /// True if any string value in the body contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        contains_text(self.body(), text)
    }

    /// Formats the outcome marker that states `status`, if the request asks for a marker.
    pub fn format_marker(&self, status: &str) -> Option<String> {
        let body = str::from_utf8(&self.bytes).ok()?;
        let (_, remainder) = body.split_once("your last message with the line [[outcome:")?;
        let (secret, _) = remainder.split_once(':')?;
        Some(format!("[[outcome:{secret}:{status}]]"))
    }

    /// Returns the value of the header `name`.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns the API key from `x-api-key`, or else the bearer token.
    pub fn key(&self) -> Option<&str> {
        self.header("x-api-key")
            .or_else(|| self.header("authorization")?.strip_prefix("Bearer "))
    }

    /// Returns the messages or input items, in the request's API format.
    pub fn messages(&self) -> &[Value] {
        let field = match self.wire {
            Wire::Responses => "input",
            Wire::Chat | Wire::Messages => "messages",
        };
        as_array_or_empty(&self.body()[field])
    }

    /// Returns all system and developer text, joined by newlines.
    pub fn system(&self) -> String {
        let message_contents = self
            .messages()
            .iter()
            .filter(|message| message["role"] == "system" || message["role"] == "developer")
            .map(|message| &message["content"]);

        let texts: Vec<_> = [&self.body()["system"], &self.body()["instructions"]]
            .into_iter()
            .chain(message_contents)
            .map(extract_text)
            .filter(|text| !text.is_empty())
            .collect();
        texts.join("\n")
    }

    /// Returns the text of each user message that has any, excluding tool results.
    pub fn user_texts(&self) -> Vec<String> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == "user")
            .map(|message| extract_text(&message["content"]))
            .filter(|text| !text.is_empty())
            .collect()
    }

    /// Returns the last of [`Self::user_texts`], which is the task's prompt unless a later message
    /// was added.
    pub fn prompt(&self) -> String {
        self.user_texts().pop().unwrap_or_default()
    }

    /// Returns the text of every tool result in the conversation, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let mut results = Vec::new();
        for item in self.messages() {
            match self.wire {
                Wire::Chat if item["role"] == "tool" => {
                    results.push(extract_text(&item["content"]))
                }
                Wire::Responses if is_tool_output(item) => {
                    results.push(extract_text(&item["output"]))
                }
                Wire::Messages => {
                    let blocks = as_array_or_empty(&item["content"])
                        .iter()
                        .filter(|block| block["type"] == "tool_result");
                    results.extend(blocks.map(|block| extract_text(&block["content"])));
                }
                Wire::Chat | Wire::Responses => {}
            }
        }
        results
    }

    /// Returns the names of the declared tools. A tool in a namespace is `NAMESPACE.NAME`, and a
    /// hosted tool without a name is represented by its type.
    pub fn tools(&self) -> Vec<String> {
        let mut names = Vec::new();
        for tool in as_array_or_empty(&self.body()["tools"]) {
            let name = get_tool_name(tool);
            match tool["tools"].as_array() {
                Some(members) => {
                    names.extend(
                        members
                            .iter()
                            .map(|member| format!("{name}.{}", get_tool_name(member))),
                    );
                }
                None => names.push(name.to_owned()),
            }
        }
        names
    }

    /// Returns the 1-based number of the requested turn in its conversation.
    pub fn turn(&self) -> usize {
        let previous_turn_count = self
            .messages()
            .chunk_by(|left, right| is_model_output(left) == is_model_output(right))
            .filter(|items| is_model_output(&items[0]) && items[0]["type"] != "additional_tools")
            .count();
        previous_turn_count + 1
    }
}

fn contains_text(value: &Value, text: &str) -> bool {
    match value {
        Value::String(content) => content.contains(text),
        Value::Array(items) => items.iter().any(|item| contains_text(item, text)),
        Value::Object(fields) => fields.values().any(|field| contains_text(field, text)),
        _ => false,
    }
}

fn get_tool_name(tool: &Value) -> &str {
    [&tool["function"]["name"], &tool["name"], &tool["type"]]
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or_default()
}

fn is_tool_output(item: &Value) -> bool {
    as_str_or_empty(&item["type"]).ends_with("_output")
}

/// True for an assistant message, and for a Responses item that has no role and is not a tool
/// output.
fn is_model_output(item: &Value) -> bool {
    item["role"] == "assistant" || (item["role"].is_null() && !is_tool_output(item))
}

/// Returns the text of `content`, which is a string or an array of content parts.
fn extract_text(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }
    let texts: Vec<_> = as_array_or_empty(content)
        .iter()
        .filter_map(|part| part["text"].as_str())
        .collect();
    texts.join("\n")
}
