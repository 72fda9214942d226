//! The `read_result` tool, which pages through a truncated upstream result or tool output.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::attempt::Child;
use super::tool::{Tool, ToolCall, ToolSpec};
use crate::domain::Access;
use crate::rules::attempt::journal::{RESULT_PAGE_BYTES, parse_handle};
use crate::text::{take_prefix, truncate_to_line};

const DESCRIPTION: &str = "Reads a truncated result from a byte offset.";

#[derive(Default)]
pub(super) struct ReadResultTool {
    /// The handle and the text of the last result, so that paging loads it once.
    last_result: Mutex<Option<(String, Arc<str>)>>,
}

#[derive(Deserialize)]
struct Arguments {
    handle: String,
    #[serde(default)]
    offset: usize,
}

#[async_trait]
impl Tool for ReadResultTool {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "handle": { "type": "string" },
                "offset": { "type": "integer" },
            },
            "required": ["handle"],
        });
        ToolSpec::new("read_result", DESCRIPTION, parameters, Access::Read)
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let Arguments { handle, offset } = call.parse()?;
        let text = self.get_result_text(&call.child, &handle).await?;

        let start = text.floor_char_boundary(offset);
        let page = take_prefix(&text[start..], RESULT_PAGE_BYTES);
        let end = start + page.len();

        let total_bytes = text.len();
        if end < total_bytes {
            Ok(format!(
                "{page}\n[Truncated at {end} of {total_bytes} bytes. Continue at offset {end}.]"
            ))
        } else {
            Ok(page.to_owned())
        }
    }
}

impl ReadResultTool {
    async fn get_result_text(&self, child: &Child, handle: &str) -> Result<Arc<str>, String> {
        if let Some((cached_handle, text)) = &*self.last_result.lock()
            && cached_handle == handle
        {
            return Ok(text.clone());
        }

        let text = load_result_text(child, handle).await?.ok_or_else(|| {
            let handle = truncate_to_line(handle, 80);
            format!(
                "No result has the handle {handle:?}. Use the handle from the truncation notice."
            )
        })?;
        *self.last_result.lock() = Some((handle.to_owned(), text.clone()));
        Ok(text)
    }
}

/// Returns the full text of the upstream result or the tool result that `handle` identifies.
async fn load_result_text(child: &Child, handle: &str) -> Result<Option<Arc<str>>, String> {
    if let Some(upstream) = child.0.ready_run.handoff.find_result(handle) {
        return Ok(Some(upstream.format_text().into()));
    }
    let Some(key) = parse_handle(handle) else {
        return Ok(None);
    };

    match child.host().load_tool_result(key).await {
        Ok(result) => Ok(result.map(|result| result.text)),
        Err(error) => Err(error.message),
    }
}
