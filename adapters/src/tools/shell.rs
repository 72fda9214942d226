//! The `shell` tool.

use std::time::Duration;

use async_trait::async_trait;
use depute_actors::{
    Access, Action, Child, CommandResult, CommandStatus, Policy, TaskCommand, Tool, ToolCall,
    ToolSpec,
};
use serde::Deserialize;
use serde_json::json;

use super::context::ToolContext;
use super::support::build_object_schema;
use crate::command::{CommandExecutor, is_sandboxed};

pub(crate) const SHELL_TOOL_NAME: &str = "shell";

/// Returns the access that a command has under `policy`.
pub(crate) fn get_shell_access(policy: &Policy) -> Access {
    Access::Shell {
        sandboxed: is_sandboxed(policy),
    }
}

/// Returns the action for running `command`. Its summary is the first line of `command`.
pub(crate) fn build_shell_action(command: String, access: Access) -> Result<Action, String> {
    let mut lines = command.trim().lines();
    let first_line = lines
        .next()
        .ok_or("Invalid arguments: `command` is empty.")?;
    let summary = match lines.count() {
        0 => first_line.to_owned(),
        line_count => format!("{first_line} [and {line_count} more line(s)]"),
    };

    Ok(Action {
        detail: command,
        ..Action::new(SHELL_TOOL_NAME, access, summary)
    })
}

pub(super) struct ShellTool {
    executor: CommandExecutor,
    access: Access,
    is_in_worktree: bool,
}

#[derive(Deserialize)]
struct ShellArguments {
    command: String,
    timeout_seconds: Option<u32>,
}

impl ShellTool {
    pub fn new(context: &ToolContext, child: &Child) -> Self {
        Self {
            executor: CommandExecutor::new(context.launcher.clone(), context.path_policy.clone()),
            access: get_shell_access(child.policy()),
            is_in_worktree: child.uses_worktree(),
        }
    }

    fn build_description(&self) -> String {
        let mut description = String::from(
            "Runs a command in the workspace, with no standard input. Background processes are \
             killed when the command exits.",
        );

        if let Access::Shell { sandboxed: true } = self.access {
            description += " It cannot write outside the workspace: use $TMPDIR, not /tmp.";
            if self.is_in_worktree {
                description += " `git commit` works, although it warns about packed-refs.lock.";
            }
        }
        description
    }
}

#[async_trait]
impl Tool for ShellTool {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "command": {"type": "string"},
            "timeout_seconds": {"type": "integer"},
        });
        let parameters = build_object_schema(properties, &["command"]);
        ToolSpec::new(
            SHELL_TOOL_NAME,
            self.build_description(),
            parameters,
            self.access,
        )
    }

    async fn plan(&self, call: &ToolCall) -> Result<Action, String> {
        let arguments: ShellArguments = call.parse()?;
        build_shell_action(arguments.command, self.access)
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let arguments: ShellArguments = call.parse()?;
        let child = &call.child;
        let tool_timeout = child.limits().get_tool_timeout();
        let timeout = match arguments.timeout_seconds {
            None | Some(0) => tool_timeout,
            Some(seconds) => tool_timeout.min(Duration::from_secs(seconds.into())),
        };

        let begin_wait = |activity: &str| Box::new(child.waiting(activity)) as Box<dyn Send>;
        let main_workspace = &*child.session_spec().workspace;
        let command = TaskCommand {
            command_line: &arguments.command,
            directory: child.workspace(),
            main_workspace: self.is_in_worktree.then_some(main_workspace),
            policy: child.policy(),
            variables: &[],
            stdin: None,
            separates_streams: false,
            timeout: Box::pin(child.sleep_execution_time(timeout)),
            begin_wait: &begin_wait,
        };
        let CommandResult { status, text, .. } = self.executor.run_command(command).await?;

        let failure = match status {
            CommandStatus::Exited(0) if text.is_empty() => {
                return Ok("[Exit code 0, no output]".to_owned());
            }
            CommandStatus::Exited(0) => return Ok(text),
            CommandStatus::Exited(code) => format!("Exit code {code}"),
            CommandStatus::Killed(signal) => format!("Killed by signal {signal}"),
            CommandStatus::TimedOut if timeout == tool_timeout => format!(
                "The tool timed out after {}. The call may have partially completed",
                humantime::format_duration(timeout)
            ),
            CommandStatus::TimedOut => format!("Timed out after {} s", timeout.as_secs()),
            CommandStatus::Unknown(error) => format!("Exit code unknown: {error}"),
        };
        Err(format!("[{failure}]\n{text}"))
    }

    fn enforces_timeout(&self) -> bool {
        true
    }
}
