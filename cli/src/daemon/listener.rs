//! Serves the Unix socket, and authorizes each connection by its peer credentials.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::serve::{IncomingStream, Listener};
use depute_actors::{Code, Error};
use depute_adapters::process::is_spawned_process;
use tokio::net::{UnixListener, UnixStream};

use super::clients::ClientProcess;
use super::state::{ActivityGuard, Daemon};
use crate::protocol::ErrorResponse;

const OTHER_USER_MESSAGE: &str =
    "This store belongs to another user. Set DEPUTE_HOME to a directory that you own.";
const CHILD_AGENT_MESSAGE: &str =
    "A child agent cannot use depute. Do the task yourself, or report what you need.";

/// Serves `router` until a shutdown is requested and all in-flight requests have completed.
pub async fn serve_socket(daemon: Daemon, listener: UnixListener, router: Router) {
    let service = router
        .layer(from_fn(reject_unauthorized_peer))
        .into_make_service_with_connect_info::<PeerInfo>();
    let shutdown_signal = daemon.shutdown_requested.clone().cancelled_owned();

    let _ = axum::serve(PeerCheckedListener { daemon, listener }, service)
        .with_graceful_shutdown(shutdown_signal)
        .await;
}

/// A listener that checks the peer credentials of each accepted connection.
struct PeerCheckedListener {
    daemon: Daemon,
    listener: UnixListener,
}

/// The result of the peer check, which is dropped when the connection closes.
#[derive(Clone)]
struct PeerInfo {
    /// `None` if the peer is authorized.
    rejection_message: Option<&'static str>,
    client: Arc<ClientProcess>,
    _activity_guard: Arc<ActivityGuard>,
}

impl PeerCheckedListener {
    /// Fails if the peer belongs to another user, or is a child agent or a descendant of one.
    fn authorize_peer(&self, stream: &UnixStream) -> Result<(), &'static str> {
        let peer = stream.peer_cred().map_err(|_| OTHER_USER_MESSAGE)?;
        if peer.uid() != rustix::process::geteuid().as_raw() {
            return Err(OTHER_USER_MESSAGE);
        }

        match peer.pid() {
            Some(pid) if !is_spawned_process(self.daemon.home.path(), pid.cast_unsigned()) => {
                Ok(())
            }
            _ => Err(CHILD_AGENT_MESSAGE),
        }
    }
}

impl Listener for PeerCheckedListener {
    type Io = UnixStream;
    type Addr = PeerInfo;

    async fn accept(&mut self) -> (UnixStream, PeerInfo) {
        let (stream, _) = Listener::accept(&mut self.listener).await;
        let pid = stream.peer_cred().ok().and_then(|peer| peer.pid());
        let peer_info = PeerInfo {
            client: self
                .daemon
                .clients
                .register_connection(pid.unwrap_or_default()),
            rejection_message: self.authorize_peer(&stream).err(),
            _activity_guard: Arc::new(self.daemon.acquire_activity_guard()),
        };

        (stream, peer_info)
    }

    fn local_addr(&self) -> std::io::Result<PeerInfo> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

impl Connected<IncomingStream<'_, PeerCheckedListener>> for PeerInfo {
    fn connect_info(stream: IncomingStream<'_, PeerCheckedListener>) -> Self {
        stream.remote_addr().clone()
    }
}

impl fmt::Debug for PeerInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PeerInfo")
            .field("rejection_message", &self.rejection_message)
            .finish()
    }
}

async fn reject_unauthorized_peer(
    ConnectInfo(peer_info): ConnectInfo<PeerInfo>,
    mut request: Request,
    next: Next,
) -> Result<Response, ErrorResponse> {
    if let Some(message) = peer_info.rejection_message {
        return Err(Error::new(Code::AuthForbidden, message).into());
    }

    request.extensions_mut().insert(peer_info.client.clone());
    Ok(next.run(request).await)
}
