//! The services that an executing attempt needs from its session.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::domain::{Error, Record, Request, Result, StepKey, ToolResult};
use crate::rules::attempt::budget::{BudgetDecision, LedgerEntry};

/// Receives the result of a commit. The channel closes without a result if the writer has stopped.
pub(crate) type CommitReceipt = oneshot::Receiver<Result<()>>;

/// The only interface between one attempt and its session.
///
/// Every parameter is plain data, with no channel, lock or callback, so that an implementation can
/// serialize it and send it to another process.
pub(crate) trait AttemptHost: Any + Send + Sync {
    /// Queues `records` for a commit before returning, so that commits follow the order of calls.
    ///
    /// The receipt resolves once these and all earlier records are durable, and may be dropped.
    fn append_records(&self, records: Vec<Record>) -> CommitReceipt;

    /// Returns the reason why a [`CommitReceipt`] closed without a result.
    fn get_shutdown_error(&self) -> Error;

    /// Reads the committed steps of the attempt's journal, in order, after the marks of earlier
    /// attempts. Each tool result is truncated or dropped as it was for the model.
    fn load_journal(&self) -> BoxFuture<'_, Result<Vec<Record>>>;

    /// Reads the untruncated result of the call `key` from the attempt's journal.
    fn load_tool_result(&self, key: StepKey) -> BoxFuture<'_, Result<Option<ToolResult>>>;

    /// Adds `entry` to the session's ledger, unless the decision is to wait. Fails if the session's
    /// budget does not allow it.
    fn reserve_budget(&self, entry: &LedgerEntry) -> Result<BudgetDecision>;

    /// Resolves once a request of the session ends after this call, even if it is polled later.
    fn wait_for_request_end(&self) -> BoxFuture<'_, ()>;

    /// Adds `entry` to the session's ledger without checking the budget.
    fn record_usage(&self, entry: &LedgerEntry);

    /// Acquires the write lock of `workspace` if it is free. Returns true on success.
    fn try_acquire_write_lock(&self, workspace: &Path) -> bool;

    /// Waits for the write lock of `workspace`. The attempt yields its slot during the wait.
    ///
    /// If `has_live_program` is true, no other writer starts in that slot.
    fn acquire_write_lock<'a>(
        &'a self,
        workspace: &'a Path,
        has_live_program: bool,
    ) -> BoxFuture<'a, Result<()>>;

    /// Releases the write lock, if the attempt holds it.
    fn release_write_lock(&self);

    /// Returns the approver's decision on `request`. Never resolves if there is no approver.
    fn wait_for_approval<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, bool>;

    /// Requests that the attempt be aborted, and end with `error`.
    fn halt_attempt(&self, error: Error);

    /// The values that the session's attempts in this process share.
    fn session_values(&self) -> &SessionValues;
}

/// A type map for the state that runtimes and tools keep for one session.
#[derive(Default)]
pub(crate) struct SessionValues(Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>);

impl SessionValues {
    /// Returns the value of type `T`, which is created on first use.
    pub fn get_or_default<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut values = self.0.lock();
        let value = values
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Arc::new(T::default()));

        value
            .clone()
            .downcast()
            .expect("each value is stored under its own `TypeId`")
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
