//! Tool arguments and environments that several MCP test modules use.

use depute::adapters::scripted::Reply;
use serde_json::{Value, json};

use crate::harness::TestEnvironment;

/// Returns the `spawn_subagents` arguments for one task with `prompt`.
pub fn build_single_task(prompt: &str) -> Value {
    json!({"tasks": [{"prompt": prompt}]})
}

/// Returns the elicitation response that approves a request.
pub fn build_approval_response() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

/// Creates an environment whose model writes `file_count` files (`0.txt`, ...), one per turn.
pub fn create_file_writer_environment(file_count: usize) -> TestEnvironment {
    TestEnvironment::new(move |request| {
        let file_index = request.tool_results().len();
        if file_index >= file_count {
            return Reply::text("Finished.");
        }

        let arguments = json!({"path": format!("{file_index}.txt"), "content": "the-content"});
        Reply::call("write_file", arguments)
    })
}
