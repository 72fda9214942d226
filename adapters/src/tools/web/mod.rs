//! The `web_fetch` tool, and its conversion of HTML to Markdown.

mod fetch;
mod markdown;
mod response;
mod table;

pub(super) use fetch::{FETCH_TOOL_NAME, FetchTool};
