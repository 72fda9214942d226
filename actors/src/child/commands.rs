//! The commands that a task names: their approval, their execution, and the runtime of `run`.

use std::borrow::Cow;

use async_trait::async_trait;
use humantime::format_duration;

use super::attempt::Child;
use super::runtime::Runtime;
use super::submission::build_command_permission_error;
use crate::domain::{Access, Action, Answer, Code, Error, Result, Step, StepKey, get_unix_millis};
use crate::ports::{CommandStatus, TaskCommand};
use crate::rules::admission::command_gate::describe_command;
use crate::rules::attempt::timeouts::PauseKind;
use crate::rules::outcome::CommandReport;
use crate::rules::permission::PermissionDecision;
use crate::text::truncate_to_line;

/// The journal key of a `run` command.
const RUN_KEY: StepKey = StepKey {
    turn: 1,
    position: 0,
};

/// The task key that names a command.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CommandRole {
    Run,
    Check,
    Setup,
}

impl CommandRole {
    fn as_str(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Check => "check",
            Self::Setup => "setup",
        }
    }
}

/// Executes a `run` task. Its answer is a [`CommandReport`] as JSON, so a resume reuses a finished
/// command as it reuses a model's answer.
pub(super) struct CommandRuntime;

#[async_trait]
impl Runtime for CommandRuntime {
    async fn run(&self, child: Child) -> Result<Answer> {
        let task = child.task();
        if !task.idempotent {
            for step in child.journal().iter().rev() {
                match step {
                    Step::Answer(answer) => return Ok(answer.clone()),
                    Step::ToolStarted { .. } => return Err(build_unknown_outcome_error()),
                    _ => {}
                }
            }
        }

        let command = task.run.as_deref().unwrap_or_default();
        let report = child.run_command(CommandRole::Run, command).await?;
        let text = serde_json::to_string(&report).expect("a report serializes to JSON");
        Ok(Answer::finished(text))
    }
}

impl Child {
    /// Authorizes and runs `command_line`. Fails if it is not allowed or cannot start.
    pub(super) async fn run_command(
        &self,
        role: CommandRole,
        command_line: &str,
    ) -> Result<CommandReport> {
        self.authorize_command(role, command_line).await?;

        // Only the start of `run` is journalled as a side effect. The others may always run again.
        let access = match role {
            CommandRole::Run => Access::Write,
            CommandRole::Check | CommandRole::Setup => Access::Read,
        };
        let action = Action::new(role.as_str(), access, command_line);
        self.update_state(|state| state.start_tool_call(RUN_KEY, &action, get_unix_millis()));
        self.flush_steps().await?;

        let result = self.execute_command(role, command_line).await;
        let is_error = !result.as_ref().is_ok_and(|report| report.failure.is_none());
        self.update_state(|state| {
            state.record_call_end(role.as_str(), is_error, get_unix_millis())
        });

        result.map_err(|reason| {
            Error::new(
                Code::CommandFailed,
                format!("In {}: {reason}", role.as_str()),
            )
        })
    }

    async fn authorize_command(&self, role: CommandRole, command_line: &str) -> Result<()> {
        let settings = &self.0.settings;
        match settings.check_command_permission(self.task(), self.policy()) {
            PermissionDecision::Allow => {}
            PermissionDecision::Ask if !settings.is_unattended() => {
                self.request_command_approval(role, command_line).await?;
            }
            decision => return Err(build_command_permission_error(role.as_str(), decision)),
        }

        self.acquire_write_lock().await?;
        self.check_not_halted()
    }

    async fn request_command_approval(&self, role: CommandRole, command_line: &str) -> Result<()> {
        let inputs = self.get_inputs();
        let variables = inputs.variables.iter().map(|(name, value)| (name, value));
        let sandboxed = self
            .0
            .settings
            .services
            .commands
            .is_sandboxed(self.policy());
        let action = Action {
            detail: describe_command(command_line, variables, inputs.stdin.as_deref()),
            ..Action::new("shell", Access::Shell { sandboxed }, command_line)
        };

        if self.request_approval(&action).await.is_err() {
            self.check_not_halted()?;
            let message = format!(
                "The command in {} (`{}`) was not approved. Resume the run to ask again.",
                role.as_str(),
                truncate_to_line(command_line, 200)
            );
            return Err(Error::new(Code::ApprovalDenied, message));
        }
        Ok(())
    }

    async fn execute_command(
        &self,
        role: CommandRole,
        command_line: &str,
    ) -> Result<CommandReport, String> {
        let _pause = self.pause_timeouts(PauseKind::Tool);
        let policy = match role {
            CommandRole::Setup => Cow::Owned(self.policy().to_setup_policy()),
            CommandRole::Run | CommandRole::Check => Cow::Borrowed(self.policy()),
        };
        let inputs = self.get_inputs();
        let main_workspace = &*self.session_spec().workspace;
        let begin_wait = |activity: &str| Box::new(self.waiting(activity)) as Box<dyn Send>;

        let command = TaskCommand {
            command_line,
            directory: self.workspace(),
            main_workspace: self.uses_worktree().then_some(main_workspace),
            policy: &policy,
            variables: &inputs.variables,
            stdin: inputs.stdin.as_deref(),
            separates_streams: role == CommandRole::Run,
            timeout: Box::pin(self.tool_timeout()),
            begin_wait: &begin_wait,
        };
        let result = self
            .0
            .settings
            .services
            .commands
            .run_command(command)
            .await?;

        let failure = match &result.status {
            CommandStatus::Exited(0) => None,
            CommandStatus::Exited(code) => Some(format!("exited with code {code}")),
            CommandStatus::Killed(signal) => Some(format!("was killed by signal {signal}")),
            CommandStatus::TimedOut => Some(format!(
                "did not end within limits.tool_timeout ({})",
                format_duration(self.limits().get_tool_timeout())
            )),
            CommandStatus::Unknown(error) => Some(format!("has no known exit code ({error})")),
        };
        Ok(CommandReport {
            failure,
            exit_code: match result.status {
                CommandStatus::Exited(code) => Some(code),
                _ => None,
            },
            text: result.text,
            stdout: result.stdout,
            stderr: result.stderr,
        })
    }
}

fn build_unknown_outcome_error() -> Error {
    let message = "The command had started when the run stopped, and may have taken effect. A \
                   resume does not execute it again unless the task is `idempotent`. Check its \
                   effect, then retry the run.";
    Error::new(Code::Interrupted, message)
}
