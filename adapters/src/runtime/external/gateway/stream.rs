//! The streaming HTTP response to a program's request.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::listener::build_error_response;

/// Both programs time out on an idle stream. With pings, only `limits.idle_timeout` applies.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_EVENT: &str = "event: ping\ndata: {\"type\":\"ping\"}\n\n";

/// A response whose HTTP status is deferred until the first event or error is sent.
pub(super) struct ResponseStream {
    /// `None` once the status has been sent.
    pending_response: Mutex<Option<(oneshot::Sender<Response>, Body)>>,
    frame_sender: mpsc::UnboundedSender<Result<String, !>>,
}

impl ResponseStream {
    pub fn new(response_sender: oneshot::Sender<Response>) -> Self {
        let (frame_sender, frame_receiver) = mpsc::unbounded();
        let body = Body::from_stream(frame_receiver);
        Self {
            pending_response: Mutex::new(Some((response_sender, body))),
            frame_sender,
        }
    }

    /// Sends encoded `events`. The first non-empty call also sends status 200.
    pub fn send_events(&self, events: String) {
        if events.is_empty() {
            return;
        }

        _ = self.frame_sender.unbounded_send(Ok(events));
        if let Some((response_sender, body)) = self.pending_response.lock().take() {
            let response = ([(CONTENT_TYPE, "text/event-stream")], body).into_response();
            _ = response_sender.send(response);
        }
    }

    /// Responds with status 400 and `message`. Returns false if a status has already been sent.
    pub fn send_bad_request(&self, message: &str) -> bool {
        let Some((response_sender, _)) = self.pending_response.lock().take() else {
            return false;
        };
        _ = response_sender.send(build_error_response(StatusCode::BAD_REQUEST, message));
        true
    }

    /// Sends a ping every [`PING_INTERVAL`]. Returns when the program has disconnected.
    pub async fn ping_until_disconnected(&self) {
        while !self.frame_sender.is_closed() {
            tokio::time::sleep(PING_INTERVAL).await;
            self.send_events(PING_EVENT.to_owned());
        }
    }
}
