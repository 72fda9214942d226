//! Helper functions that several tools use.

use serde_json::{Value, json};

/// Builds the JSON Schema of a tool's arguments.
pub(super) fn build_object_schema(properties: Value, required: &[&str]) -> Value {
    // `json!` would copy `properties`.
    Value::from_iter([
        ("type", json!("object")),
        ("properties", properties),
        ("required", json!(required)),
    ])
}

/// Runs `operation`, which does disk I/O or is CPU-bound, on the blocking thread pool.
pub(super) async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(operation)
        .await
        .map_err(|error| format!("The tool's blocking task failed: {error}."))?
}

/// Formats `error` with all its sources, because an HTTP client's top-level message rarely names
/// the root cause.
pub(super) fn format_error_chain(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<String> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}
