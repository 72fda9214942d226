//! The HTTP handler of a scripted provider.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::received::Received;
use super::render::render_frames;
use super::reply::Reply;
use crate::codec::Wire;

/// The state that the server thread shares with its `ScriptedProvider`.
pub(super) struct ServerState {
    script: Box<dyn Fn(&Received) -> Reply + Send + Sync>,
    /// The models in the listing, or `None` to return HTTP 404 for `/models`.
    pub models: Mutex<Option<Vec<String>>>,
    pub listing_count: AtomicUsize,
    pub records_history: AtomicBool,
    pub history: Mutex<Vec<Arc<Received>>>,
    pub counters: watch::Sender<RequestCounters>,
}

/// Counters of model requests.
#[derive(Default)]
pub(super) struct RequestCounters {
    pub total: usize,
    pub in_flight: usize,
    pub peak_in_flight: usize,
}

impl ServerState {
    pub fn new(script: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Self {
        Self {
            script: Box::new(script),
            models: Mutex::default(),
            listing_count: AtomicUsize::default(),
            records_history: AtomicBool::new(true),
            history: Mutex::default(),
            counters: watch::Sender::default(),
        }
    }
}

/// Counts a request as in flight until the guard is dropped.
struct InFlightGuard(Arc<ServerState>);

impl InFlightGuard {
    fn new(state: Arc<ServerState>) -> Self {
        state.counters.send_modify(|counters| {
            counters.total += 1;
            counters.in_flight += 1;
            counters.peak_in_flight = counters.peak_in_flight.max(counters.in_flight);
        });
        Self(state)
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.0
            .counters
            .send_modify(|counters| counters.in_flight -= 1);
    }
}

/// Serves the model listing and the model requests of every API format.
pub(super) async fn handle_request(
    State(state): State<Arc<ServerState>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let path = uri.path();
    if method == Method::GET && path.ends_with("/models") {
        return list_models(&state);
    }
    let Some(api_format) = Wire::ALL
        .into_iter()
        .find(|api_format| path.ends_with(api_format.path()))
    else {
        return StatusCode::NOT_FOUND.into_response();
    };

    let request_number = state.counters.borrow().total + 1;
    let request = Arc::new(Received::new(request_number, api_format, headers, body));
    if state.records_history.load(Ordering::SeqCst) {
        state.history.lock().push(request.clone());
    }
    let mut reply = (state.script)(&request);
    reply.append_marker(&request);
    let in_flight_guard = InFlightGuard::new(state);

    if !reply.initial_delay.is_zero() {
        tokio::time::sleep(reply.initial_delay).await;
    }
    if let Some(gate) = &reply.start_gate {
        gate.wait_until_open().await;
    }

    let status = reply.status;
    let response_headers = std::mem::take(&mut reply.headers);
    let frames = render_frames(reply, &request).map(move |frame| {
        // Capturing the guard keeps the request in flight until the body is dropped.
        let _guard = &in_flight_guard;
        Ok::<_, !>(frame)
    });
    (status, response_headers, Body::from_stream(frames)).into_response()
}

fn list_models(state: &ServerState) -> Response {
    state.listing_count.fetch_add(1, Ordering::SeqCst);

    let models = state.models.lock();
    let Some(models) = &*models else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let data: Vec<_> = models
        .iter()
        .map(|id| json!({"id": id, "object": "model"}))
        .collect();
    axum::Json(json!({"object": "list", "data": data})).into_response()
}
