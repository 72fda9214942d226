//! The state that all request handlers share.

use std::num::NonZeroUsize;
use std::sync::Arc;

use depute_actors::{Code, Error, Handle, Result, SessionId};
use depute_adapters::Adapters;
use depute_adapters::config::Config;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::clients::ClientRegistry;
use crate::home::Home;
use crate::protocol::{ClientContext, DaemonInfo, Restrictions, StopRequest, VERSION};

/// The number of sessions whose most recent client context is cached.
const CONTEXT_CACHE_CAPACITY: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// The daemon's shared state. Clones refer to the same state.
#[derive(Clone)]
pub struct Daemon {
    /// Has no API keys. To start work, use a handle from [`Self::create_handle`].
    pub handle: Handle,
    pub home: Home,
    pub clients: Arc<ClientRegistry>,
    /// Cancelled to request a shutdown.
    pub shutdown_requested: CancellationToken,
    /// Cancelled after the store is closed.
    pub store_closed: CancellationToken,
    adapters: Adapters,
    restrictions: Arc<Restrictions>,
    context_cache: Arc<Mutex<LruCache<SessionId, Arc<ClientContext>>>>,
    /// The number of existing [`ActivityGuard`]s.
    guard_count: watch::Sender<usize>,
}

/// Suspends the daemon's idle timeout until the guard is dropped.
pub struct ActivityGuard {
    guard_count: watch::Sender<usize>,
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        self.guard_count.send_modify(|count| *count -= 1);
    }
}

impl Daemon {
    /// Opens the store in `home`. The error is `retryable` if another process has the store open.
    pub async fn open(home: Home) -> Result<Self> {
        let adapters = Adapters::new(home.path());
        let handle =
            depute::open_with(home.path(), adapters.build_services(&Config::default())).await?;

        Ok(Self {
            handle,
            home,
            clients: Arc::default(),
            shutdown_requested: CancellationToken::new(),
            store_closed: CancellationToken::new(),
            adapters,
            restrictions: Arc::new(Restrictions::current()),
            context_cache: Arc::new(Mutex::new(LruCache::new(CONTEXT_CACHE_CAPACITY))),
            guard_count: watch::Sender::new(0),
        })
    }

    /// Returns the process id, the version, the restrictions and the number of active sessions.
    pub fn get_info(&self) -> DaemonInfo {
        let live_sessions = *self.handle.watch_live_session_count().borrow();
        DaemonInfo {
            pid: std::process::id(),
            version: VERSION.to_owned(),
            live_sessions,
            restrictions: Some(Restrictions::clone(&self.restrictions)),
        }
    }

    /// Requests a shutdown unless a condition of `request` is unmet, and waits until the store is
    /// closed. Returns the daemon's state before the shutdown.
    pub async fn shut_down(&self, request: &StopRequest) -> Result<DaemonInfo> {
        let info = {
            // This blocks `acquire_activity_guard`, so a new client is counted or sees the shutdown.
            let _guard_count = self.guard_count.borrow();

            if request.if_only_client && self.clients.count_clients() > 1 {
                let message = "`if_only_client` is set, and another client is connected.";
                return Err(Error::new(Code::LogicalRunStillRunning, message));
            }
            let info = self.get_info();
            if request.if_idle && info.live_sessions > 0 {
                let message = format!(
                    "`if_idle` is set, and {} session(s) are active. Wait for the sessions to end.",
                    info.live_sessions
                );
                return Err(Error::new(Code::LogicalRunStillRunning, message));
            }

            self.shutdown_requested.cancel();
            info
        };

        self.store_closed.cancelled().await;
        Ok(info)
    }

    /// Requests a shutdown if no session is active and no [`ActivityGuard`] exists. Returns true if
    /// it did.
    pub fn request_shutdown_if_idle(&self) -> bool {
        // The borrow blocks `acquire_activity_guard`, so a new client is counted or sees the shutdown.
        let guard_count = self.guard_count.borrow();
        let is_idle = *guard_count + *self.handle.watch_live_session_count().borrow() == 0;
        if is_idle {
            self.shutdown_requested.cancel();
        }
        is_idle
    }

    /// Returns a guard that prevents the daemon from becoming idle.
    pub fn acquire_activity_guard(&self) -> ActivityGuard {
        self.guard_count.send_modify(|count| *count += 1);
        ActivityGuard {
            guard_count: self.guard_count.clone(),
        }
    }

    /// Subscribes to the number of existing [`ActivityGuard`]s.
    pub fn watch_guard_count(&self) -> watch::Receiver<usize> {
        self.guard_count.subscribe()
    }

    /// Creates a handle whose sessions use the configuration and API keys of `context`.
    pub fn create_handle(&self, context: &ClientContext) -> Result<Handle> {
        let config = context.parse_config()?;
        Ok(self
            .handle
            .with_services(|_| self.adapters.build_services(&config)))
    }

    /// Caches `context` for later requests on `session_id` that contain no context.
    pub fn cache_context(&self, session_id: SessionId, context: Arc<ClientContext>) {
        self.context_cache.lock().put(session_id, context);
    }

    /// Returns the cached context of `session_id`. Reading does not change the eviction order.
    pub fn get_cached_context(&self, session_id: SessionId) -> Option<Arc<ClientContext>> {
        self.context_cache.lock().peek(&session_id).cloned()
    }

    /// True if the API keys of `session_id` are in memory, so its requests need no `context`.
    pub fn has_api_keys(&self, session_id: SessionId) -> bool {
        self.handle.is_live(session_id) || self.context_cache.lock().contains(&session_id)
    }
}
