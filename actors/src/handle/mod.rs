//! The public API, used by hosts and by every interface.

mod changes;
mod export;
mod parent;
mod prune;
mod queries;
mod root_guard;
mod session;
mod views;
mod watcher;

use std::sync::Arc;

use ractor::Actor;
use tokio::sync::{oneshot, watch};

pub use self::export::Exported;
use self::root_guard::RootGuard;
pub use self::session::{Retry, Session};
pub use self::watcher::Watcher;
use crate::actors::engine::Engine;
use crate::actors::errors::build_shutdown_error;
use crate::actors::messages::{ReplySender, RootMessage, SpecUpdate};
use crate::actors::root::{RootActor, RootMailbox};
use crate::child::{ParentToolFactory, Services, Settings};
use crate::domain::{Cursor, Error, Result, Role, SessionId, SessionSpec, Task};
use crate::ports::Store;

/// An open store and its actors. Clones share the actors, which shut down when the last `Handle`
/// and [`Session`] are dropped.
#[derive(Clone)]
pub struct Handle {
    engine: Arc<Engine>,
    root: Arc<RootGuard>,
    services: Services,
}

impl Handle {
    /// Implements [`Handle::start`]. `parent_tools` creates the tools of parent models.
    pub(crate) async fn start_actors(
        store: Arc<dyn Store>,
        services: Services,
        parent_tools: ParentToolFactory,
    ) -> Result<Self> {
        let root_actor = RootActor {
            store,
            parent_tools,
        };
        let (root_actor, _) = RootActor::spawn(None, root_actor, ())
            .await
            .map_err(|_| build_shutdown_error())?;
        let root = Arc::new(RootGuard::new(root_actor));

        let (sender, receiver) = oneshot::channel();
        root.send_message(RootMessage::OpenStore(sender));
        let engine = receiver.await.map_err(|_| build_shutdown_error())??;

        Ok(Self {
            engine,
            root,
            services,
        })
    }

    /// Returns a handle on the same store whose sessions use the services that `update` returns,
    /// for example with a host's tools or another client's API keys.
    pub fn with_services(&self, update: impl FnOnce(Services) -> Services) -> Self {
        Self {
            services: update(self.services.clone()),
            engine: self.engine.clone(),
            root: self.root.clone(),
        }
    }

    /// The services that this handle's sessions use.
    pub fn services(&self) -> &Services {
        &self.services
    }

    /// Creates a session, which is stored together with its first run.
    pub async fn session(&self, spec: SessionSpec) -> Result<Session> {
        let settings = Box::new(Settings::new(spec, self.services.clone())?);
        let lease = self
            .call_root(|reply| RootMessage::CreateSession(settings, reply))
            .await?;
        Ok(Session::new(
            lease,
            self.services.clone(),
            self.root.clone(),
        ))
    }

    /// Opens a stored session in order to retry, resume or add runs. `update_spec` modifies its
    /// stored settings. Attempts that the result queues use this handle's services, and those that
    /// are already queued keep their own.
    pub async fn attach(
        &self,
        id: SessionId,
        update_spec: impl FnOnce(&mut SessionSpec) + Send + 'static,
    ) -> Result<Session> {
        self.open_session(id, Some(Box::new(update_spec))).await
    }

    /// Opens a session without modifying it, in order to wait, cancel or resolve approval requests.
    /// Attempts that the result queues use this handle's services.
    pub async fn find(&self, id: SessionId) -> Result<Session> {
        self.open_session(id, None).await
    }

    /// True if the session has an actor, and therefore still has its services.
    pub fn is_live(&self, id: SessionId) -> bool {
        self.engine.live_sessions.lock().contains_key(&id)
    }

    /// Returns a receiver of the number of sessions that have an actor. The number is 0 when no run
    /// is unfinished and no [`Session`] exists.
    pub fn watch_live_session_count(&self) -> watch::Receiver<usize> {
        self.engine.live_session_count.subscribe()
    }

    /// Subscribes to the events of session `id` after the cursor `after`. 0 selects all events.
    pub fn subscribe(&self, id: SessionId, after: Cursor) -> Watcher {
        Watcher::new(self.engine.clone(), id, after)
    }

    /// Returns a receiver that is notified after every commit, for refreshing a session listing.
    pub fn watch_commits(&self) -> watch::Receiver<()> {
        self.engine.notifier.any_session.subscribe()
    }

    /// Frees the memory of the store's caches. A host can call this before an idle period.
    pub async fn rest(&self) {
        let store = self.engine.store.clone();
        let _ = tokio::task::spawn_blocking(move || store.rest()).await;
    }

    /// Waits until the store stops accepting writes, and returns the reason: a store failure or a
    /// shutdown.
    pub async fn closed(&self) -> Error {
        self.engine.notifier.wait_for_failure().await
    }

    /// Ends unfinished runs as `INTERRUPTED`, so that they can be resumed, and closes the store.
    pub async fn shut_down(&self) -> Result<()> {
        self.call_root(|reply| RootMessage::ShutDown(Some(reply)))
            .await
    }

    async fn open_session(
        &self,
        id: SessionId,
        update_spec: Option<SpecUpdate>,
    ) -> Result<Session> {
        let _retention_guard = self.retain_stored_session(id).await?;
        let services = Box::new(self.services.clone());
        let lease = self
            .call_root(|reply| RootMessage::AttachSession(id, services, update_spec, reply))
            .await?;
        Ok(Session::new(
            lease,
            self.services.clone(),
            self.root.clone(),
        ))
    }

    /// Sends a request to the root actor, and waits for its reply.
    async fn call_root<T>(
        &self,
        build_message: impl FnOnce(ReplySender<T>) -> RootMailbox,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.root.send_message(build_message(sender));
        self.engine.wait_for_reply(receiver).await
    }
}

impl Services {
    /// Validates `tasks` as a new session with `spec` would, without accessing a store. The error
    /// lists every problem.
    pub async fn check_tasks(&self, spec: SessionSpec, tasks: Vec<Task>) -> Result<()> {
        let settings = Settings::new(spec, self.clone())?;
        settings.admit_tasks(tasks, Role::Child).await?;
        Ok(())
    }
}
