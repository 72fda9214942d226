//! Runs a command line in a shell and captures its output.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use depute_actors::{CommandResult, CommandStatus, TaskCommand};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::{ChildStdin, Command};
use tokio::sync::{OnceCell, SemaphorePermit};
use tokio::task::spawn_blocking;

use super::descriptors::{acquire_command_permit, try_acquire_sandbox_permit};
use super::output::OutputReader;
use super::python_environment::VariableChanges;
use super::sandboxing::{create_sandbox, is_sandboxed};
use super::temp_directory::{build_temp_variables, create_temp_directory};
use crate::filesystem::TempPath;
use crate::process::{Launcher, Process};
use crate::sandbox::Sandbox;
use crate::secrets::PathPolicy;

/// Timeout for reading the remaining output after a command ends, in case a process that could not
/// be killed keeps the pipe open.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

const NON_INTERACTIVE_VARIABLES: [(&str, &str); 3] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// Runs commands that have the same `directory`, `main_workspace` and `policy`.
pub(crate) struct CommandExecutor {
    launcher: Launcher,
    path_policy: Arc<PathPolicy>,
    /// Created for the first sandboxed command, and shared with later ones.
    temp_directory: OnceCell<TempPath>,
    /// Kept for later commands if a file descriptor is available for that.
    cached_sandbox: OnceLock<(Arc<Sandbox>, SemaphorePermit<'static>)>,
    variable_changes: OnceCell<VariableChanges>,
    /// The shell's arguments before `-c`.
    shell_options: &'static [&'static str],
}

impl CommandExecutor {
    pub fn new(launcher: Launcher, path_policy: Arc<PathPolicy>) -> Self {
        Self {
            launcher,
            path_policy,
            temp_directory: OnceCell::new(),
            cached_sandbox: OnceLock::new(),
            variable_changes: OnceCell::new(),
            shell_options: &[],
        }
    }

    /// Makes a command line fail at its first failed command, and in bash also if any part of a
    /// pipeline fails.
    pub fn with_errexit(self) -> Self {
        let shell_options: &[&str] = if find_shell().ends_with("bash") {
            &["-e", "-o", "pipefail"]
        } else {
            &["-e"]
        };
        Self {
            shell_options,
            ..self
        }
    }

