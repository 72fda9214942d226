//! A latch that delays scripted replies.

use tokio_util::sync::CancellationToken;

/// A one-shot latch that blocks replies until [`Gate::open`]. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    /// Creates a closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Unblocks all waiting and future replies.
    pub fn open(&self) {
        self.0.cancel();
    }

    pub(super) async fn wait_until_open(&self) {
        self.0.cancelled().await;
    }
}
