//! The handlers of requests that change state.

use axum::extract::{Json, Path, State};
use depute_actors::{Pruned, SessionView};

use super::extractors::{JsonBody, Sender};
use super::response::ApiResult;
use crate::daemon::contexts::{ClientKind, Requester};
use crate::daemon::operations::approvals::submit_decision;
use crate::daemon::operations::reopen::{ReopenMode, reopen_target};
use crate::daemon::operations::sessions;
use crate::daemon::state::Daemon;
use crate::protocol::{
    ActionRequest, AddTasksRequest, ApprovalResponse, ClientContext, CreateSessionRequest,
    DaemonInfo, PruneRequest, ReopenRequest, StartResponse, StopRequest,
};

/// Handles `POST /api/sessions`.
pub async fn create_session(
    State(daemon): State<Daemon>,
    Sender(client): Sender,
    JsonBody(request): JsonBody<CreateSessionRequest>,
) -> ApiResult<StartResponse> {
    let response = sessions::create_session(&daemon, &client, request).await?;
    Ok(Json(response))
}

/// Handles `POST /api/sessions/{id}/tasks`.
pub async fn add_tasks(
    State(daemon): State<Daemon>,
    State(client_kind): State<ClientKind>,
    Path(id): Path<String>,
    JsonBody(request): JsonBody<AddTasksRequest>,
) -> ApiResult<StartResponse> {
    let requester = Requester::new(client_kind, request.context);
    let response = sessions::add_tasks(&daemon, requester, &id, request.tasks).await?;
    Ok(Json(response))
}

/// Handles `POST /api/cancel/{id}`.
pub async fn cancel_target(
    State(daemon): State<Daemon>,
    State(client_kind): State<ClientKind>,
    Path(id): Path<String>,
    JsonBody(request): JsonBody<ActionRequest>,
) -> ApiResult<SessionView> {
    let requester = Requester::new(client_kind, request.context);
    let response = sessions::cancel_target(&daemon, requester, &id).await?;
    Ok(Json(response))
}

/// Handles `POST /api/retry/{id}`.
pub async fn retry_target(
    State(daemon): State<Daemon>,
    State(client_kind): State<ClientKind>,
    Path(id): Path<String>,
    Sender(client): Sender,
    JsonBody(request): JsonBody<ReopenRequest>,
) -> ApiResult<StartResponse> {
    let response = reopen_target(
        &daemon,
        &client,
        client_kind,
        &id,
        ReopenMode::Retry,
        request,
    )
    .await?;
    Ok(Json(response))
}

/// Handles `POST /api/resume/{id}`.
pub async fn resume_target(
    State(daemon): State<Daemon>,
    State(client_kind): State<ClientKind>,
    Path(id): Path<String>,
    Sender(client): Sender,
    JsonBody(request): JsonBody<ReopenRequest>,
) -> ApiResult<StartResponse> {
    let response = reopen_target(
        &daemon,
        &client,
        client_kind,
        &id,
        ReopenMode::Resume,
        request,
    )
    .await?;
    Ok(Json(response))
}

/// Handles `POST /api/approve/{id}`.
pub async fn approve_request(
    State(daemon): State<Daemon>,
    State(client_kind): State<ClientKind>,
    Path(id): Path<String>,
    JsonBody(request): JsonBody<ActionRequest>,
) -> ApiResult<ApprovalResponse> {
    let requester = Requester::new(client_kind, request.context);
    let response = submit_decision(&daemon, requester, &id, true).await?;
    Ok(Json(response))
}

/// Handles `POST /api/deny/{id}`.
pub async fn deny_request(
    State(daemon): State<Daemon>,
    State(client_kind): State<ClientKind>,
    Path(id): Path<String>,
    JsonBody(request): JsonBody<ActionRequest>,
) -> ApiResult<ApprovalResponse> {
    let requester = Requester::new(client_kind, request.context);
    let response = submit_decision(&daemon, requester, &id, false).await?;
    Ok(Json(response))
}

/// Handles `POST /api/prune`.
pub async fn prune_sessions(
    State(daemon): State<Daemon>,
    JsonBody(request): JsonBody<PruneRequest>,
) -> ApiResult<Pruned> {
    let context = ClientContext {
        process: request.process,
        ..ClientContext::default()
    };
    let response = daemon
        .create_handle(&context)?
        .prune(request.before)
        .await?;
    Ok(Json(response))
}

/// Handles `POST /api/owner/stop`. The response is sent after the store is closed.
pub async fn stop_daemon(
    State(daemon): State<Daemon>,
    JsonBody(request): JsonBody<StopRequest>,
) -> ApiResult<DaemonInfo> {
    let response = daemon.shut_down(&request).await?;
    Ok(Json(response))
}
