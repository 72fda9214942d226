//! Runs one git process, with a timeout.

use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::activity::ActivityMonitor;
use crate::process::{Launcher, Process};

/// The timeout of a command. It must suffice for the checkout of a large repository.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(10);

/// The timeout of a command after a halt. It is not zero, because a killed command can leave lock
/// files in the user's repository.
const HALTED_COMMAND_TIMEOUT: Duration = Duration::from_secs(5);

/// The number of consecutive samples of a process that span the timeout after a halt.
const SAMPLE_COUNT: u32 = 10;

/// Timeout for process exit between SIGTERM, on which git removes its lock files, and SIGKILL.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Spawns the git processes of one operation.
#[derive(Clone)]
pub(super) struct GitRunner {
    launcher: Launcher,
    /// Once cancelled, `halt_timeout` applies to the running command and each later one.
    pub halt_token: CancellationToken,
    halt_timeout: Duration,
    /// If true, `halt_timeout` measures only continuous inactivity. A halted run's changes must be
    /// committed, and the time for that depends on their size.
    pub waits_while_active: bool,
    /// Standard output is closed after this many bytes.
    pub max_output_bytes: u64,
}

impl GitRunner {
    pub fn new(launcher: Launcher) -> Self {
        Self {
            launcher,
            halt_token: CancellationToken::new(),
            halt_timeout: HALTED_COMMAND_TIMEOUT,
            waits_while_active: false,
            max_output_bytes: u64::MAX,
        }
    }

    /// Makes each command time out once it has been inactive for `idle_timeout`.
    pub fn with_idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.halt_token.cancel();
        self.halt_timeout = idle_timeout;
        self.waits_while_active = true;
        self
    }

    /// Runs the git command that `configure` sets up, with `input` on standard input. `subcommand`
    /// names it in errors. A nonzero exit status is not an error.
    pub async fn run_process(
        &self,
        subcommand: &str,
        input: &[u8],
        configure: impl FnOnce(&mut Command),
    ) -> io::Result<Output> {
        let mut process = self
            .launcher
            .spawn_process("git", |command| {
                command
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped());
                configure(command);
            })
            .map_err(|error| io::Error::other(format!("git did not start ({error})")))?;

        let pid = process.id();
        let expired_timeout = tokio::select! {
            biased;
            output = collect_output(&mut process, input, self.max_output_bytes) => return output,
            expired_timeout = self.wait_for_timeout(pid) => expired_timeout,
        };

        process.request_termination();
        let _ = timeout(EXIT_TIMEOUT, process.wait()).await;

        let seconds = expired_timeout.as_secs();
        let message = format!("`git {subcommand}` timed out after {seconds} s");
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    }

    /// Waits until a timeout of the process `pid` expires, and returns its duration.
    async fn wait_for_timeout(&self, pid: u32) -> Duration {
        let wait_after_halt = async {
            self.halt_token.cancelled().await;

            let mut monitor = ActivityMonitor::new(pid);
            let mut sample_count = 0;
            while sample_count < SAMPLE_COUNT {
                sleep(self.halt_timeout / SAMPLE_COUNT).await;
                sample_count += 1;
                if self.waits_while_active && monitor.sample_activity() {
                    sample_count = 0;
                }
            }
        };

        match timeout(COMMAND_TIMEOUT, wait_after_halt).await {
            Ok(()) => self.halt_timeout,
            Err(_) => COMMAND_TIMEOUT,
        }
    }
}

async fn collect_output(
    process: &mut Process,
    input: &[u8],
    max_output_bytes: u64,
) -> io::Result<Output> {
    let mut stdin_pipe = process.stdin.take().expect("stdin is piped");
    let stdout_pipe = process.stdout.take().expect("stdout is piped");
    let mut stderr_pipe = process.stderr.take().expect("stderr is piped");

    // The block owns `stdin_pipe`, so the pipe closes when the write completes.
    let write_input = async move { stdin_pipe.write_all(input).await };
    let mut stdout = Vec::new();
    let read_output = async {
        let mut limited_pipe = stdout_pipe.take(max_output_bytes);
        limited_pipe.read_to_end(&mut stdout).await
    };
    let mut stderr = Vec::new();
    let (status, _, read_result, _) = tokio::join!(
        process.wait(),
        write_input,
        read_output,
        stderr_pipe.read_to_end(&mut stderr)
    );

    read_result?;
    Ok(Output {
        status: status?,
        stdout,
        stderr,
    })
}
