//! The [`Commands`] of this machine.

use std::sync::Arc;

use depute_actors::{CommandResult, Commands, Policy, TaskCommand, async_trait};

use super::executor::CommandExecutor;
use super::sandboxing::is_sandboxed;
use crate::process::Launcher;
use crate::secrets::{KeyRedactor, PathPolicy};

/// Runs a task's commands as the `shell` tool runs a child's, except that no later success hides a
/// failure.
pub(crate) struct LocalCommands {
    launcher: Launcher,
    path_policy: Arc<PathPolicy>,
    redactor: KeyRedactor,
}

impl LocalCommands {
    pub fn new(launcher: Launcher, path_policy: Arc<PathPolicy>, redactor: KeyRedactor) -> Self {
        Self {
            launcher,
            path_policy,
            redactor,
        }
    }
}

#[async_trait]
impl Commands for LocalCommands {
    fn is_sandboxed(&self, policy: &Policy) -> bool {
        is_sandboxed(policy)
    }

    async fn run_command(&self, command: TaskCommand<'_>) -> Result<CommandResult, String> {
        let executor =
            CommandExecutor::new(self.launcher.clone(), self.path_policy.clone()).with_errexit();
        let result = executor.run_command(command).await?;

        Ok(CommandResult {
            status: result.status,
            text: self.redactor.redact_keys(result.text),
            stdout: self.redactor.redact_keys(result.stdout),
            stderr: self.redactor.redact_keys(result.stderr),
        })
    }
}
