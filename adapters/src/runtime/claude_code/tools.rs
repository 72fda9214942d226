//! The tools of a Claude Code child: the program's own, and those that depute bridges as MCP
//! servers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use depute_actors::{Access, Action, Child, Permissions, Policy, Tool};
use indexmap::IndexMap;
use serde_json::Value;

use crate::codec::as_str_or_empty;
use crate::config::Program;
use crate::provider::Provider;
use crate::runtime::external::{
    AttemptContext, CallRules, FileOverwrite, PlannedCall, has_web_search,
};
use crate::tools::{self, SHELL_TOOL_NAME, ToolFactory};

/// The MCP server name for bridged tools that do not come from an MCP server.
const DEFAULT_MCP_SERVER: &str = "depute";

/// A tool that Claude Code executes itself.
#[derive(Clone, Copy)]
pub(super) struct ProgramTool {
    /// The tool's name in Claude Code.
    pub name: &'static str,
    /// The tool's name in tool lists and `--allow`.
    policy_name: &'static str,
    access: Access,
}

/// The tools that one child gets.
pub(crate) struct ClaudeTools {
    pub(super) program_tools: Vec<ProgramTool>,
    /// By MCP server name, then by tool name.
    pub(super) bridged_tools: BTreeMap<String, IndexMap<String, Arc<dyn Tool>>>,
    /// True if the whole process runs in the sandbox, which is how its commands are confined.
    pub(super) is_sandboxed: bool,
}

// The defaults apply: Claude Code requests approval for every call, and its output is stable.
impl CallRules for ClaudeTools {}

impl ClaudeTools {
    /// Selects the tools that the policy of `child` offers. `provider` is `None` on an account
    /// route.
    pub(super) async fn new(
        child: &Child,
        tool_factory: &ToolFactory,
        provider: Option<&Provider>,
    ) -> Self {
        let program_tools = select_program_tools(child.policy(), provider);
        let is_sandboxed = program_tools
            .iter()
            .any(|tool| tool.access == Access::Shell { sandboxed: true });

        let mut built_in_tools = tool_factory.create_tools(child).await;
        built_in_tools.retain(|tool| {
            let name = tool.spec().name;
            name != SHELL_TOOL_NAME && program_tools.iter().all(|tool| tool.policy_name != name)
        });

        let mut bridged_tools = BTreeMap::<_, IndexMap<_, _>>::new();
        for tool in built_in_tools.into_iter().chain(child.tools()) {
            let full_name = tool.spec().name;
            let (server, name) =
                tools::split_mcp_name(&full_name).unwrap_or((DEFAULT_MCP_SERVER, &full_name));
            let server_tools = bridged_tools.entry(server.to_owned()).or_default();
            server_tools.insert(name.to_owned(), tool);
        }

        Self {
            program_tools,
            bridged_tools,
            is_sandboxed,
        }
    }
}

/// Returns `policy`, with the shell disallowed if the route cannot offer a shell.
pub(super) fn remove_unavailable_shell(policy: &Policy, uses_gateway: bool) -> Cow<'_, Policy> {
    let mut policy = Cow::Borrowed(policy);
    if !policy.offers_tool(SHELL_TOOL_NAME, get_shell_access(&policy, uses_gateway)) {
        policy
            .to_mut()
            .disallowed_tools
            .push(SHELL_TOOL_NAME.to_owned());
    }
    policy
}

fn get_shell_access(policy: &Policy, uses_gateway: bool) -> Access {
    if uses_gateway {
        tools::get_shell_access(policy)
    } else {
        // On an account route the program must read its credentials, which the sandbox would hide.
        Access::Shell { sandboxed: false }
    }
}

