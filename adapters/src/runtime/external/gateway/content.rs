//! Lenient accessors for message content: a missing or mistyped value is read as empty.

use depute_actors::ToolResult;
use serde_json::{Map, Value};

use crate::codec::{as_array_or_empty, as_str_or_empty};

const NON_TEXT_PLACEHOLDER: &str = "[Non-text content was omitted]";

/// Returns the field `name` of `object`, or null if the field is missing.
pub(super) fn get_field<'a>(object: &'a Map<String, Value>, name: &str) -> &'a Value {
    object.get(name).unwrap_or(&Value::Null)
}

/// Returns the text of `content`, which is a string or an array of parts.
pub(super) fn extract_text(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }

    let parts: Vec<_> = as_array_or_empty(content)
        .iter()
        .map(|part| part["text"].as_str().unwrap_or(NON_TEXT_PLACEHOLDER))
        .collect();
    parts.join("\n\n")
}

/// Returns the call id and the result of each `tool_result` block in a Messages API `message`.
pub(crate) fn parse_tool_results(message: &Value) -> impl Iterator<Item = (String, ToolResult)> {
    as_array_or_empty(&message["content"])
        .iter()
        .filter(|block| block["type"] == "tool_result")
        .map(|block| {
            let result = ToolResult {
                text: extract_text(&block["content"]).into(),
                is_error: block["is_error"] == true,
            };
            (as_str_or_empty(&block["tool_use_id"]).to_owned(), result)
        })
}
