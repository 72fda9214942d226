//! Predicates, parsers and builders for the items of the Responses API.

use serde_json::{Value, json};

use crate::codec::{FunctionCall, Turn, as_str_or_empty};

/// The namespace of tools that declare none.
const DEFAULT_NAMESPACE: &str = "functions";

/// True if `item` is the result of a tool call.
pub(super) fn is_result_item(item: &Value) -> bool {
    as_str_or_empty(&item["type"]).ends_with("_output")
}

/// True if `item` is a tool call that the client executes.
pub(super) fn is_call_item(item: &Value) -> bool {
    match as_str_or_empty(&item["type"]) {
        "function_call" | "custom_tool_call" | "local_shell_call" => true,
        _ => item["execution"] == "client" && !is_result_item(item),
    }
}

/// Converts `item` to a plain function call. Returns `None` if `item` is not a client-side call.
pub(super) fn parse_call_item(item: &Value) -> Option<FunctionCall> {
    if !is_call_item(item) {
        return None;
    }

    let name = item["name"].as_str().unwrap_or("tool_search");
    let arguments = match item["arguments"].as_str() {
        Some(arguments) => arguments.to_owned(),
        None => json!({"input": item["input"]}).to_string(),
    };
    Some(FunctionCall {
        id: as_str_or_empty(&item["call_id"]).to_owned(),
        name: flatten_tool_name(as_str_or_empty(&item["namespace"]), name),
        arguments,
    })
}

/// Returns `NAMESPACE__NAME`, or `name` alone for the default namespace.
pub(super) fn flatten_tool_name(namespace: &str, name: &str) -> String {
    if namespace.is_empty() || namespace == DEFAULT_NAMESPACE {
        name.to_owned()
    } else {
        format!("{namespace}__{name}")
    }
}

/// Builds an assistant message item with `text`.
pub(super) fn build_message_item(text: &str) -> Value {
    json!({
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    })
}

/// True if the text of `turn` is not blank.
pub(super) fn has_text(turn: &Turn) -> bool {
    !turn.text.trim().is_empty()
}
