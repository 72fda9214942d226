//! Detects the start and exit of processes, including those inside a sandbox.

use depute_tests::fixtures::tools::ToolFixture;
use depute_tests::wait::run_with_timeout;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{OpenOptions, Receiver};

/// The read end of a FIFO named `alive` in the workspace.
///
/// A monitored process opens the FIFO and writes one byte. The FIFO reaches end of file only when
/// every process that opened it has exited.
pub struct ProcessMonitor(Receiver);

impl ProcessMonitor {
    pub fn new(fixture: &ToolFixture) -> Self {
        fixture.run_shell("rm -f alive; mkfifo alive");
        let fifo_path = fixture.workspace.join("alive");
        Self(OpenOptions::new().open_receiver(fifo_path).unwrap())
    }

    pub async fn wait_for_start(&mut self) {
        assert_eq!(
            self.read_byte().await,
            1,
            "expected one byte from the monitored process"
        );
    }

    pub async fn wait_for_exit(&mut self) {
        while self.read_byte().await > 0 {}
    }

    /// Reads at most one byte, and returns the byte count.
    async fn read_byte(&mut self) -> usize {
        run_with_timeout(self.0.read(&mut [0])).await.unwrap()
    }
}
