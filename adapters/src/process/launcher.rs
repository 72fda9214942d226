//! Spawning of a program, and the handle that owns it.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::environment::build_child_environment;
use super::identifiers::to_pid;
use super::mark::{attach_mark, generate_mark};
use super::mark_file::MarkFile;
use super::tree::{ProcessTree, kill_marked_processes};
use crate::config::{Config, ProcessAttributes};

/// Spawns programs for one client.
#[derive(Clone, PartialEq)]
pub(crate) struct Launcher {
    state_directory: Arc<Path>,
    environment: Arc<BTreeMap<String, String>>,
    process_attributes: Option<Arc<ProcessAttributes>>,
}

impl Launcher {
    /// Creates a launcher whose programs inherit the allow-listed part of `config.environment`,
    /// and whose mark files are stored in `state_directory`.
    pub fn new(config: &Config, state_directory: &Path) -> Self {
        Self {
            state_directory: state_directory.into(),
            environment: Arc::new(build_child_environment(config)),
            process_attributes: config
                .environment
                .process_attributes()
                .cloned()
                .map(Arc::new),
        }
    }

    /// The variables that spawned programs inherit.
    pub fn environment(&self) -> &BTreeMap<String, String> {
        &self.environment
    }

    /// Spawns `program`, which is a path or a name on the client's `PATH`.
    ///
    /// `configure_command` sets the arguments, working directory, additional variables and pipes.
    /// The standard streams default to `/dev/null`.
    pub fn spawn_process(
        &self,
        program: impl AsRef<OsStr>,
        configure_command: impl FnOnce(&mut Command),
    ) -> io::Result<Process> {
        let mark_file = MarkFile::create(&self.state_directory, generate_mark())?;

        let mut command = Command::new(program);
        command.env_clear().envs(self.environment.iter());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        run_in_new_session(&mut command);
        if let Some(attributes) = &self.process_attributes {
            attributes.apply_to_command(&mut command);
        }
        attach_mark(&mut command, mark_file.mark);
        configure_command(&mut command);

        let mut leader = command.spawn()?;
        let pid = leader
            .id()
            .and_then(to_pid)
            .expect("a process that has not been reaped has a PID");

        Ok(Process {
            stdin: leader.stdin.take(),
            stdout: leader.stdout.take(),
            stderr: leader.stderr.take(),
            leader,
            pid,
            mark_file: Some(mark_file),
        })
    }
}

/// Runs `command` in a new session and process group, and therefore without the user's controlling
/// terminal.
#[allow(unsafe_code)]
fn run_in_new_session(command: &mut Command) {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(())
        });
    }
}

/// A handle to a running program. `Drop` kills the program and all its descendants.
pub(crate) struct Process {
    /// The standard input, if piped.
    pub stdin: Option<ChildStdin>,
    /// The standard output, if piped.
    pub stdout: Option<ChildStdout>,
    /// The standard error, if piped.
    pub stderr: Option<ChildStderr>,
    leader: tokio::process::Child,
    pid: Pid,
    /// `None` after the process tree has been killed.
    mark_file: Option<MarkFile>,
}

impl Process {
    /// The process ID.
    pub fn id(&self) -> u32 {
        self.pid.as_raw_nonzero().get().unsigned_abs()
    }

    /// Returns a handle with which another task can kill the program or some of its descendants.
    pub fn get_process_tree(&self) -> ProcessTree {
        ProcessTree::new(self.mark_file.iter().map(|file| file.mark).collect())
    }

    /// Waits for the program to exit, then kills its remaining descendants. Cancel-safe and
    /// idempotent.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if self.mark_file.is_some() {
            // `NOWAIT` leaves the process a zombie, so its group ID cannot be reused before the
            // group is killed.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            let mut child_signals = signal(SignalKind::child())?;
            while waitid(WaitId::Pid(self.pid), options)?.is_none() {
                child_signals.recv().await;
            }
        }
        self.kill_all().await
    }

    /// Sends SIGTERM to the program's process group, unless the program has been killed.
    pub fn request_termination(&self) {
        if self.mark_file.is_some() {
            let _ = kill_process_group(self.pid, Signal::TERM);
        }
    }

    /// Kills the program and all its descendants, and returns the program's exit status.
    pub async fn kill_all(&mut self) -> io::Result<ExitStatus> {
        self.send_kill_signals();
        self.leader.wait().await
    }

    fn send_kill_signals(&mut self) {
        if let Some(mark_file) = self.mark_file.take() {
            kill_marked_processes(&HashSet::from([mark_file.mark]));
            let _ = kill_process_group(self.pid, Signal::KILL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.send_kill_signals();
    }
}
