//! The tools of a Codex child: the program's shell, and those that depute bridges as dynamic tools.

use std::sync::Arc;

use depute_actors::PermissionDecision;
use depute_actors::{Access, Action, Child, Policy, Tool};
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::codec::FunctionCall;
use crate::runtime::external::CallRules;
use crate::tools::{self, SHELL_TOOL_NAME, ToolFactory};

const SANDBOXED_SHELL: Access = Access::Shell { sandboxed: true };

/// How a child may use Codex's commands and patches, its only tools for files and the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ShellMode {
    Disabled,
    /// Each command and patch requires approval.
    ApprovalRequired,
    /// Commands and patches run in the profile's sandbox. Only escalation requires approval.
    Preapproved,
}

impl ShellMode {
    pub fn from_policy(policy: &Policy) -> Self {
        if !policy.offers_tool(SHELL_TOOL_NAME, SANDBOXED_SHELL) {
            return Self::Disabled;
        }
        match policy.check_permission(&build_command_action("")) {
            PermissionDecision::Allow => Self::Preapproved,
            _ => Self::ApprovalRequired,
        }
    }

    /// True if a built-in tool with `access` is bridged in this mode. Built-in tools cover what the
    /// shell cannot do without approval: under `ApprovalRequired`, that includes `cat`.
    fn needs_built_in_tool(self, access: Access) -> bool {
        match access {
            Access::Shell { .. } => false,
            Access::External { .. } => true,
            Access::Write => self == Self::Disabled,
            _ => self != Self::Preapproved,
        }
    }
}

/// The tools that one child gets.
pub(crate) struct CodexTools {
    pub(super) shell_mode: ShellMode,
    /// By namespace, which may be empty, and tool name.
    bridged_tools: IndexMap<(String, String), Arc<dyn Tool>>,
}

impl CodexTools {
    /// Selects the tools that the policy of `child` offers.
    pub(super) async fn new(child: &Child, tool_factory: &ToolFactory) -> Self {
        let shell_mode = ShellMode::from_policy(child.policy());
        let mut built_in_tools = tool_factory.create_tools(child).await;
        built_in_tools.retain(|tool| shell_mode.needs_built_in_tool(tool.spec().access));

        let mut bridged_tools = IndexMap::new();
        for tool in built_in_tools.into_iter().chain(child.tools()) {
            let full_name = tool.spec().name;
            let key = match tools::split_mcp_name(&full_name) {
                // Codex reserves the prefix `mcp__` for the servers that it starts itself.
                Some((server, name)) => (format!("mcp_{server}"), name.to_owned()),
                None => (String::new(), full_name),
            };
            bridged_tools.insert(key, tool);
        }

        Self {
            shell_mode,
            bridged_tools,
        }
    }

    pub(super) fn has_shell(&self) -> bool {
        self.shell_mode != ShellMode::Disabled
    }

    pub(super) fn find_bridged_tool(&self, namespace: &str, name: &str) -> Option<Arc<dyn Tool>> {
        let key = (namespace.to_owned(), name.to_owned());
        self.bridged_tools.get(&key).cloned()
    }

    /// Builds the `dynamicTools` parameter of `thread/start`.
    pub(super) fn build_declarations(&self) -> Vec<Value> {
        let mut namespaces = IndexMap::<&str, Vec<Value>>::new();
        for ((namespace, name), tool) in &self.bridged_tools {
            let spec = tool.spec();
            namespaces.entry(namespace).or_default().push(json!({
                "type": "function",
                "name": name,
                "description": spec.description,
                "inputSchema": spec.parameters,
            }));
        }

        let mut declarations = namespaces.shift_remove("").unwrap_or_default();
        for (namespace, functions) in namespaces {
            declarations.push(json!({
                "type": "namespace",
                "name": namespace,
                "description": "The tools of an MCP server.",
                "tools": functions,
            }));
        }
        declarations
    }
}

impl CallRules for CodexTools {
    fn get_preapproved_action(&self, call: &FunctionCall) -> Option<Action> {
        let arguments = call.parse_arguments().unwrap_or_default();
        let is_escalated = arguments["sandbox_permissions"] == "require_escalated";
        let command = ["cmd", "input", "chars"]
            .into_iter()
            .find_map(|field| arguments[field].as_str())
            .unwrap_or_default();

        match (call.name.as_str(), self.shell_mode) {
            ("exec_command", ShellMode::Preapproved) if is_escalated => None,
            ("exec_command" | "exec", ShellMode::Preapproved) => {
                Some(build_command_action(command))
            }
            ("write_stdin" | "wait", _) if self.has_shell() => Some(build_command_action(command)),
            ("apply_patch", ShellMode::Preapproved) => Some(build_patch_action()),
            _ => None,
        }
    }

    /// Removes the header, with a random id and a duration, that Codex adds to a command's output.
    /// The header is kept while the command is still running, so that repeated polls do not trigger
    /// loop detection.
    fn normalize_output<'a>(&self, output: &'a str) -> &'a str {
        if let Some(remainder) = output.strip_prefix("Chunk ID: ")
            && let Some((header, body)) = remainder.split_once("\nOutput:\n")
            && header.contains("Process exited")
        {
            return body;
        }
        output
    }
}

/// Builds the action of a `command` that runs in Codex's sandbox.
pub(super) fn build_command_action(command: &str) -> Action {
    Action::new(SHELL_TOOL_NAME, SANDBOXED_SHELL, command)
}

/// Builds the action of a patch that is applied without an approval request.
pub(super) fn build_patch_action() -> Action {
    Action::new("edit_file", Access::Write, "a patch")
}
