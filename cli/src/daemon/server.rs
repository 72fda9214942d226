//! The daemon's lifecycle: binding the socket, serving, the idle timeout and shutdown.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use depute_actors::Result;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::api::{self, ApiState};
use super::contexts::ClientKind;
use super::file_identity::FileIdentity;
use super::listener::serve_socket;
use super::memory::release_idle_memory;
use super::state::Daemon;
use super::web::WebServer;
use crate::home::Home;

/// The timeout for sending the shutdown error to open connections.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The minimum idle timeout before the first connection, which the spawning client has yet to open.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// The interval between checks that the state directory still exists.
const DIRECTORY_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The maximum size of a request body on the socket.
const MAX_BODY_BYTES: usize = 256 << 20;

/// A daemon that has opened the store and bound its socket.
pub struct DaemonServer {
    daemon: Daemon,
    listener: UnixListener,
    socket_file: FileIdentity,
    store_directory: FileIdentity,
}

impl DaemonServer {
    /// Opens the store in `home`, and binds the socket. The error is `retryable` if another process
    /// has the store open.
    pub async fn bind(home: Home) -> Result<Self> {
        let socket_path = home.get_socket_path()?;
        let daemon = Daemon::open(home).await?;
        let to_home_error = |error: std::io::Error| daemon.home.build_error(&error);

        // Only the holder of the store lock binds the socket, so an existing file is stale.
        let _ = std::fs::remove_file(&socket_path);
        let listener = UnixListener::bind(&socket_path).map_err(to_home_error)?;
        std::fs::set_permissions(&socket_path, Permissions::from_mode(0o600))
            .map_err(to_home_error)?;

        let socket_file = FileIdentity::read(socket_path).map_err(to_home_error)?;
        let store_directory =
            FileIdentity::read(daemon.home.path().join("store")).map_err(to_home_error)?;

        Ok(Self {
            daemon,
            listener,
            socket_file,
            store_directory,
        })
    }

    /// Returns the token whose cancellation stops [`Self::serve_requests`].
    pub fn get_shutdown_token(&self) -> CancellationToken {
        self.daemon.shutdown_requested.clone()
    }

    /// Serves requests until a shutdown is requested, the daemon has been idle for `idle_timeout`,
    /// a write to the store fails, or the store is removed.
    pub async fn serve_requests(self, idle_timeout: Duration) {
        let Self {
            daemon,
            listener,
            socket_file,
            store_directory,
        } = self;
        let guard_count = daemon.watch_guard_count();
        let web_server = WebServer::restore(daemon.clone()).await;
        let router = build_socket_router(daemon.clone(), web_server);
        let socket_task = tokio::spawn(serve_socket(daemon.clone(), listener, router));

        tokio::select! {
            () = wait_until_removed(&store_directory) => {
                tracing::warn!("stopping: the store was removed or replaced");
            }
            () = daemon.shutdown_requested.cancelled() => {
                tracing::info!("stopping: shutdown requested");
            }
            () = wait_until_idle(&daemon, guard_count, idle_timeout) => {
                tracing::info!("stopping: idle timeout ({idle_timeout:?}) expired");
            }
            error = daemon.handle.closed() => tracing::error!("stopping: {error}"),
        }

        daemon.shutdown_requested.cancel();
        // If the state directory was replaced, the path is that of another daemon's socket.
        if socket_file.is_unchanged() {
            let _ = std::fs::remove_file(socket_file.path());
        }
        if let Err(error) = daemon.handle.shut_down().await {
            tracing::error!("{error}");
        }

        #[cfg(feature = "otel")]
        let _ = tokio::task::spawn_blocking(super::telemetry::flush_spans).await;

        daemon.store_closed.cancel();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE_PERIOD, socket_task).await;
    }
}

fn build_socket_router(daemon: Daemon, web_server: WebServer) -> Router {
    let routes = api::build_socket_routes().merge(web_server.into_socket_routes());

    api::add_not_found_fallback(routes)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(ApiState {
            daemon,
            client_kind: ClientKind::Socket,
        })
}

async fn wait_until_removed(file: &FileIdentity) {
    while file.is_unchanged() {
        tokio::time::sleep(DIRECTORY_CHECK_INTERVAL).await;
    }
}

/// Requests a shutdown after `idle_timeout` has elapsed with no active session and no activity
/// guard. `guard_count` must have been subscribed before the first connection was accepted.
async fn wait_until_idle(
    daemon: &Daemon,
    mut guard_count: watch::Receiver<usize>,
    idle_timeout: Duration,
) {
    let mut session_count = daemon.handle.watch_live_session_count();
    let first_timeout = FIRST_CONNECTION_TIMEOUT.saturating_sub(idle_timeout);
    let _ = tokio::time::timeout(first_timeout, guard_count.changed()).await;

    loop {
        let is_idle = *session_count.borrow_and_update() + *guard_count.borrow_and_update() == 0;
        let release_memory = async {
            release_idle_memory(&daemon.handle).await;
            // Completing this future would restart the loop, which resets `idle_timeout`.
            std::future::pending::<()>().await;
        };

        tokio::select! {
            biased;
            _ = session_count.changed() => {}
            _ = guard_count.changed() => {}
            () = tokio::time::sleep(idle_timeout), if is_idle => {
                if daemon.request_shutdown_if_idle() {
                    return;
                }
            }
            () = release_memory, if is_idle => {}
        }
    }
}
