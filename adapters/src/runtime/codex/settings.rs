//! Builds the parameters that configure a Codex thread and its turn.

use std::path::Path;

use depute_actors::Permissions;
use serde_json::{Map, Value, json};

use super::tools::{CodexTools, ShellMode};
use crate::command::build_temp_variables;
use crate::config::Program;
use crate::runtime::external::{AttemptContext, has_web_search};
use crate::runtime::native::build_system_prompt;
use crate::secrets::SandboxKind;

/// The environment variable that holds the attempt's id. The id distinguishes the attempt's
/// commands from those of the server's other threads.
pub(super) const ATTEMPT_VARIABLE: &str = "DEPUTE_ATTEMPT";

/// Codex's size limit for a tool result, in tokens. The limit is high, because depute has already
/// truncated the results of bridged tools.
const TOOL_OUTPUT_TOKEN_LIMIT: u32 = 16_000;

/// Codex's sandbox and approval settings for one child.
pub(super) struct SandboxSettings {
    /// The thread's `approvalPolicy`.
    approval_policy: &'static str,
    /// The thread's `sandbox`.
    mode: &'static str,
    /// The turn's `sandboxPolicy`.
    turn_policy: Value,
}

impl SandboxSettings {
    /// Selects the settings for `attempt`. Commands that may write can also use `temp_directory`.
    pub fn new(attempt: &AttemptContext<'_, CodexTools>, temp_directory: Option<&Path>) -> Self {
        match (attempt.child.policy().permissions, attempt.tools.shell_mode) {
            // Under `untrusted`, Codex reruns an approved command outside the sandbox if the
            // sandbox blocked the command. A child that must not write therefore gets `never`,
            // which allows no escalation.
            (Permissions::ReadOnly, _) | (_, ShellMode::Disabled) => Self {
                approval_policy: "never",
                mode: "read-only",
                turn_policy: json!({"type": "readOnly", "networkAccess": true}),
            },
            (Permissions::Full, _) => Self {
                approval_policy: "never",
                mode: "danger-full-access",
                turn_policy: json!({"type": "dangerFullAccess"}),
            },
            (_, ShellMode::ApprovalRequired) => {
                Self::with_workspace_write("untrusted", attempt, temp_directory)
            }
            (_, ShellMode::Preapproved) => {
                Self::with_workspace_write("on-request", attempt, temp_directory)
            }
        }
    }

    fn with_workspace_write(
        approval_policy: &'static str,
        attempt: &AttemptContext<'_, CodexTools>,
        temp_directory: Option<&Path>,
    ) -> Self {
        let workspace = attempt.child.workspace();
        let path_policy = attempt.runtime.tool_factory.path_policy();
        let sandbox_policy = path_policy.build_sandbox_policy(
            SandboxKind::Codex,
            workspace,
            attempt.child.policy().may_write(),
            Vec::from_iter(temp_directory.map(Path::to_owned)),
        );

        // `workspaceWrite` already includes the workspace.
        let writable_roots: Vec<_> = sandbox_policy
            .writable
            .iter()
            .filter(|path| *path != workspace)
            .map(|path| path.to_string_lossy())
            .collect();

        Self {
            approval_policy,
            mode: "workspace-write",
            turn_policy: json!({
                "type": "workspaceWrite",
                "networkAccess": true,
                "excludeSlashTmp": true,
                "excludeTmpdirEnvVar": true,
                "writableRoots": writable_roots,
            }),
        }
    }
}

/// Builds the parameters that `thread/start` and `thread/fork` share.
pub(super) fn build_thread_params(
    attempt: &AttemptContext<'_, CodexTools>,
    sandbox: &SandboxSettings,
    temp_directory: Option<&Path>,
) -> Value {
    let child = attempt.child;
    // Codex's default system prompt describes the shell, and is replaced if the child has no shell.
    let prompt_field = if attempt.tools.has_shell() {
        "developerInstructions"
    } else {
        "baseInstructions"
    };
    let model_provider = if attempt.uses_gateway() {
        Some("depute")
    } else {
        None
    };

    json!({
        "model": child.route().model,
        "cwd": child.workspace().to_string_lossy(),
        "approvalPolicy": sandbox.approval_policy,
        "approvalsReviewer": "user",
        "sandbox": sandbox.mode,
        "modelProvider": model_provider,
        prompt_field: build_system_prompt(child, &[]),
        "config": build_config(attempt, sandbox, temp_directory),
    })
}

/// Builds the parameters of `turn/start`.
pub(super) fn build_turn_params(
    thread_id: &str,
    user_message: &str,
    sandbox: &SandboxSettings,
    has_shell: bool,
) -> Value {
    let mut params = json!({
        "threadId": thread_id,
        "input": [{"type": "text", "text": user_message}],
        "sandboxPolicy": sandbox.turn_policy,
    });
    if !has_shell {
        // Some models get the patch tool regardless of the settings. Without an execution
        // environment, its calls fail.
        params["environments"] = json!([]);
    }
    params
}

/// Builds the thread's overrides of Codex's `config.toml`.
fn build_config(
    attempt: &AttemptContext<'_, CodexTools>,
    sandbox: &SandboxSettings,
    temp_directory: Option<&Path>,
) -> Value {
    let AttemptContext { child, tools, .. } = attempt;
    let is_account_route = !attempt.uses_gateway();

    let mut variables = json!({ATTEMPT_VARIABLE: child.id().to_string()});
    if let Some(temp_directory) = temp_directory {
        for (name, path) in build_temp_variables(temp_directory, child.policy()) {
            variables[name] = path.to_string_lossy().into();
        }
    }

    // In a trusted project, Codex reads the workspace's settings and starts the programs
    // configured there.
    let mut projects = Map::new();
    for directory in child.workspace().ancestors() {
        let path = directory.to_string_lossy().into_owned();
        projects.insert(path, json!({"trust_level": "untrusted"}));
    }

    // On other routes, the gateway adds the provider's hosted search.
    let web_search = if is_account_route && has_web_search(Program::CODEX, None, child.policy()) {
        "live"
    } else {
        "disabled"
    };

    let mut config = json!({
        "projects": projects,
        "agents.enabled": is_account_route && child.delegating_session().is_some(),
        "features.goals": false,
        "features.shell_snapshot": false,
        "features.unbounded_connection_retries": false,
        "features.shell_tool": tools.has_shell(),
        "features.view_image": tools.shell_mode == ShellMode::Preapproved,
        "features.request_permissions_tool": sandbox.approval_policy != "never",
        "skills.include_instructions": false,
        "tools.experimental_request_user_input.enabled": false,
        "tool_output_token_limit": TOOL_OUTPUT_TOKEN_LIMIT,
        // A login shell would read the user's profile, which often exports API keys.
        "allow_login_shell": false,
        "shell_environment_policy": {
            "inherit": "all",
            "ignore_default_excludes": true,
            "set": variables,
        },
        "web_search": web_search,
    });

    if let Some(relay) = attempt.relay {
        config["model_context_window"] = relay.provider.get_context_window().into();
        config["model_providers.depute"] = json!({
            "name": "depute",
            "base_url": relay.token.url,
            "wire_api": "responses",
            "experimental_bearer_token": relay.token.secret,
            "request_max_retries": 0,
            "stream_max_retries": 0,
        });
    }
    config
}
