use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use depute::{
    Code, Cursor, Error, LogPage, Millis, Pruned, Record, Result, RunId, SessionId, SessionSpec,
    SessionSummary, SledStore, Store, Write,
};
use parking_lot::{Condvar, Mutex};

use crate::wait::WAIT_TIMEOUT;

/// The fault that a [`FaultyStore`] injects into commits.
#[derive(Clone, Copy, PartialEq)]
pub enum FaultMode {
    /// Commits are forwarded to the wrapped store.
    Disabled,
    /// Commits block until the mode changes.
    BlockCommits,
    /// Commits fail with `PERSISTENCE_UNAVAILABLE`.
    FailCommits,
}

/// A wrapper around the real store that can block or fail commits, and fail reads of workflows.
pub struct FaultyStore {
    inner: SledStore,
    mode: Mutex<FaultMode>,
    mode_changed: Condvar,
    blocked_commit_count: AtomicUsize,
    fails_workflow_reads: AtomicBool,
}

impl FaultyStore {
    /// Wraps `inner`, starting in [`FaultMode::Disabled`].
    pub fn new(inner: SledStore) -> Arc<Self> {
        Arc::new(Self {
            inner,
            mode: Mutex::new(FaultMode::Disabled),
            mode_changed: Condvar::new(),
            blocked_commit_count: AtomicUsize::new(0),
            fails_workflow_reads: AtomicBool::new(false),
        })
    }

    /// Sets the fault mode. The new `mode` also applies to a commit that is currently blocked.
    pub fn set_mode(&self, mode: FaultMode) {
        *self.mode.lock() = mode;
        self.mode_changed.notify_all();
    }

    /// Makes every later call of [`Store::workflow`] fail.
    pub fn fail_workflow_reads(&self) {
        self.fails_workflow_reads.store(true, SeqCst);
    }

    /// Returns the number of commits that have been blocked so far.
    pub fn blocked_commit_count(&self) -> usize {
        self.blocked_commit_count.load(SeqCst)
    }
}

impl Store for FaultyStore {
    fn commit(&self, writes: Vec<Write>) -> Result<()> {
        let mut mode = self.mode.lock();
        if *mode == FaultMode::BlockCommits {
            self.blocked_commit_count.fetch_add(1, SeqCst);
        }
        self.mode_changed.wait_while_for(
            &mut mode,
            |mode| *mode == FaultMode::BlockCommits,
            WAIT_TIMEOUT,
        );

        if *mode == FaultMode::Disabled {
            self.inner.commit(writes)
        } else {
            Err(Error::new(
                Code::PersistenceUnavailable,
                "injected commit failure",
            ))
        }
    }

    fn sessions(
        &self,
        first: SessionId,
        last: SessionId,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        self.inner.sessions(first, last, limit)
    }

    fn spec(&self, session: SessionId) -> Result<Option<SessionSpec>> {
        self.inner.spec(session)
    }

    fn log(&self, session: SessionId, after: Cursor, limit: usize) -> Result<Option<LogPage>> {
        self.inner.log(session, after, limit)
    }

    fn runs(&self, runs: &[RunId]) -> Result<Vec<Vec<(Cursor, Record)>>> {
        self.inner.runs(runs)
    }

    fn workflow(&self, session: SessionId, workflow_id: &str) -> Result<Vec<RunId>> {
        if self.fails_workflow_reads.load(SeqCst) {
            return Err(Error::new(
                Code::PersistenceUnavailable,
                "injected read failure",
            ));
        }
        self.inner.workflow(session, workflow_id)
    }

    fn unfinished(&self, session: Option<SessionId>) -> Result<Vec<RunId>> {
        self.inner.unfinished(session)
    }

    fn prune(
        &self,
        first_session: SessionId,
        updated_before: Millis,
        retained_sessions: &[SessionId],
    ) -> Result<(Pruned, Option<SessionId>)> {
        self.inner
            .prune(first_session, updated_before, retained_sessions)
    }

    fn size(&self) -> Result<u64> {
        self.inner.size()
    }

    fn close(&self) {
        self.inner.close();
    }
}
