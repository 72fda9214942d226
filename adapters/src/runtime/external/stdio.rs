//! A running program that exchanges JSON Lines over its standard streams.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use depute_actors::text::{take_suffix, truncate_to_line};
use depute_actors::{Error, Result};
use futures::StreamExt;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::ReaderStream;

use crate::config::Program;
use crate::process::Process;

const MAX_LINE_BYTES: usize = 128 << 20;
const MAX_RETAINED_STDERR_BYTES: usize = 2 << 10;
/// The maximum size of the stderr excerpt in an error message.
const MAX_QUOTED_STDERR_BYTES: usize = 400;
/// The maximum size of the excerpt of an invalid line in an error message.
const MAX_QUOTED_LINE_BYTES: usize = 200;
/// Timeout for process exit before SIGKILL.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// A program's process, with framing for its standard input and output.
pub(crate) struct ProgramProcess {
    pub sender: MessageSender,
    pub process: Process,
    program: &'static Program,
    stdout_lines: FramedRead<ChildStdout, LinesCodec>,
    stderr_tail: watch::Receiver<String>,
    has_exited: bool,
}

/// Queues messages for a program's standard input. Sending never blocks, which avoids a deadlock
/// with a program that is blocked on its output.
#[derive(Clone)]
pub(crate) struct MessageSender(mpsc::UnboundedSender<StdinCommand>);

enum StdinCommand {
    WriteLine(String),
    Close,
}

impl MessageSender {
    pub fn send_message(&self, message: &Value) {
        _ = self.0.send(StdinCommand::WriteLine(format!("{message}\n")));
    }
}

impl ProgramProcess {
    /// Pipes the standard streams of `command`, as [`ProgramProcess::new`] requires.
    pub fn configure_stdio(command: &mut Command) {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
    }

    /// Attaches to the process in `spawn_result`, or converts its error.
    pub fn new(program: &'static Program, spawn_result: io::Result<Process>) -> Result<Self> {
        let mut process = spawn_result
            .map_err(|error| program.build_error(format!("did not start ({error})")))?;
        let stdin = process.stdin.take().expect("stdin is piped");
        let stdout = process.stdout.take().expect("stdout is piped");
        let stderr = process.stderr.take().expect("stderr is piped");

        let (command_sender, command_receiver) = mpsc::unbounded_channel();
        tokio::spawn(write_stdin(stdin, command_receiver));

        let (stderr_sender, stderr_tail) = watch::channel(String::new());
        tokio::spawn(retain_stderr_tail(stderr, stderr_sender));

        Ok(Self {
            sender: MessageSender(command_sender),
            process,
            program,
            stdout_lines: FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE_BYTES)),
            stderr_tail,
            has_exited: false,
        })
    }

    /// Reads the next JSON object from standard output. This method is cancel safe.
    pub async fn read_message(&mut self) -> Result<Value> {
        loop {
            let line = tokio::select! {
                biased;
                line = self.stdout_lines.next() => line,
                // Waiting also kills the program's orphans, which could keep the pipe open.
                _ = self.process.wait(), if !self.has_exited => {
                    self.has_exited = true;
                    continue;
                }
            };

            return match line {
                Some(Ok(line)) if line.trim().is_empty() => continue,
                Some(Ok(line)) => self.parse_line(&line),
                Some(Err(error)) => {
                    let predicate = format!("printed a line that cannot be read ({error})");
                    Err(self.program.build_error(predicate))
                }
                None => Err(self.build_exit_error().await),
            };
        }
    }

    /// Closes standard input, waits up to [`EXIT_TIMEOUT`] for the program to save its conversation
    /// and exit, and then kills its process tree.
    pub async fn shut_down(&mut self) {
        _ = self.sender.0.send(StdinCommand::Close);

        let drain_stdout = async { while let Some(Ok(_)) = self.stdout_lines.next().await {} };
        let wait_for_exit = async {
            tokio::select! {
                () = drain_stdout => {}
                _ = self.process.wait() => {}
            }
        };
        _ = timeout(EXIT_TIMEOUT, wait_for_exit).await;

        self.kill_tree().await;
    }

    /// Kills the program and all its descendants immediately.
    pub async fn kill_tree(&mut self) {
        _ = self.process.kill_all().await;
    }

    fn parse_line(&self, line: &str) -> Result<Value> {
        if let Ok(message @ Value::Object(_)) = serde_json::from_str(line) {
            return Ok(message);
        }

        let excerpt = truncate_to_line(line, MAX_QUOTED_LINE_BYTES);
        let predicate = format!("printed a line that is not JSON: {excerpt:?}");
        Err(self.program.build_error(predicate))
    }

    /// Builds the error for an unexpected end of standard output.
    async fn build_exit_error(&mut self) -> Error {
        let cause = match timeout(EXIT_TIMEOUT, self.process.wait()).await {
            Ok(Ok(status)) => status.to_string(),
            _ => "stdout was closed".to_owned(),
        };

        let wait_for_stderr_end = async { while self.stderr_tail.changed().await.is_ok() {} };
        _ = timeout(EXIT_TIMEOUT, wait_for_stderr_end).await;

        let mut predicate = format!("exited before the end of its turn ({cause})");
        let stderr = self.stderr_tail.borrow();
        let excerpt = take_suffix(stderr.trim(), MAX_QUOTED_STDERR_BYTES);
        if !excerpt.is_empty() {
            predicate += &format!(", with stderr {excerpt:?}");
        }
        self.program.build_error(predicate)
    }
}

async fn write_stdin(mut stdin: ChildStdin, mut commands: mpsc::UnboundedReceiver<StdinCommand>) {
    while let Some(StdinCommand::WriteLine(line)) = commands.recv().await {
        if stdin.write_all(line.as_bytes()).await.is_err() {
            break;
        }
    }
}

/// Publishes the last [`MAX_RETAINED_STDERR_BYTES`] of `stderr` through `tail_sender`.
async fn retain_stderr_tail(stderr: ChildStderr, tail_sender: watch::Sender<String>) {
    let mut chunks = ReaderStream::new(stderr);
    while let Some(Ok(chunk)) = chunks.next().await {
        tail_sender.send_modify(|text| {
            text.push_str(&String::from_utf8_lossy(&chunk));
            *text = take_suffix(text, MAX_RETAINED_STDERR_BYTES).to_owned();
        });
    }
}
