//! The store's only writer. It commits all queued writes as one batch, then runs their callbacks.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::messages::{CommitCallback, PersistenceMessage};
use super::notifier::CommitNotifier;
use crate::domain::{Code, Error, Result};
use crate::ports::{Store, Write};

pub(super) struct PersistenceActor {
    pub store: Arc<dyn Store>,
    pub notifier: Arc<CommitNotifier>,
}

#[derive(Default)]
pub(super) struct PersistenceState {
    queued_writes: Vec<Write>,
    queued_callbacks: Vec<CommitCallback>,
    is_committing: bool,
}

impl Actor for PersistenceActor {
    type Msg = PersistenceMessage;
    type State = PersistenceState;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<PersistenceMessage>,
        (): (),
    ) -> Result<PersistenceState, ActorProcessingErr> {
        Ok(PersistenceState::default())
    }

    async fn handle(
        &self,
        self_ref: ActorRef<PersistenceMessage>,
        message: PersistenceMessage,
        state: &mut PersistenceState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            PersistenceMessage::Commit(write, callback) => {
                if let Some(write) = write {
                    state.queued_writes.push(write);
                }
                state.queued_callbacks.push(callback);
            }
            PersistenceMessage::BatchFinished => state.is_committing = false,
        }

        if !state.is_committing && !state.queued_callbacks.is_empty() {
            self.spawn_batch(self_ref, state);
        }
        Ok(())
    }
}

impl PersistenceActor {
    /// Commits the queued writes on a blocking thread, which sends `BatchFinished` at the end.
    fn spawn_batch(&self, self_ref: ActorRef<PersistenceMessage>, state: &mut PersistenceState) {
        state.is_committing = true;
        let writes = mem::take(&mut state.queued_writes);
        let callbacks = mem::take(&mut state.queued_callbacks);
        let store = self.store.clone();
        let notifier = self.notifier.clone();

        tokio::task::spawn_blocking(move || {
            let commit_result = commit_batch(&*store, &notifier, writes);

            for callback in callbacks {
                // A callback that panics drops its reply channel, which fails only its own caller.
                let argument = commit_result.clone().map(|()| &*store);
                let _ = catch_unwind(AssertUnwindSafe(|| callback(argument)));
            }
            let _ = self_ref.cast(PersistenceMessage::BatchFinished);
        });
    }
}

/// Commits `writes`, unless an earlier commit failed: a record may depend on one that was lost.
fn commit_batch(store: &dyn Store, notifier: &CommitNotifier, writes: Vec<Write>) -> Result<()> {
    notifier.check_writable()?;
    if writes.is_empty() {
        return Ok(());
    }

    let sessions: Vec<_> = writes.iter().map(|write| write.session).collect();
    let result = catch_unwind(AssertUnwindSafe(|| store.commit(writes))).unwrap_or_else(|_| {
        let message = "The store panicked during a commit. Open it again.";
        Err(Error::new(Code::PersistenceUnavailable, message))
    });

    match &result {
        Ok(()) => notifier.notify_sessions(&sessions),
        Err(error) => notifier.set_failure(error.clone()),
    }
    result
}
