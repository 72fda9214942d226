//! The client side of the daemon's API.

mod launch;
mod transport;

use std::io::ErrorKind;
use std::time::Duration;

use axum::body::Bytes;
use depute_actors::{Code, Depth, Error, Result, SessionView, Update};
use futures::{Stream, StreamExt};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sse_stream::SseStream;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::time::{Instant, timeout};

use self::transport::{Transport, build_disconnect_error, decode_json};
use crate::error::wrap_error;
use crate::home::Home;
use crate::protocol::{
    ActionRequest, ApprovalResponse, CLOSED_EVENT, ClientContext, DaemonInfo, ErrorResponse,
    Restrictions, StopRequest, UpdatesQuery, VERSION,
};
use crate::terminal::output::print_notice;

/// The timeout for the daemon's first response, and for a stopping daemon to exit.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(10);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(5);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);

/// A connection to the daemon. The daemon is not idle while a client exists.
pub struct Client {
    pub daemon_info: DaemonInfo,
    transport: Transport,
    /// A dataless connection that suspends the daemon's idle timeout, and reaches EOF on shutdown.
    keep_alive_stream: UnixStream,
}

impl Client {
    /// Calls [`Self::connect`] with the state directory that the environment selects.
    pub async fn connect_default() -> Result<Self> {
        Self::connect(&Home::from_environment()?).await
    }

    /// Like [`Self::connect_default`], for a command that can start runs. A daemon with a
    /// restriction that this process lacks is replaced if it is idle, and reported otherwise.
    pub async fn connect_for_work() -> Result<Self> {
        let home = Home::from_environment()?;
        let restrictions = Restrictions::current();
        let find_excess_restriction = |client: &Self| {
            let daemon_restrictions = client.daemon_info.restrictions.as_ref()?;
            daemon_restrictions.find_excess_restriction(&restrictions)
        };

        let client = Self::connect(&home).await?;
        if find_excess_restriction(&client).is_none() {
            return Ok(client);
        }

        let request = StopRequest {
            if_idle: true,
            if_only_client: true,
        };
        let _ = client.stop_daemon(request).await;

        let client = Self::connect(&home).await?;
        if let Some(restriction) = find_excess_restriction(&client) {
            print_notice(&format!(
                "warning: The daemon (process {}) was started with {restriction}, which can also \
                 restrict this command's runs. It is in use, so it was not replaced. \
                 `depute daemon stop` interrupts its sessions.",
                client.daemon_info.pid
            ));
        }
        Ok(client)
    }

    /// Connects to a daemon of this version for `home`, and spawns one if none is running.
    pub async fn connect(home: &Home) -> Result<Self> {
        if let Some(client) = Self::connect_if_compatible(home).await? {
            return Ok(client);
        }

        let _start_lock = launch::acquire_start_lock(home).await?;
        let deadline = Instant::now() + DAEMON_TIMEOUT;
        let mut retry_delay = INITIAL_RETRY_DELAY;

        loop {
            if let Some(client) = Self::connect_if_compatible(home).await? {
                return Ok(client);
            }

            let error = match launch::spawn_daemon(home).await {
                Ok(()) => match Self::connect_if_compatible(home).await? {
                    Some(client) => return Ok(client),
                    None => build_disconnect_error(home),
                },
                Err(error) => error,
            };

            // The previous daemon holds the store lock until its shutdown is complete.
            if !error.retryable || Instant::now() > deadline {
                return Err(error);
            }

            tokio::time::sleep(retry_delay).await;
            retry_delay = (retry_delay * 2).min(MAX_RETRY_DELAY);
        }
    }

    /// Connects to the running daemon if it has this version. A daemon of another version is
    /// stopped if it is idle, and causes an error otherwise.
    async fn connect_if_compatible(home: &Home) -> Result<Option<Self>> {
        let Some(client) = Self::connect_if_running(home).await? else {
            return Ok(None);
        };

        let DaemonInfo { pid, version, .. } = &client.daemon_info;
        if version == VERSION {
            return Ok(Some(client));
        }

        let message = format!(
            "This is depute {VERSION}, but depute {version} (process {pid}) has the store open and \
             has active sessions. Wait for the sessions to end, or interrupt them with \
             `depute daemon stop` and resume them."
        );

        match client
            .stop_daemon(StopRequest {
                if_idle: true,
                if_only_client: false,
            })
            .await
        {
            Err(error) if error.code != Code::Interrupted => {
                Err(Error::new(Code::RuntimeError, message).retryable())
            }
            _ => Ok(None),
        }
    }

