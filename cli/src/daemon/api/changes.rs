//! The handlers that show and apply the work of a run or a session.

use axum::extract::{Json, Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::extractors::JsonBody;
use super::response::ApiResult;
use crate::daemon::state::Daemon;
use crate::protocol::{ApplyRequest, ApplyResponse, DiffRequest, ErrorResponse};

/// Handles `POST /api/diff/{id}`.
pub async fn show_diff(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    JsonBody(request): JsonBody<DiffRequest>,
) -> Result<impl IntoResponse, ErrorResponse> {
    let handle = daemon.create_handle(&request.context)?;
    let id = handle.resolve(&id).await?;

    let diff = handle.diff_work(id, request.format).await?;
    Ok(([(CONTENT_TYPE, "text/x-diff")], diff))
}

/// Handles `POST /api/apply/{id}`.
pub async fn apply_work(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    JsonBody(request): JsonBody<ApplyRequest>,
) -> ApiResult<ApplyResponse> {
    let handle = daemon.create_handle(&request.context)?;
    let id = handle.resolve(&id).await?;

    Ok(Json(ApplyResponse {
        workspace: handle.get_spec(id.session_id()).await?.workspace,
        files: handle.apply_work(id, request.force).await?,
    }))
}