    /// Runs `command`, then kills its remaining descendants. Returns an error message if the
    /// command could not be started.
    pub async fn run_command(&self, mut command: TaskCommand<'_>) -> Result<CommandResult, String> {
        let _permit = acquire_command_permit(command.begin_wait).await;
        let directory = command.directory.display();

        let mut sandbox = None;
        if is_sandboxed(command.policy) {
            let result = self.get_sandbox(command.directory, command.policy.may_write());
            sandbox =
                Some(result.await.map_err(|error| {
                    format!("Cannot create the sandbox for {directory}: {error}.")
                })?);
        }
        if let Some(main_workspace) = command.main_workspace {
            self.find_variable_changes(main_workspace).await;
        }
        let (mut process, mut output) = self
            .spawn_shell(&command, sandbox.as_deref())
            .map_err(|error| format!("The command did not start in {directory}: {error}."))?;

        let stdin = process.stdin.take();
        let transfer_data = async {
            tokio::join!(write_input(stdin, command.stdin), output.read_to_end());
            std::future::pending::<!>().await
        };
        let status = tokio::select! {
            status = process.wait() => convert_status(status),
            () = &mut command.timeout => CommandStatus::TimedOut,
            never = transfer_data => never,
        };

        let drain_output = async {
            let _ = process.kill_all().await;
            output.read_to_end().await;
        };
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, drain_output).await;
        Ok(output.into_result(status))
    }

    async fn get_sandbox(&self, directory: &Path, may_write: bool) -> io::Result<Arc<Sandbox>> {
        if let Some((sandbox, _)) = self.cached_sandbox.get() {
            return Ok(sandbox.clone());
        }

        let create_directory = || async {
            let path_policy = self.path_policy.clone();
            spawn_blocking(move || create_temp_directory(path_policy.state_directory())).await?
        };
        let temp_directory = self
            .temp_directory
            .get_or_try_init(create_directory)
            .await?;

        let temp_directory = temp_directory.path().to_owned();
        let path_policy = self.path_policy.clone();
        let directory = directory.to_owned();
        let build_sandbox = move || {
            let temp_directories = vec![temp_directory.canonicalize()?];
            create_sandbox(
                &path_policy,
                &directory,
                may_write,
                temp_directories,
                Vec::new(),
            )
        };
        let sandbox = Arc::new(spawn_blocking(build_sandbox).await??);

        if let Some(permit) = try_acquire_sandbox_permit() {
            let _ = self.cached_sandbox.set((sandbox.clone(), permit));
        }
        Ok(sandbox)
    }

    /// Initializes `variable_changes` for a worktree of `main_workspace`.
    async fn find_variable_changes(&self, main_workspace: &Path) {
        let find_changes = || async {
            let launcher = self.launcher.clone();
            let main_workspace = main_workspace.to_owned();
            spawn_blocking(move || {
                VariableChanges::hide_editable_installs(launcher.environment(), &main_workspace)
            })
            .await
            .unwrap_or_default()
        };
        self.variable_changes.get_or_init(find_changes).await;
    }

    fn spawn_shell(
        &self,
        spec: &TaskCommand,
        sandbox: Option<&Sandbox>,
    ) -> io::Result<(Process, OutputReader)> {
        let (stdout_pipe, stdout) = create_output_pipe()?;
        // With one pipe for both streams, their order is exact.
        let (stderr_pipe, stderr) = if spec.separates_streams {
            let (receiver, writer) = create_output_pipe()?;
            (Some(receiver), writer)
        } else {
            (None, stdout.try_clone()?)
        };

        let configure_command = |command: &mut Command| {
            command
                .args(self.shell_options)
                .args(["-c", "--", spec.command_line])
                .current_dir(spec.directory)
                .envs(NON_INTERACTIVE_VARIABLES)
                .stdout(stdout)
                .stderr(stderr);
            if spec.stdin.is_some() {
                command.stdin(Stdio::piped());
            }
            if let Some(temp_directory) = self.temp_directory.get() {
                command.envs(build_temp_variables(temp_directory.path(), spec.policy));
            }
            if let Some(changes) = self.variable_changes.get() {
                changes.apply_to_command(command);
            }
        };

        let shell = find_shell();
        let process = match sandbox {
            Some(sandbox) => sandbox.spawn_with_variables(
                &self.launcher,
                shell,
                spec.variables,
                configure_command,
            )?,
            None => self.launcher.spawn_process(shell, |command| {
                configure_command(command);
                command.envs(spec.variables.iter().map(|(name, value)| (name, value)));
            })?,
        };
        Ok((process, OutputReader::new(stdout_pipe, stderr_pipe)))
    }
}

fn create_output_pipe() -> io::Result<(pipe::Receiver, io::PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer))
}

/// Writes `text` to `stdin`, and closes it. A command need not read all of its input.
async fn write_input(stdin: Option<ChildStdin>, text: Option<&str>) {
    if let (Some(mut stdin), Some(text)) = (stdin, text) {
        let _ = stdin.write_all(text.as_bytes()).await;
    }
}

fn convert_status(status: io::Result<ExitStatus>) -> CommandStatus {
    match status {
        Ok(status) => match status.code() {
            Some(code) => CommandStatus::Exited(code),
            None => CommandStatus::Killed(status.signal().unwrap_or_default()),
        },
        Err(error) => CommandStatus::Unknown(error.to_string()),
    }
}

fn find_shell() -> &'static Path {
    let bash = Path::new("/bin/bash");
    if bash.exists() {
        bash
    } else {
        Path::new("/bin/sh")
    }
}