    /// Connects to the running daemon, regardless of its version. Returns `None` if no daemon is
    /// running.
    pub async fn connect_if_running(home: &Home) -> Result<Option<Self>> {
        let socket_path = home.get_socket_path()?;
        let keep_alive_stream = match UnixStream::connect(&socket_path).await {
            Ok(stream) => stream,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(home.build_error(&error));
            }
            Err(_) => return Ok(None),
        };

        // Requests contain API keys, so the listening process must belong to this user.
        let peer = keep_alive_stream.peer_cred().ok();
        if peer.is_some_and(|peer| peer.uid() != rustix::process::geteuid().as_raw()) {
            let reason = format!(
                "a process of another user is listening on {}",
                socket_path.display()
            );
            return Err(home.build_error(&reason));
        }

        let transport = Transport::new(home, socket_path)?;
        let request = transport.build_request(Method::GET, &["owner"]);
        let Ok(result) = timeout(DAEMON_TIMEOUT, transport.fetch_json(request)).await else {
            let pid = peer.and_then(|peer| peer.pid()).unwrap_or_default();
            let message = format!(
                "The daemon (process {pid}) did not respond within {DAEMON_TIMEOUT:?}. \
                 Terminate process {pid}, and try again."
            );
            return Err(Error::new(Code::RuntimeError, message));
        };

        match result {
            Ok(daemon_info) => Ok(Some(Self {
                daemon_info,
                transport,
                keep_alive_stream,
            })),
            Err(error) if error.code == Code::Interrupted => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Stops the daemon, and waits until it has closed the store and this connection.
    pub async fn stop_daemon(mut self, request: StopRequest) -> Result<DaemonInfo> {
        let daemon_info = self.post_json(&["owner", "stop"], &request).await?;

        drop(self.transport);
        let _ = timeout(DAEMON_TIMEOUT, self.keep_alive_stream.read_u8()).await;

        Ok(daemon_info)
    }

    /// Sends a `GET` request. `path` contains the segments that follow `/api`.
    pub async fn get_json<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        let request = self.transport.build_request(Method::GET, path).query(query);
        self.transport.fetch_json(request).await
    }

    /// Sends a `POST` request. `path` contains the segments that follow `/api`.
    pub async fn post_json<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        decode_json(&self.post_for_bytes(path, body).await?)
    }

    /// Like [`Self::post_json`], for a response that is not JSON.
    pub async fn post_for_bytes(&self, path: &[&str], body: &impl Serialize) -> Result<Bytes> {
        let body = serde_json::to_vec(body).map_err(wrap_error("Cannot serialize the request"))?;
        let request = self
            .transport
            .build_request(Method::POST, path)
            .header(CONTENT_TYPE, "application/json")
            .body(body);

        let response = self.transport.send_request(request).await?;
        response
            .bytes()
            .await
            .map_err(|_| self.build_disconnect_error())
    }

    /// Returns the view of the session or run `id`.
    pub async fn get_view(&self, id: &str, depth: Depth) -> Result<SessionView> {
        self.get_json(&["sessions", id], &[("depth", depth)]).await
    }

    /// Approves or denies the pending request that `id` identifies.
    pub async fn send_decision(
        &self,
        id: &str,
        approved: bool,
        context: Option<ClientContext>,
    ) -> Result<ApprovalResponse> {
        let endpoint = if approved { "approve" } else { "deny" };
        self.post_json(&[endpoint, id], &ActionRequest { context })
            .await
    }

    /// Sends a `GET` request for `path`, and returns the response body as a stream of chunks.
    pub async fn stream_body(&self, path: &[&str]) -> Result<impl Stream<Item = Result<Bytes>>> {
        let request = self.transport.build_request(Method::GET, path);
        let response = self.transport.send_request(request).await?;

        Ok(response
            .bytes_stream()
            .map(|chunk| chunk.map_err(|_| self.build_disconnect_error())))
    }

    /// Subscribes to the updates of the session or run `id`.
    pub async fn stream_updates(
        &self,
        id: &str,
        query: UpdatesQuery,
    ) -> Result<impl Stream<Item = Result<Update>>> {
        let path = ["sessions", id, "updates"];
        let request = self
            .transport
            .build_request(Method::GET, &path)
            .query(&query);
        let response = self.transport.send_request(request).await?;

        let events = SseStream::from_bytes_stream(response.bytes_stream());
        Ok(events.map(|event| {
            let event = event.map_err(|_| self.build_disconnect_error())?;
            let data = event.data.unwrap_or_default();

            match event.event.as_deref() {
                Some(CLOSED_EVENT) => Err(decode_json::<ErrorResponse>(data.as_bytes())?.error),
                _ => decode_json(data.as_bytes()),
            }
        }))
    }

    /// Builds the error for a daemon that closed the connection without sending an error.
    pub fn build_disconnect_error(&self) -> Error {
        build_disconnect_error(&self.transport.home)
    }
}
