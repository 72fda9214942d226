//! Monitoring of an MCP server's process.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::process::Process;

const MAX_LOG_BYTES: usize = 1000;
const READ_BUFFER_BYTES: usize = 8192;

/// The timeout for a server's exit after a transport error.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Owns a server's process, and kills it on drop.
///
/// When the process exits, its descendants are killed. That closes the pipes, and so fails the
/// calls in flight.
pub(super) struct ServerProcess {
    exit_report: watch::Receiver<Option<String>>,
    _monitor_task: AbortOnDropHandle<()>,
}

impl ServerProcess {
    /// Starts monitoring `process`, whose standard error must be piped.
    pub fn new(mut process: Process) -> Self {
        let stderr = process.stderr.take().expect("stderr is piped");
        let (report_sender, report_receiver) = watch::channel(None);

        let monitor_task = tokio::spawn(async move {
            let (wait_result, log) = tokio::join!(process.wait(), read_log_tail(stderr));
            let status = match wait_result {
                Ok(status) => status.to_string(),
                Err(error) => error.to_string(),
            };

            let report = format!("{status} {log}");
            report_sender.send_replace(Some(format!(" ({})", report.trim())));
        });

        Self {
            exit_report: report_receiver,
            _monitor_task: AbortOnDropHandle::new(monitor_task),
        }
    }

    /// Returns a suffix for an error message, with the exit status and the end of standard error.
    /// Returns an empty string if the process is still running after [`EXIT_TIMEOUT`].
    pub async fn wait_for_exit_report(&self) -> String {
        let mut receiver = self.exit_report.clone();
        let _ = tokio::time::timeout(EXIT_TIMEOUT, receiver.changed()).await;
        receiver.borrow().clone().unwrap_or_default()
    }
}

/// Reads `stderr` until end of file, and returns its last [`MAX_LOG_BYTES`].
async fn read_log_tail(mut stderr: ChildStderr) -> String {
    let mut log = Vec::new();
    let mut buffer = vec![0; READ_BUFFER_BYTES];

    while let Ok(byte_count @ 1..) = stderr.read(&mut buffer).await {
        log.extend_from_slice(&buffer[..byte_count]);
        log.drain(..log.len().saturating_sub(MAX_LOG_BYTES));
    }
    String::from_utf8_lossy_owned(log)
}
