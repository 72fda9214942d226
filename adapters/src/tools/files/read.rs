//! The `read_file` tool.

use std::sync::Arc;

use async_trait::async_trait;
use depute_actors::text::take_prefix;
use depute_actors::{Access, Action, Finding, Source, Tool, ToolCall, ToolSpec, Trust};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::path::ResolvedPath;
use super::state::FileToolState;
use super::storage::{FileContents, read_file};
use super::text::TextFormat;
use crate::tools::support::{build_object_schema, run_blocking};

pub(in crate::tools) const READ_FILE_TOOL_NAME: &str = "read_file";

/// The maximum size of one call's lines. `offset` reaches the later ones.
const MAX_SELECTED_BYTES: usize = 1 << 20;

/// Limits the concurrent reads of files up to [`MAX_SELECTED_BYTES`]. Each occupies a thread, and the
/// allocator keeps memory for each thread.
static SMALL_READ_PERMITS: Semaphore = Semaphore::const_new(4);
/// A larger file is in memory whole, so one is read at a time.
static LARGE_READ_PERMITS: Semaphore = Semaphore::const_new(1);

pub(in crate::tools) struct ReadTool {
    state: Arc<FileToolState>,
}

#[derive(Deserialize)]
struct ReadArguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl ReadTool {
    pub fn new(state: Arc<FileToolState>) -> Self {
        Self { state }
    }
}

#[async_trait]
impl Tool for ReadTool {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "path": {"type": "string", "description": "Relative to the workspace"},
            "offset": {"type": "integer", "description": "First line, from 1"},
            "limit": {"type": "integer", "description": "Number of lines"},
        });
        let parameters = build_object_schema(properties, &["path"]);
        ToolSpec::new(
            READ_FILE_TOOL_NAME,
            "Reads a text file.",
            parameters,
            Access::Read,
        )
    }

    async fn plan(&self, call: &ToolCall) -> Result<Action, String> {
        let arguments: ReadArguments = call.parse()?;
        let resolved_path =
            self.state
                .resolve_path_for_plan(call, Access::Read, &arguments.path)?;
        Ok(resolved_path.build_action(READ_FILE_TOOL_NAME, Access::Read))
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let arguments: ReadArguments = call.parse()?;
        let resolved_path =
            self.state
                .resolve_path_for_call(call, Access::Read, &arguments.path)?;

        let trust = if resolved_path.root == call.child.workspace() {
            Trust::Workspace
        } else {
            Trust::External
        };
        let source = Source {
            uri: resolved_path.display_path.clone(),
            title: None,
            trust,
        };

        let state = self.state.clone();
        let permit = select_read_permits(&resolved_path).acquire().await;
        let text = run_blocking(move || read_text(&state, &resolved_path, &arguments)).await?;
        drop(permit);

        call.child.found(Finding::Source(source));
        Ok(text)
    }
}

fn select_read_permits(resolved_path: &ResolvedPath) -> &'static Semaphore {
    match resolved_path.real_path.metadata() {
        Ok(metadata) if metadata.len() > MAX_SELECTED_BYTES as u64 => &LARGE_READ_PERMITS,
        _ => &SMALL_READ_PERMITS,
    }
}

fn read_text(
    state: &FileToolState,
    resolved_path: &ResolvedPath,
    arguments: &ReadArguments,
) -> Result<String, String> {
    let path = &arguments.path;
    let contents =
        read_file(resolved_path).map_err(|error| format!("Cannot read {path}: {error}."))?;
    let Some(FileContents { bytes, .. }) = contents else {
        return Err(format!("{path} does not exist. Find files with `glob`."));
    };
    state
        .read_tracker
        .record_contents(&resolved_path.real_path, &bytes);

    if bytes.contains(&0) {
        return Err(format!(
            "{path} is binary or UTF-16 ({} bytes), and only UTF-8 text is supported.",
            bytes.len()
        ));
    }

    let raw_text = String::from_utf8_lossy(&bytes);
    let text = TextFormat::detect_format(&raw_text).normalize_text(&raw_text);
    select_lines(&text, arguments.offset, arguments.limit)
}

/// Returns up to `limit` lines of `text`, starting at the 1-based line `offset`. A partial
/// result starts with a header that gives the range.
fn select_lines(text: &str, offset: Option<usize>, limit: Option<usize>) -> Result<String, String> {
    let line_count = text.lines().count();
    if line_count == 0 {
        return Ok("[The file is empty.]".to_owned());
    }

    let start_index = offset.unwrap_or(1).saturating_sub(1);
    if start_index >= line_count {
        return Err(format!(
            "`offset` ({}) exceeds the line count: the file has {line_count} lines.",
            start_index + 1
        ));
    }

    let requested_count = limit
        .unwrap_or(line_count)
        .clamp(1, line_count - start_index);
    let mut selected_text = String::new();
    let mut selected_count = 0;
    for line in text
        .split_inclusive('\n')
        .skip(start_index)
        .take(requested_count)
    {
        if selected_text.len() + line.len() <= MAX_SELECTED_BYTES {
            selected_text.push_str(line);
            selected_count += 1;
        } else if selected_count == 0 {
            return Ok(format_line_prefix(line, start_index + 1, line_count));
        } else {
            break;
        }
    }
    if selected_count == line_count {
        return Ok(selected_text);
    }

    let first_line = start_index + 1;
    let last_line = start_index + selected_count;
    Ok(format!(
        "[Lines {first_line} to {last_line} of {line_count}]\n{selected_text}"
    ))
}

/// Formats the start of a `line` that is longer than [`MAX_SELECTED_BYTES`].
fn format_line_prefix(line: &str, line_number: usize, line_count: usize) -> String {
    let prefix = take_prefix(line, MAX_SELECTED_BYTES);
    format!(
        "[Line {line_number} of {line_count}: the first {} of {} bytes. Use `grep` or `shell` for \
         the rest.]\n{prefix}",
        prefix.len(),
        line.len()
    )
}
