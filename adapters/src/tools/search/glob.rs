//! The `glob` tool.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use depute_actors::{Access, Action, Tool, ToolCall, ToolSpec};
use ignore::DirEntry;
use serde_json::json;

use super::arguments::{SearchArguments, plan_search};
use super::walk::FileWalker;
use crate::tools::files::state::FileToolState;
use crate::tools::support::build_object_schema;

pub(in crate::tools) const GLOB_TOOL_NAME: &str = "glob";

pub(in crate::tools) struct GlobTool {
    state: Arc<FileToolState>,
}

impl GlobTool {
    pub fn new(state: Arc<FileToolState>) -> Self {
        Self { state }
    }
}

#[async_trait]
impl Tool for GlobTool {
    fn spec(&self) -> ToolSpec {
        let description = "Lists files, except those that git ignores.";
        let properties = json!({
            "pattern": {
                "type": "string",
                "description": "Such as src/**/*.rs. With no slash, matches names at any depth",
            },
            "path": {"type": "string", "description": "Directory to search"},
        });
        let parameters = build_object_schema(properties, &["pattern"]);
        ToolSpec::new(GLOB_TOOL_NAME, description, parameters, Access::Read)
    }

    async fn plan(&self, call: &ToolCall) -> Result<Action, String> {
        plan_search(&self.state, call, GLOB_TOOL_NAME)
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let arguments: SearchArguments = call.parse()?;
        let walker = FileWalker::new(
            &self.state,
            call,
            arguments.get_path(),
            Some(&arguments.pattern),
        )?;
        walker.collect_results(|| format_path).await
    }
}

fn format_path(_entry: &DirEntry, display_path: &Path) -> Vec<String> {
    vec![display_path.display().to_string()]
}
