//! The `write_file` and `edit_file` tools.

use std::sync::Arc;

use async_trait::async_trait;
use depute_actors::{Access, Action, Artifact, ArtifactKind, Finding, Tool, ToolCall, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::change::{ChangeRequest, prepare_change};
use super::state::FileToolState;
use super::storage::write_file_atomically;
use super::text::format_unified_diff;
use crate::tools::support::{build_object_schema, run_blocking};

pub(in crate::tools) const WRITE_FILE_TOOL_NAME: &str = "write_file";
pub(in crate::tools) const EDIT_FILE_TOOL_NAME: &str = "edit_file";

/// Selects one of the two tools, which differ only in how the new text is specified.
#[derive(Clone, Copy)]
pub(in crate::tools) enum WriteMode {
    /// `write_file`.
    Overwrite,
    /// `edit_file`.
    Edit,
}

pub(in crate::tools) struct WriteTool {
    mode: WriteMode,
    state: Arc<FileToolState>,
}

#[derive(Deserialize)]
struct WriteArguments {
    path: String,
    content: String,
}

#[derive(Deserialize)]
struct EditArguments {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl WriteTool {
    pub fn new(mode: WriteMode, state: Arc<FileToolState>) -> Self {
        Self { mode, state }
    }

    fn get_name(&self) -> &'static str {
        match self.mode {
            WriteMode::Overwrite => WRITE_FILE_TOOL_NAME,
            WriteMode::Edit => EDIT_FILE_TOOL_NAME,
        }
    }

    /// Returns the `path` argument of `call`, and the requested change.
    fn parse_arguments(&self, call: &ToolCall) -> Result<(String, ChangeRequest), String> {
        match self.mode {
            WriteMode::Overwrite => {
                let WriteArguments { path, content } = call.parse()?;
                Ok((path, ChangeRequest::Overwrite { content }))
            }
            WriteMode::Edit => {
                let arguments: EditArguments = call.parse()?;
                let request = ChangeRequest::Edit {
                    old_string: arguments.old_string,
                    new_string: arguments.new_string,
                    replace_all: arguments.replace_all.unwrap_or(false),
                };
                Ok((arguments.path, request))
            }
        }
    }
}

#[async_trait]
impl Tool for WriteTool {
    fn spec(&self) -> ToolSpec {
        match self.mode {
            WriteMode::Overwrite => build_write_spec(),
            WriteMode::Edit => build_edit_spec(),
        }
    }

    async fn plan(&self, call: &ToolCall) -> Result<Action, String> {
        let (path, request) = self.parse_arguments(call)?;
        let resolved_path = self
            .state
            .resolve_path_for_plan(call, Access::Write, &path)?;
        let action = resolved_path.build_action(self.get_name(), Access::Write);

        let state = self.state.clone();
        run_blocking(move || {
            let display_path = &resolved_path.display_path;
            let detail = match prepare_change(&state, &resolved_path, &request) {
                Ok(change) => format_unified_diff(display_path, &change.old_text, &change.new_text),
                // The error would reveal the contents of a file that still needs approval.
                Err(_) if action.sensitive.is_some() => request.format_diff(display_path),
                Err(message) => return Err(message),
            };
            Ok(Action { detail, ..action })
        })
        .await
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let (path, request) = self.parse_arguments(call)?;
        let resolved_path = self
            .state
            .resolve_path_for_call(call, Access::Write, &path)?;
        let state = self.state.clone();
        let child = call.child.clone();

        // Cancellation cannot interrupt a blocking write, so the attempt must keep its write lock
        // until the closure below drops `completion_sender`.
        let (completion_sender, completion_receiver) = tokio::sync::oneshot::channel::<()>();
        child.defer(async move {
            let _ = completion_receiver.await;
        });

        run_blocking(move || {
            let _completion_sender = completion_sender;

            let change = prepare_change(&state, &resolved_path, &request)?;
            let new_text = change.new_text;
            let state_directory = state.context.path_policy.state_directory();
            write_file_atomically(
                state_directory,
                &resolved_path,
                &new_text,
                change.old_metadata.as_ref(),
                &state.context.environment,
            )
            .map_err(|error| format!("Cannot write {path}: {error}."))?;
            state
                .read_tracker
                .record_contents(&resolved_path.real_path, new_text.as_bytes());

            let display_path = resolved_path.display_path;
            let output = format!("Wrote {display_path} ({} bytes).", new_text.len());
            child.found(Finding::Artifact(Artifact {
                kind: ArtifactKind::File,
                path: display_path,
                persisted: false,
            }));
            Ok(output)
        })
        .await
    }
}

fn build_write_spec() -> ToolSpec {
    let description = "Creates or replaces a text file, and its directories.";
    let properties = json!({
        "path": {"type": "string"},
        "content": {"type": "string"},
    });
    let parameters = build_object_schema(properties, &["path", "content"]);
    ToolSpec::new(WRITE_FILE_TOOL_NAME, description, parameters, Access::Write)
}

fn build_edit_spec() -> ToolSpec {
    let description =
        "Replaces exact text in a file. It must occur once, unless replace_all is set.";
    let properties = json!({
        "path": {"type": "string"},
        "old_string": {"type": "string"},
        "new_string": {"type": "string"},
        "replace_all": {"type": "boolean"},
    });
    let parameters = build_object_schema(properties, &["path", "old_string", "new_string"]);
    ToolSpec::new(EDIT_FILE_TOOL_NAME, description, parameters, Access::Write)
}
