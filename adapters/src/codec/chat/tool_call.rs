//! The Chat representation of a function call.

use serde_json::{Value, json};

use crate::codec::conversation::FunctionCall;

/// Encodes `call` as an entry of `tool_calls`. `extra_content` carries Gemini's thought signature.
pub(super) fn encode_tool_call(call: &FunctionCall, extra_content: Option<Value>) -> Value {
    let function = json!({"name": call.name, "arguments": call.get_sanitized_arguments()});
    let mut tool_call = json!({"id": call.id, "type": "function", "function": function});
    if let Some(extra_content) = extra_content {
        tool_call["extra_content"] = extra_content;
    }
    tool_call
}
