//! Creation of each child's tools.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use depute_actors::{Access, Action, Capability, Child, Commands, Policy, Tool, ToolSpec};
use parking_lot::Mutex;

use super::context::ToolContext;
use super::files::path::ResolvedPath;
use super::files::read::{READ_FILE_TOOL_NAME, ReadTool};
use super::files::state::FileToolState;
use super::files::write::{EDIT_FILE_TOOL_NAME, WRITE_FILE_TOOL_NAME, WriteMode, WriteTool};
use super::redaction::wrap_with_redaction;
use super::search::{GLOB_TOOL_NAME, GREP_TOOL_NAME, GlobTool, GrepTool};
use super::shell::{SHELL_TOOL_NAME, ShellTool, get_shell_access};
use super::web::{FETCH_TOOL_NAME, FetchTool};
use super::{files, mcp};
use crate::command;
use crate::config::Config;
use crate::sandbox::Sandbox;
use crate::secrets::PathPolicy;

/// Creates each child's tools from one client's configuration. Clones share all state.
#[derive(Clone)]
pub struct ToolFactory {
    context: Arc<ToolContext>,
}

impl ToolFactory {
    /// Creates a factory without spawning a process or reading a file.
    pub fn new(config: &Config, state_directory: impl Into<PathBuf>) -> Self {
        Self {
            context: Arc::new(ToolContext::new(config, state_directory.into())),
        }
    }

    /// Returns the capabilities of the built-in tools that `policy` offers. MCP tools add none,
    /// because their effects are unknown.
    pub fn list_capabilities(&self, policy: &Policy) -> Vec<Capability> {
        // Evaluated lazily, because the first call of `get_shell_access` probes the sandbox.
        let offers_shell = || policy.offers_tool(SHELL_TOOL_NAME, get_shell_access(policy));
        let can_read = policy.offers_tool(READ_FILE_TOOL_NAME, Access::Read)
            || policy.offers_tool(GREP_TOOL_NAME, Access::Read)
            || offers_shell();
        let can_write = policy.offers_tool(WRITE_FILE_TOOL_NAME, Access::Write)
            || policy.offers_tool(EDIT_FILE_TOOL_NAME, Access::Write)
            || (policy.may_write() && offers_shell());

        let mut capabilities = Vec::new();
        if can_read {
            capabilities.push(Capability::ReadWorkspace);
        }
        if can_write {
            capabilities.push(Capability::WriteWorkspace);
        }
        capabilities
    }

    /// Creates every tool that the policy of `child` offers.
    pub async fn create_tools(&self, child: &Child) -> Vec<Arc<dyn Tool>> {
        let tools = self.create_tools_with_specs(child).await;
        tools.into_iter().map(|(tool, _)| tool).collect()
    }

    /// Like [`Self::create_tools`], with the spec of each tool.
    pub(crate) async fn create_tools_with_specs(
        &self,
        child: &Child,
    ) -> Vec<(Arc<dyn Tool>, Arc<ToolSpec>)> {
        let mut tools = Vec::new();
        for (name, tool) in self.create_built_in_tools(child) {
            let spec = get_built_in_spec(name, &*tool);
            tools.push((tool, spec));
        }

        if !self.context.mcp_servers.is_empty() {
            // Boxing keeps this large future out of every child's own future.
            let mcp_tools = Box::pin(mcp::create_mcp_tools(&self.context, child)).await;
            tools.extend(mcp_tools.into_iter().map(attach_spec));
        }
        tools
    }

    /// Creates the runner of tasks' own commands, which is confined like the `shell` tool.
    pub(crate) fn create_task_commands(&self) -> Arc<dyn Commands> {
        let context = &self.context;
        Arc::new(command::LocalCommands::new(
            context.launcher.clone(),
            context.path_policy.clone(),
            context.redactor.clone(),
        ))
    }

