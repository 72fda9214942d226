//! A provider that validates the conversation history, and builders for calls and tasks.

use std::collections::HashSet;

use depute::Task;
use depute::adapters::scripted::{Call, Received, Reply, ScriptedProvider};
use depute_tests::fakes::start_provider;
use depute_tests::fixtures::build_task;
use serde_json::{Value, json};

/// Builds a call that writes the text of `path` to the file `path`.
pub fn build_write_call(path: &str) -> Call {
    Call::new("write_file", json!({"path": path, "content": path}))
}

pub fn build_read_call(path: &str) -> Call {
    Call::new("read_file", json!({"path": path}))
}

pub fn build_task_with_max_turns(max_turns: u32) -> Task {
    let mut task = build_task("go");
    task.limits.max_turns = Some(max_turns);
    task
}

/// Starts a provider that runs `script`, but rejects an invalid history as strict providers do.
pub fn start_strict_provider(
    script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
) -> ScriptedProvider {
    start_provider(move |request| {
        if is_valid_history(request.messages()) {
            script(request)
        } else {
            Reply::error(400, "The history is not valid")
        }
    })
}

/// Returns true if every call has a unique id, valid JSON arguments and exactly one result.
fn is_valid_history(messages: &[Value]) -> bool {
    let mut call_ids = Vec::new();
    let mut result_ids = Vec::new();
    for item in flatten_messages(messages) {
        match item["type"].as_str() {
            Some("function" | "tool_use" | "server_tool_use") => call_ids.push(&item["id"]),
            Some("function_call") => call_ids.push(&item["call_id"]),
            _ => {
                let id_fields = ["tool_call_id", "tool_use_id", "call_id"];
                if let Some(result_id) = id_fields.iter().find_map(|field| item.get(field)) {
                    result_ids.push(result_id);
                }
            }
        }

        let arguments = item["arguments"]
            .as_str()
            .or(item["function"]["arguments"].as_str());
        if arguments.is_some_and(|text| serde_json::from_str::<Value>(text).is_err()) {
            return false;
        }
    }

    let unique_call_ids: HashSet<_> = call_ids.iter().collect();
    call_ids == result_ids && unique_call_ids.len() == call_ids.len()
}

/// Returns each message, followed by the elements of its `tool_calls` and `content` arrays.
fn flatten_messages(messages: &[Value]) -> Vec<&Value> {
    let mut items = Vec::new();
    for message in messages {
        items.push(message);
        for field in ["tool_calls", "content"] {
            if let Some(nested_items) = message[field].as_array() {
                items.extend(nested_items);
            }
        }
    }
    items
}