/// Selects Claude Code's own tools. `WebFetch` is never selected, because that tool does not block
/// private addresses; depute's `web_fetch` is bridged instead.
fn select_program_tools(policy: &Policy, provider: Option<&Provider>) -> Vec<ProgramTool> {
    let mut tools = Vec::new();
    let mut add_tool_if_offered = |name, policy_name, access| {
        if policy.offers_tool(policy_name, access) {
            tools.push(ProgramTool {
                name,
                policy_name,
                access,
            });
        }
    };

    add_tool_if_offered(
        "Bash",
        SHELL_TOOL_NAME,
        get_shell_access(policy, provider.is_some()),
    );
    add_tool_if_offered("Read", "read_file", Access::Read);
    add_tool_if_offered("Write", "write_file", Access::Write);
    add_tool_if_offered("Edit", "edit_file", Access::Write);
    add_tool_if_offered("Glob", "glob", Access::Read);
    // `Grep` reads secret files, so depute's `grep` is bridged instead under the other profiles.
    if policy.permissions == Permissions::Full {
        add_tool_if_offered("Grep", "grep", Access::Read);
    }
    if has_web_search(Program::CLAUDE_CODE, provider, policy) {
        add_tool_if_offered("WebSearch", "web_search", Access::Read);
    }
    tools
}

/// Plans a call of Claude Code's tool `tool_name` with `input`, or returns the reason why the call
/// is invalid.
///
/// Claude Code saves long tool outputs in `conversation_directory`, so reads there are not
/// sensitive.
pub(super) fn plan_call(
    attempt: &AttemptContext<'_, ClaudeTools>,
    conversation_directory: &Path,
    tool_name: &str,
    input: &Value,
) -> Result<PlannedCall, String> {
    let action = plan_action(attempt, conversation_directory, tool_name, input)?;

    let mut overwrites = Vec::new();
    if tool_name == "Write" {
        overwrites.push(FileOverwrite {
            path: as_str_or_empty(&input["file_path"]).to_owned(),
            content: as_str_or_empty(&input["content"]).to_owned(),
        });
    }
    Ok(PlannedCall { action, overwrites })
}

fn plan_action(
    attempt: &AttemptContext<'_, ClaudeTools>,
    conversation_directory: &Path,
    tool_name: &str,
    input: &Value,
) -> Result<Action, String> {
    let program_tools = &attempt.tools.program_tools;
    let Some(tool) = program_tools.iter().find(|tool| tool.name == tool_name) else {
        return Err(format!("There is no tool `{tool_name:.100}`."));
    };

    let tool_factory = &attempt.runtime.tool_factory;
    let workspace = attempt.child.workspace();
    let plan_path_action =
        |path: &str| tool_factory.build_path_action(workspace, tool.policy_name, tool.access, path);

    match tool_name {
        "Bash" => {
            tools::build_shell_action(as_str_or_empty(&input["command"]).to_owned(), tool.access)
        }
        "WebSearch" => Ok(Action::new(
            tool.policy_name,
            tool.access,
            as_str_or_empty(&input["query"]),
        )),
        "Glob" => plan_path_action(&build_search_path(
            input,
            as_str_or_empty(&input["pattern"]),
        )),
        "Grep" => plan_path_action(&build_search_path(input, "")),
        "Read" => {
            let mut action = plan_path_action(as_str_or_empty(&input["file_path"]))?;
            if Path::new(&action.summary).starts_with(conversation_directory) {
                action.sensitive = None;
            }
            Ok(action)
        }
        _ => {
            let path = as_str_or_empty(&input["file_path"]);
            let mut action = plan_path_action(path)?;
            if attempt.tools.is_sandboxed && action.summary.starts_with('/') {
                return Err(format!(
                    "Denied: {path} is outside the workspace, where the sandbox allows no write."
                ));
            }

            if tool_name == "Edit" {
                let old_text = as_str_or_empty(&input["old_string"]);
                let new_text = as_str_or_empty(&input["new_string"]);
                action.detail = tools::format_unified_diff(&action.summary, old_text, new_text);
            }
            Ok(action)
        }
    }
}

/// Joins the `path` in a search tool's `input` with `pattern`.
fn build_search_path(input: &Value, pattern: &str) -> String {
    let root = match as_str_or_empty(&input["path"]).trim() {
        "" => ".".to_owned(),
        // Claude Code expands `~`, so such a path must count as outside the workspace.
        path if path.starts_with('~') => format!("/{path}"),
        path => path.to_owned(),
    };
    Path::new(&root)
        .join(pattern)
        .to_string_lossy()
        .into_owned()
}
