//! Execution of the commands that a task names: `run`, `check` and `setup`.

use std::path::Path;

use async_trait::async_trait;
use futures::future::BoxFuture;

use crate::domain::Policy;

/// Runs the commands of tasks in a shell.
#[async_trait]
pub trait Commands: Send + Sync + 'static {
    /// True if a command under `policy` runs in the operating system's sandbox.
    fn is_sandboxed(&self, policy: &Policy) -> bool;

    /// Runs `command`, and then kills its remaining descendants, as does dropping the future. The
    /// error says why the command did not start.
    async fn run_command(&self, command: TaskCommand<'_>) -> Result<CommandResult, String>;
}

/// One command to run.
pub struct TaskCommand<'a> {
    /// The text for the shell.
    pub command_line: &'a str,
    /// The working directory.
    pub directory: &'a Path,
    /// The session's workspace, if `directory` is in a worktree of it.
    pub main_workspace: Option<&'a Path>,
    /// Determines whether the command is sandboxed, and may write to `directory`.
    pub policy: &'a Policy,
    /// Additional environment variables.
    pub variables: &'a [(String, String)],
    /// The standard input.
    pub stdin: Option<&'a str>,
    /// True if standard output and standard error are also needed separately.
    pub separates_streams: bool,
    /// Kills the command when it completes.
    pub timeout: BoxFuture<'a, ()>,
    /// Called if the command has to wait for a resource. The guard is dropped after the wait.
    pub begin_wait: &'a (dyn Fn(&str) -> Box<dyn Send> + Send + Sync),
}

/// The result of a command that was started.
#[derive(Debug)]
pub struct CommandResult {
    /// How the command ended.
    pub status: CommandStatus,
    /// Standard output and standard error, in the order of arrival.
    pub text: String,
    /// Standard output, if [`TaskCommand::separates_streams`] is true.
    pub stdout: String,
    /// Standard error, if [`TaskCommand::separates_streams`] is true.
    pub stderr: String,
}

/// How a command ended.
#[derive(Debug, PartialEq)]
pub enum CommandStatus {
    /// It exited with this code.
    Exited(i32),
    /// This signal killed it.
    Killed(i32),
    /// It was killed at its timeout.
    TimedOut,
    /// Waiting for the process failed with this error.
    Unknown(String),
}
