//! The subset of the API that an authenticated page may use.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequest, Json, Path, Request, State};
use axum::http::Method;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use depute_actors::text::take_prefix;
use depute_actors::{Code, Error, Step};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::daemon::api::{self, ApiResult, ApiState, JsonBody};
use crate::daemon::contexts::ClientKind;
use crate::daemon::state::Daemon;
use crate::protocol::{ClientContext, ErrorResponse};

/// The text of a tool result is truncated to this size.
const MAX_TOOL_RESULT_BYTES: usize = 16 << 10;

/// Builds the page's API router. If `fallback_context` is `None`, as after a daemon restart, the
/// page can change only sessions whose API keys are in memory.
pub fn build_page_api(daemon: &Daemon, fallback_context: Option<ClientContext>) -> Router {
    let state = ApiState {
        daemon: daemon.clone(),
        client_kind: ClientKind::Page {
            fallback_context: fallback_context.map(Arc::new),
        },
    };

    let routes = api::build_shared_routes()
        .route("/api/runs/{id}/tool-results", get(list_tool_results))
        .route_layer(from_fn_with_state(state.clone(), restrict_mutation));

    api::add_not_found_fallback(routes)
        .layer(from_fn_with_state(daemon.clone(), hold_activity_guard))
        .with_state(state)
}

/// Keeps the daemon active until the response body is dropped. The body of an event stream is
/// dropped when the page closes.
async fn hold_activity_guard(
    State(daemon): State<Daemon>,
    request: Request,
    next: Next,
) -> Response {
    let activity_guard = daemon.acquire_activity_guard();
    let response = next.run(request).await;

    response.map(|body| {
        let stream = body.into_data_stream().inspect_ok(move |_| {
            // The reference makes the closure, and therefore the stream, own the guard.
            let _ = &activity_guard;
        });
        Body::from_stream(stream)
    })
}

/// The only body that a page may post. There is no field for a prompt or for permissions.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PageMutation {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
}

/// Rejects a `POST` request if no API keys are available for its session, or if its body is not a
/// [`PageMutation`].
async fn restrict_mutation(
    State(state): State<ApiState>,
    request: Request,
    next: Next,
) -> Result<Response, ErrorResponse> {
    if request.method() != Method::POST {
        return Ok(next.run(request).await);
    }

    if let ClientKind::Page {
        fallback_context: None,
    } = state.client_kind
    {
        let id_text = request.uri().path().rsplit('/').next().unwrap_or_default();
        let session_id = state.daemon.handle.resolve(id_text).await?.session_id();

        if !state.daemon.has_api_keys(session_id) {
            let message = "The daemon has restarted, and does not store API keys on disk. \
                           Run `depute ui` again, then repeat this action.";
            return Err(Error::new(Code::InvalidConfig, message).into());
        }
    }

    let (parts, body) = request.into_parts();
    let JsonBody(mutation) =
        JsonBody::<PageMutation>::from_request(Request::new(body), &()).await?;

    let validated_body = Json(mutation).into_response().into_body();
    Ok(next.run(Request::from_parts(parts, validated_body)).await)
}

/// An element of the response of `GET /api/runs/{id}/tool-results`.
#[derive(Serialize)]
struct ToolResultView {
    attempt_number: u32,
    turn: u32,
    position: u32,
    text: String,
    #[serde(rename = "is_cut")]
    is_truncated: bool,
    is_error: bool,
}

async fn list_tool_results(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
) -> ApiResult<Vec<ToolResultView>> {
    let mut views = Vec::new();

    for (attempt_number, step) in daemon.handle.journal(id.parse()?).await? {
        let Step::ToolEnded { key, result } = step else {
            continue;
        };

        let text = take_prefix(&result.text, MAX_TOOL_RESULT_BYTES);
        views.push(ToolResultView {
            attempt_number,
            turn: key.turn,
            position: key.position,
            text: text.to_owned(),
            is_truncated: text.len() < result.text.len(),
            is_error: result.is_error,
        });
    }

    Ok(Json(views))
}
