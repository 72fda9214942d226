//! Builds a child's system prompt.

use std::path::Path;
use std::sync::Arc;

use depute_actors::{Access, Child, Code, Finding, ToolSpec};

use crate::document::read_text_file;

const AGENTS_FILE: &str = "AGENTS.md";
const MAX_AGENTS_FILE_BYTES: u64 = 1 << 20;

/// Builds the system prompt of a child that has `tools`. The text that all children of a session
/// share comes first, so that providers can cache that prefix.
pub(crate) fn build_system_prompt(child: &Child, tools: &[Arc<ToolSpec>]) -> String {
    let mut prompt = String::new();

    if tools.iter().any(|tool| uses_workspace(tool)) {
        let directory = child.workspace().display();
        let os = std::env::consts::OS;
        prompt = format!("Your workspace is {directory}, on {os}. Relative paths start there.\n\n");
    }

    match read_agents_file(child.workspace()) {
        Ok(content) if content.trim().is_empty() => {}
        Ok(content) => {
            let content = content.trim();
            prompt += &format!("The workspace's {AGENTS_FILE} says:\n\n{content}\n\n");
        }
        Err(reason) => {
            let message = format!("{AGENTS_FILE} was skipped. {reason}");
            child.found(Finding::new_warning("AGENTS_MD_SKIPPED", message));
        }
    }

    prompt + &child.system()
}

fn uses_workspace(tool: &ToolSpec) -> bool {
    tool.access.may_modify_workspace()
        || (tool.access == Access::Read && tool.name != "read_result")
}

/// Reads `AGENTS.md` in `workspace`. Returns an empty string if the file does not exist.
fn read_agents_file(workspace: &Path) -> Result<String, String> {
    let path = workspace.join(AGENTS_FILE);
    if !path.is_file() {
        return Ok(String::new());
    }

    // The content is sent to the provider without approval, so a symlink must not resolve to a file
    // that the child would need approval to read.
    let canonical_path = path
        .canonicalize()
        .map_err(|error| format!("{} cannot be read: {error}.", path.display()))?;
    let is_markdown = canonical_path
        .extension()
        .is_some_and(|extension| extension == "md");
    if !canonical_path.starts_with(workspace) || !is_markdown {
        return Err(format!(
            "{} is a symlink, and must resolve to a Markdown file in the workspace.",
            path.display()
        ));
    }

    read_text_file(&canonical_path, MAX_AGENTS_FILE_BYTES, Code::InvalidConfig)
        .map_err(|error| error.message)
}
