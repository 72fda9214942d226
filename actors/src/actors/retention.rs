//! The sessions that a prune must keep because they are being read.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::domain::{Millis, SessionId};

#[derive(Default)]
pub(crate) struct Retention {
    guard_counts: Mutex<HashMap<SessionId, usize>>,
    /// Held while a prune removes sessions.
    prune_lock: Mutex<()>,
    /// The cutoff time of the prune batch in progress.
    prune_cutoff: Mutex<Option<Millis>>,
}

/// Excludes a session from pruning until it is dropped.
pub struct RetentionGuard {
    retention: Arc<Retention>,
    session_id: SessionId,
}

impl Retention {
    /// Excludes `session_id` from every prune batch that has not started yet.
    pub fn retain_session(self: &Arc<Self>, session_id: SessionId) -> RetentionGuard {
        *self.guard_counts.lock().entry(session_id).or_default() += 1;
        RetentionGuard {
            retention: self.clone(),
            session_id,
        }
    }

    /// Blocks until the current prune batch ends. A retained session that still exists then stays.
    pub fn wait_for_prune_batch(&self) {
        drop(self.prune_lock.lock());
    }

    /// Returns the cutoff time of the prune batch in progress, if there is one.
    pub fn get_prune_cutoff(&self) -> Option<Millis> {
        *self.prune_cutoff.lock()
    }

    /// Calls `prune`, which removes sessions older than `cutoff_time`, with the retained ids.
    pub fn run_prune_batch<T>(
        &self,
        cutoff_time: Millis,
        prune: impl FnOnce(Vec<SessionId>) -> T,
    ) -> T {
        let _prune_guard = self.prune_lock.lock();
        *self.prune_cutoff.lock() = Some(cutoff_time);

        let retained_ids = self.guard_counts.lock().keys().copied().collect();
        let result = prune(retained_ids);

        *self.prune_cutoff.lock() = None;
        result
    }
}

impl Drop for RetentionGuard {
    fn drop(&mut self) {
        let mut guard_counts = self.retention.guard_counts.lock();
        match guard_counts.get_mut(&self.session_id) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                guard_counts.remove(&self.session_id);
            }
        }
    }
}
