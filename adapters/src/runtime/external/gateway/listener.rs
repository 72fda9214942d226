//! The loopback listener, which authenticates requests and dispatches them by token to attempts.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::codec::Wire;

const MAX_REQUEST_BYTES: usize = 128 << 20;
const LISTEN_BACKLOG: u32 = 1024;

/// The request channel of each running attempt, by token.
type TokenTable = Arc<Mutex<HashMap<String, mpsc::Sender<GatewayRequest>>>>;

/// The gateway's listener, which starts when the first token is issued. Clones share the state.
#[derive(Clone, Default)]
pub(crate) struct Gateway {
    tokens: TokenTable,
    server: Arc<Mutex<Option<HttpServer>>>,
}

struct HttpServer {
    url: String,
    task: AbortOnDropHandle<io::Result<()>>,
}

/// One attempt's credential for the gateway. `Drop` revokes the token.
pub(crate) struct GatewayToken {
    /// The base URL of the gateway.
    pub url: String,
    /// The value that the program sends as its API key.
    pub secret: String,
    pub(super) requests: tokio::sync::Mutex<mpsc::Receiver<GatewayRequest>>,
    gateway: Gateway,
}

/// An authenticated request from a program.
pub(super) struct GatewayRequest {
    pub api_format: Wire,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub response_sender: oneshot::Sender<Response>,
}

impl Gateway {
    /// Issues a token for one attempt, and starts the listener if necessary.
    pub fn issue_token(&self) -> io::Result<GatewayToken> {
        let mut server = self.server.lock();
        // The task ends with its Tokio runtime, which a host may replace.
        let url = match &*server {
            Some(server) if !server.task.is_finished() => server.url.clone(),
            _ => server.insert(self.start_server()?).url.clone(),
        };

        let secret = format!("depute-{}", uuid::Uuid::new_v4().simple());
        let (sender, receiver) = mpsc::channel(1);
        self.tokens.lock().insert(secret.clone(), sender);

        Ok(GatewayToken {
            url,
            secret,
            requests: receiver.into(),
            gateway: self.clone(),
        })
    }

    fn start_server(&self) -> io::Result<HttpServer> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let url = format!("http://{}", socket.local_addr()?);
        let listener = socket
            .listen(LISTEN_BACKLOG)?
            .tap_io(|stream| _ = stream.set_nodelay(true));

        let router = axum::Router::new()
            .fallback(dispatch_request)
            .with_state(self.tokens.clone());
        let task = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(HttpServer {
            url,
            task: AbortOnDropHandle::new(task),
        })
    }
}

impl Drop for GatewayToken {
    fn drop(&mut self) {
        self.gateway.tokens.lock().remove(&self.secret);
    }
}

async fn dispatch_request(State(tokens): State<TokenTable>, request: Request) -> Response {
    let (parts, body) = request.into_parts();

    let request_sender =
        get_token(&parts.headers).and_then(|token| tokens.lock().get(token).cloned());
    let Some(request_sender) = request_sender else {
        return build_unauthorized_response();
    };

    let api_format = [Wire::Messages, Wire::Responses]
        .into_iter()
        .find(|api_format| parts.uri.path() == api_format.path());
    let (Some(api_format), Method::POST) = (api_format, parts.method.clone()) else {
        let message = format!(
            "The gateway accepts only POST /v1/messages and POST /responses, got {} {}.",
            parts.method,
            parts.uri.path()
        );
        return build_error_response(StatusCode::NOT_FOUND, &message);
    };

    let Ok(body) = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await else {
        let limit_mib = MAX_REQUEST_BYTES >> 20;
        let message = format!("The request body exceeds {limit_mib} MiB, or is incomplete.");
        return build_error_response(StatusCode::PAYLOAD_TOO_LARGE, &message);
    };

    let (response_sender, response_receiver) = oneshot::channel();
    let request = GatewayRequest {
        api_format,
        headers: parts.headers,
        body,
        response_sender,
    };
    // If the attempt has ended, the request is dropped and `response_receiver` fails.
    _ = request_sender.send(request).await;
    response_receiver
        .await
        .unwrap_or_else(|_| build_unauthorized_response())
}

/// Returns the token in the `x-api-key` header, or else in the `authorization` header.
fn get_token(headers: &HeaderMap) -> Option<&str> {
    let get_header = |name| headers.get(name)?.to_str().ok();
    get_header("x-api-key").or_else(|| get_header("authorization")?.strip_prefix("Bearer "))
}

fn build_unauthorized_response() -> Response {
    let message = "The token does not belong to a running attempt.";
    build_error_response(StatusCode::UNAUTHORIZED, message)
}

pub(super) fn build_error_response(status: StatusCode, message: &str) -> Response {
    (status, axum::Json(build_error_body(message))).into_response()
}

pub(super) fn build_error_body(message: &str) -> Value {
    json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
}
