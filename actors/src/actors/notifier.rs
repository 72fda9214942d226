//! Notifications of commits and of the store's failure.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::errors::build_shutdown_error;
use crate::domain::{Error, Result, SessionId};

/// Wakes watchers after a commit. They read the store themselves, so a slow watcher misses no
/// record and delays no writer.
#[derive(Default)]
pub(crate) struct CommitNotifier {
    session_senders: Mutex<HashMap<SessionId, watch::Sender<()>>>,
    /// Signalled by a commit to any session.
    pub any_session: watch::Sender<()>,
    /// The reason why no more writes are possible.
    failure: watch::Sender<Option<Error>>,
}

impl CommitNotifier {
    /// Returns a receiver that is signalled by each commit to `session`.
    pub fn subscribe(&self, session: SessionId) -> watch::Receiver<()> {
        let mut senders = self.session_senders.lock();
        senders.retain(|_, sender| !sender.is_closed());
        senders.entry(session).or_default().subscribe()
    }

    pub fn notify_sessions(&self, changed_sessions: &[SessionId]) {
        let senders = self.session_senders.lock();
        for session in changed_sessions {
            if let Some(sender) = senders.get(session) {
                sender.send_replace(());
            }
        }
        self.any_session.send_replace(());
    }

    /// Stores `error` as the failure, unless a failure is already stored.
    pub fn set_failure(&self, error: Error) {
        self.failure.send_modify(|failure| {
            failure.get_or_insert(error);
        });
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.borrow().clone()
    }

    /// Returns the stored failure as `Err`, or `Ok` if the store is writable.
    pub fn check_writable(&self) -> Result<()> {
        match self.failure() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Returns the reason why an actor dropped a request: the failure, or else a shutdown.
    pub fn get_shutdown_error(&self) -> Error {
        self.failure().unwrap_or_else(build_shutdown_error)
    }

    /// Waits until no more writes are possible, and returns the reason.
    pub async fn wait_for_failure(&self) -> Error {
        let _ = self.failure.subscribe().wait_for(Option::is_some).await;
        self.get_shutdown_error()
    }
}