    /// Creates the built-in tools that the policy of `child` offers, each with its name.
    fn create_built_in_tools(&self, child: &Child) -> Vec<(&'static str, Arc<dyn Tool>)> {
        let context = &self.context;
        let policy = child.policy();
        let state = Arc::new(FileToolState::new(context.clone(), child));

        let mut tools = Vec::new();
        if policy.offers_tool(READ_FILE_TOOL_NAME, Access::Read) {
            tools.push((
                READ_FILE_TOOL_NAME,
                self.wrap_tool(ReadTool::new(state.clone())),
            ));
        }
        if policy.offers_tool(WRITE_FILE_TOOL_NAME, Access::Write) {
            tools.push((
                WRITE_FILE_TOOL_NAME,
                self.wrap_tool(WriteTool::new(WriteMode::Overwrite, state.clone())),
            ));
        }
        if policy.offers_tool(EDIT_FILE_TOOL_NAME, Access::Write) {
            tools.push((
                EDIT_FILE_TOOL_NAME,
                self.wrap_tool(WriteTool::new(WriteMode::Edit, state.clone())),
            ));
        }
        if policy.offers_tool(GLOB_TOOL_NAME, Access::Read) {
            tools.push((GLOB_TOOL_NAME, self.wrap_tool(GlobTool::new(state.clone()))));
        }
        if policy.offers_tool(GREP_TOOL_NAME, Access::Read) {
            tools.push((GREP_TOOL_NAME, self.wrap_tool(GrepTool::new(state))));
        }
        if policy.offers_tool(SHELL_TOOL_NAME, get_shell_access(policy)) {
            tools.push((
                SHELL_TOOL_NAME,
                self.wrap_tool(ShellTool::new(context, child)),
            ));
        }
        if policy.offers_tool(FETCH_TOOL_NAME, Access::Fetch) {
            tools.push((
                FETCH_TOOL_NAME,
                self.wrap_tool(FetchTool::new(context.clone())),
            ));
        }
        tools
    }

    fn wrap_tool(&self, tool: impl Tool) -> Arc<dyn Tool> {
        wrap_with_redaction(tool, &self.context.redactor)
    }
}

/// Returns `tool` with its spec.
pub(crate) fn attach_spec(tool: Arc<dyn Tool>) -> (Arc<dyn Tool>, Arc<ToolSpec>) {
    let spec = Arc::new(tool.spec());
    (tool, spec)
}

/// Returns the spec of the built-in tool `name`. All children share it, except that of `shell`, which
/// describes the child's sandbox.
fn get_built_in_spec(name: &'static str, tool: &dyn Tool) -> Arc<ToolSpec> {
    static SPECS: Mutex<BTreeMap<&str, Arc<ToolSpec>>> = Mutex::new(BTreeMap::new());

    let build_spec = || Arc::new(tool.spec());
    if name == SHELL_TOOL_NAME {
        return build_spec();
    }
    SPECS.lock().entry(name).or_insert_with(build_spec).clone()
}

/// The checks of the built-in tools, for tools that an external program executes itself.
impl ToolFactory {
    /// The policy that the built-in tools apply to paths.
    pub(crate) fn path_policy(&self) -> &PathPolicy {
        &self.context.path_policy
    }

    /// Returns the action for an access to `path`. The action's summary is the resolved path:
    /// relative inside `workspace`, and absolute otherwise.
    pub(crate) fn build_path_action(
        &self,
        workspace: &Path,
        tool_name: &str,
        access: Access,
        path: &str,
    ) -> Result<Action, String> {
        let resolved_path = ResolvedPath::new(self.path_policy(), workspace, path, access)?;
        Ok(resolved_path.build_action(tool_name, access))
    }

    /// Returns the diff of overwriting `path` with `content`, or the reason for a rejection.
    pub(crate) fn preview_overwrite(
        &self,
        workspace: &Path,
        path: &str,
        content: &str,
    ) -> Result<String, String> {
        let resolved_path = ResolvedPath::new(self.path_policy(), workspace, path, Access::Write)?;
        files::change::format_overwrite_diff(&self.context.redactor, &resolved_path, content)
    }

    /// Creates the sandbox for the commands of `child`, which may additionally write to
    /// `temp_directories` and read `readable_paths`.
    pub(crate) fn create_sandbox(
        &self,
        child: &Child,
        temp_directories: Vec<PathBuf>,
        readable_paths: Vec<PathBuf>,
    ) -> io::Result<Sandbox> {
        command::create_sandbox(
            self.path_policy(),
            child.workspace(),
            child.policy().may_write(),
            temp_directories,
            readable_paths,
        )
    }

    /// Returns `text` with every provider key replaced by a placeholder.
    pub(crate) fn redact_keys(&self, text: String) -> String {
        self.context.redactor.redact_keys(text)
    }
}
