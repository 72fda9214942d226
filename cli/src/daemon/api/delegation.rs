//! The handlers of the delegation endpoints. Each runs one step of a delegation tool call.

use axum::extract::{Json, State};
use depute_actors::{Standing, ToolReply};

use super::extractors::JsonBody;
use super::response::ApiResult;
use crate::daemon::contexts::ClientKind;
use crate::daemon::operations::delegation::{self, open_delegation};
use crate::daemon::state::Daemon;
use crate::protocol::{DelegationCallRequest, DelegationCallResponse, DelegationWaitRequest};

/// Handles `POST /api/delegation`.
pub async fn start_call(
    State(daemon): State<Daemon>,
    State(client_kind): State<ClientKind>,
    JsonBody(request): JsonBody<DelegationCallRequest>,
) -> ApiResult<DelegationCallResponse> {
    let response = delegation::start_call(&daemon, client_kind, request).await?;
    Ok(Json(response))
}

/// Handles `POST /api/delegation/finish`: waits for the awaited runs, and returns the tool result.
pub async fn finish_call(
    State(daemon): State<Daemon>,
    JsonBody(request): JsonBody<DelegationWaitRequest>,
) -> ApiResult<ToolReply> {
    let (_, delegation) = open_delegation(&daemon, request.delegator).await?;
    Ok(Json(delegation.finish(&request.awaited).await))
}

/// Handles `POST /api/delegation/standing`: waits until the progress of the awaited runs differs
/// from `request.previous_progress`.
pub async fn poll_progress(
    State(daemon): State<Daemon>,
    JsonBody(request): JsonBody<DelegationWaitRequest>,
) -> ApiResult<Standing> {
    let (_, delegation) = open_delegation(&daemon, request.delegator).await?;
    let previous_progress = request.previous_progress.unwrap_or_default();

    let progress = delegation
        .standing(&request.awaited, &previous_progress)
        .await?;
    Ok(Json(progress))
}

/// Handles `POST /api/delegation/abandon`, which is sent when the MCP client cancels a tool call.
pub async fn cancel_call(
    State(daemon): State<Daemon>,
    JsonBody(request): JsonBody<DelegationWaitRequest>,
) -> ApiResult<()> {
    let (_, delegation) = open_delegation(&daemon, request.delegator).await?;
    delegation.abandon(&request.awaited).await?;
    Ok(Json(()))
}
