//! The interface of the durable log.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::domain::{
    Change, Cursor, Millis, Record, Result, RunId, SessionId, SessionSpec, SessionSummary, Step,
    StepKey,
};

/// Records to append to the log of one session.
#[derive(Clone, Debug)]
pub struct Write {
    /// The session that the records belong to.
    pub session: SessionId,
    /// The session's settings. Set with its first records, and whenever the settings have changed.
    pub spec: Option<Arc<SessionSpec>>,
    /// The records, in order.
    pub records: Vec<Record>,
}

/// The content that a read needs. None includes journal steps, and a store may return more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Projection {
    /// An ended attempt needs only the first 200 bytes of its `summary`, and no `output` or diff.
    Status,
    /// Adds the complete results.
    Results,
    /// Adds the rendered prompts of [`Start`](crate::Start).
    Prompts,
}

/// Selects steps of one run's journal.
#[derive(Clone, Copy, Debug)]
pub struct JournalQuery {
    /// The run that wrote the steps.
    pub run: RunId,
    /// The steps of earlier attempts are excluded, except for [`Step::Mark`].
    pub first_attempt: u32,
    /// If set, selects only the result of this tool call.
    pub tool_call: Option<StepKey>,
}

/// Receives each selected [`Change::Step`] record, or the reason that a step cannot be read. Its
/// error ends the read.
pub type StepVisitor<'a> = dyn FnMut(Result<Record>) -> Result<()> + 'a;

impl JournalQuery {
    /// Selects all steps of `run`.
    pub fn new(run: RunId) -> Self {
        Self {
            run,
            first_attempt: 1,
            tool_call: None,
        }
    }

    /// True if `record` is a selected step.
    pub fn matches_record(&self, record: &Record) -> bool {
        let is_selected = match (&record.change, self.tool_call) {
            (Change::Step(Step::ToolEnded { key, .. }), Some(tool_call)) => *key == tool_call,
            (Change::Step(Step::Mark { .. }), None) => return true,
            (Change::Step(_), None) => true,
            _ => false,
        };
        is_selected && record.attempt.number >= self.first_attempt
    }
}

/// The durable log. Every call blocks, and a read returns only synced data.
pub trait Store: Send + Sync + 'static {
    /// Appends `writes` in order, atomically for each session, and returns once they would survive
    /// a power failure. Calls are never concurrent.
    fn commit(&self, writes: Vec<Write>) -> Result<()>;

    /// Returns up to `limit` sessions with ids from `first` to `last`, newest first.
    fn sessions(
        &self,
        first: SessionId,
        last: SessionId,
        limit: usize,
    ) -> Result<Vec<SessionSummary>>;

    /// Returns the settings of `session`, or `None` if it does not exist.
    fn spec(&self, session: SessionId) -> Result<Option<SessionSpec>>;

    /// Returns about `limit` records of `session` that follow the cursor `after`, with the
    /// session's summary from the same snapshot.
    fn log(&self, session: SessionId, after: Cursor, limit: usize) -> Result<Option<LogPage>>;

    /// Returns the records of each of `runs`, in order. A run that does not exist has none.
    fn runs(&self, runs: &[RunId]) -> Result<Vec<Vec<(Cursor, Record)>>>;

    /// Like [`Store::log`], but may omit what `projection` does not need.
    fn read_log(
        &self,
        session: SessionId,
        after: Cursor,
        limit: usize,
        _projection: Projection,
    ) -> Result<Option<LogPage>> {
        self.log(session, after, limit)
    }

    /// Like [`Store::runs`], but may omit what `projection` does not need.
    fn read_runs(
        &self,
        runs: &[RunId],
        _projection: Projection,
    ) -> Result<Vec<Vec<(Cursor, Record)>>> {
        self.runs(runs)
    }

    /// Calls `visit_step` for each step that `query` selects, in order. `visit_step` may block.
    fn visit_journal(&self, query: JournalQuery, visit_step: &mut StepVisitor) -> Result<()> {
        let entries = self.runs(&[query.run])?.into_iter().flatten();
        entries
            .filter(|(_, record)| query.matches_record(record))
            .try_for_each(|(_, record)| visit_step(Ok(record)))
    }

    /// Returns the runs of the workflow `workflow_id`, in admission order.
    fn workflow(&self, session: SessionId, workflow_id: &str) -> Result<Vec<RunId>>;

    /// Returns the runs whose latest attempt has not ended, in `session` or else in all sessions.
    fn unfinished(&self, session: Option<SessionId>) -> Result<Vec<RunId>>;

    /// Removes the ended sessions that last changed before the time `before`, except those in
    /// `keep`, and reclaims their disk space.
    ///
    /// One call processes a small batch that starts at `from`. The call returns the removal counts
    /// and the start of the next batch, if there is one. Other sessions may commit meanwhile.
    fn prune(
        &self,
        from: SessionId,
        before: Millis,
        keep: &[SessionId],
    ) -> Result<(Pruned, Option<SessionId>)>;

    /// Returns the size of the store on disk, in bytes.
    fn size(&self) -> Result<u64>;

    /// Frees the memory of the store's caches.
    fn rest(&self) {}

    /// Releases the store's lock. Every later call fails.
    fn close(&self);
}

/// A contiguous range of a session's log.
#[derive(Clone, Debug)]
pub struct LogPage {
    /// The records in order, each with its cursor.
    pub records: Vec<(Cursor, Record)>,
    /// The cursor for the next read, which equals `summary.cursor` at the end of the log.
    pub cursor: Cursor,
    /// The session's summary at the time of the read.
    pub summary: SessionSummary,
}

/// The statistics of a prune.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruned {
    /// The number of sessions removed.
    pub sessions: u64,
    /// The number of runs removed.
    pub runs: u64,
    /// The size of the store before the prune.
    pub bytes_before: u64,
    /// The size of the store after the prune.
    pub bytes_after: u64,
}
