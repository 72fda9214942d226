//! The arguments of `glob` and `grep`.

use depute_actors::{Access, Action, ToolCall};
use serde::Deserialize;

use crate::tools::files::state::FileToolState;

#[derive(Deserialize)]
pub(super) struct SearchArguments {
    pub pattern: String,
    path: Option<String>,
    /// Used only by `grep`.
    pub glob: Option<String>,
    /// Used only by `grep`.
    pub ignore_case: Option<bool>,
}

impl SearchArguments {
    /// Returns the path to search, which defaults to the workspace.
    pub fn get_path(&self) -> &str {
        match self.path.as_deref() {
            None | Some("") => ".",
            Some(path) => path,
        }
    }
}

/// Returns the action for `call`, whose summary names the pattern and the path.
pub(super) fn plan_search(
    state: &FileToolState,
    call: &ToolCall,
    tool_name: &str,
) -> Result<Action, String> {
    let arguments: SearchArguments = call.parse()?;
    let resolved_path = state.resolve_path_for_plan(call, Access::Read, arguments.get_path())?;

    Ok(Action {
        summary: format!("{} in {}", arguments.pattern, resolved_path.display_path),
        ..resolved_path.build_action(tool_name, Access::Read)
    })
}
