//! The state that all actors of one store share, and their access to that store.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ractor::{ActorId, ActorRef};
use tokio::sync::{Semaphore, oneshot, watch};

use super::messages::PersistenceMessage;
use super::notifier::CommitNotifier;
use super::replay::replay_runs;
use super::retention::Retention;
use super::write_locks::WriteLocks;
use crate::child::ParentToolFactory;
use crate::domain::{Code, Depth, Error, Record, Result, Run, RunId, SessionId};
use crate::ports::attempt_host::CommitReceipt;
use crate::ports::{Store, Write};

pub(crate) struct Engine {
    pub store: Arc<dyn Store>,
    pub notifier: Arc<CommitNotifier>,
    pub retention: Arc<Retention>,
    /// The sessions whose actor accepts new leases.
    pub live_sessions: Mutex<HashMap<SessionId, ActorId>>,
    /// The number of sessions that have an actor.
    pub live_session_count: watch::Sender<usize>,
    pub(super) parent_tools: ParentToolFactory,
    pub(super) write_locks: WriteLocks,
    /// Limits concurrent reads of whole journals, so that resuming many runs leaves cores free.
    pub(super) journal_permits: Semaphore,
    persistence: ActorRef<PersistenceMessage>,
}

impl Engine {
    pub(super) fn new(
        store: Arc<dyn Store>,
        notifier: Arc<CommitNotifier>,
        persistence: ActorRef<PersistenceMessage>,
        parent_tools: ParentToolFactory,
    ) -> Self {
        let core_count = tokio::runtime::Handle::current().metrics().num_workers();
        Self {
            store,
            notifier,
            retention: Arc::default(),
            live_sessions: Mutex::default(),
            live_session_count: watch::Sender::default(),
            parent_tools,
            journal_permits: Semaphore::new(core_count.div_ceil(2)),
            persistence,
            write_locks: WriteLocks::default(),
        }
    }

    /// Queues `write` and `callback`. The callback is dropped uncalled if depute has shut down.
    pub(super) fn queue_commit(
        &self,
        write: Option<Write>,
        callback: impl FnOnce(Result<&dyn Store>) + Send + 'static,
    ) {
        let _ = self
            .persistence
            .cast(PersistenceMessage::Commit(write, Box::new(callback)));
    }

    /// Queues `records` for the log of `session`. The receipt may be dropped.
    pub(super) fn append_records(&self, session: SessionId, records: Vec<Record>) -> CommitReceipt {
        let write = if records.is_empty() {
            None
        } else {
            Some(Write {
                session,
                spec: None,
                records,
            })
        };

        let (sender, receipt) = oneshot::channel();
        self.queue_commit(write, move |commit_result| {
            let _ = sender.send(commit_result.map(|_| ()));
        });
        receipt
    }

    /// Runs `read` on the writer's thread after every write queued so far. `read` must be fast,
    /// because it delays later commits.
    pub(super) async fn read_after_commits<T: Send + 'static>(
        &self,
        read: impl FnOnce(&dyn Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.queue_commit(None, move |commit_result| {
            let _ = sender.send(commit_result.and_then(read));
        });
        self.wait_for_reply(receiver).await
    }

    /// Returns once every write queued so far is durable.
    pub async fn wait_for_commits(&self) -> Result<()> {
        self.read_after_commits(|_| Ok(())).await
    }

    /// Returns an actor's reply, or the reason why the actor dropped the request.
    pub async fn wait_for_reply<T>(&self, receiver: oneshot::Receiver<Result<T>>) -> Result<T> {
        receiver
            .await
            .unwrap_or_else(|_| Err(self.notifier.get_shutdown_error()))
    }

    /// Runs `read` on a blocking thread, without waiting for queued writes.
    pub async fn read_store<T: Send + 'static>(
        &self,
        read: impl FnOnce(&dyn Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        let join_result = tokio::task::spawn_blocking(move || read(&*store)).await;

        join_result.unwrap_or_else(|error| {
            let message = format!("Reading the store failed: {error}.");
            Err(Error::new(Code::PersistenceUnavailable, message))
        })
    }

    /// Loads the runs `run_ids` with the data of a view at `depth`. Fails if one does not exist.
    pub async fn load_runs(&self, run_ids: Vec<RunId>, depth: Depth) -> Result<Vec<Run>> {
        if run_ids.is_empty() {
            return Ok(Vec::new());
        }
        self.read_store(move |store| replay_runs(store, &run_ids, depth))
            .await
    }
}
