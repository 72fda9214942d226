//! The handlers of read-only requests.

use std::collections::HashMap;
use std::mem;

use axum::extract::{Json, Path, State};
use depute_actors::{Code, Depth, Error, Handle, RunDetail, RunId, RunView, SessionView};
use serde::Deserialize;

use super::extractors::{QueryParams, Sender};
use super::response::ApiResult;
use crate::daemon::operations::listing;
use crate::daemon::operations::target::{Target, resolve_run_id};
use crate::daemon::state::Daemon;
use crate::protocol::{DaemonInfo, SessionFilter, SessionList};
use crate::terminal::report::find_final_runs;

/// The query of `GET /api/sessions/{id}`.
#[derive(Deserialize)]
pub struct DepthQuery {
    #[serde(default)]
    depth: Depth,
    /// If true, the session's final runs have their complete results regardless of `depth`.
    #[serde(default)]
    final_results: bool,
}

/// Handles `GET /api/owner`. It fails during a shutdown, so that the client starts a new daemon.
pub async fn get_daemon_info(State(daemon): State<Daemon>) -> ApiResult<DaemonInfo> {
    if daemon.shutdown_requested.is_cancelled() {
        let error = Error::new(Code::Interrupted, "The daemon is shutting down.");
        return Err(error.retryable().into());
    }

    Ok(Json(daemon.get_info()))
}

/// Handles `GET /api/sessions`.
pub async fn list_sessions(
    State(daemon): State<Daemon>,
    QueryParams(filter): QueryParams<SessionFilter>,
) -> ApiResult<SessionList> {
    Ok(Json(listing::list_sessions(&daemon.handle, filter).await?))
}

/// Handles `GET /api/sessions/{id}`.
pub async fn get_session(
    State(daemon): State<Daemon>,
    Path(id): Path<String>,
    Sender(client): Sender,
    QueryParams(query): QueryParams<DepthQuery>,
) -> ApiResult<SessionView> {
    let target = Target::resolve_id(&daemon.handle, &id).await?;
    client.retain_session(&daemon.handle, target.session_id);

    let mut view = target.load_view(&daemon.handle, query.depth).await?;
    if query.final_results {
        load_final_results(&daemon.handle, &mut view).await?;
    }
    Ok(Json(view))
}

/// Replaces the final runs in `view` with their complete results.
async fn load_final_results(handle: &Handle, view: &mut SessionView) -> Result<(), Error> {
    let final_ids: Vec<RunId> = find_final_runs(view)
        .iter()
        .map(|run| run.logical_run_id)
        .collect();
    let final_runs = handle.runs(&final_ids, Depth::Result).await?;
    let mut results: HashMap<RunId, RunView> = final_ids.into_iter().zip(final_runs).collect();

    for run in view.parent.iter_mut().chain(&mut view.runs) {
        let Some(result) = results.remove(&run.logical_run_id) else {
            continue;
        };
        // A result that cannot be read has another status than its preview.
        if result.status != run.status && view.status.is_success() {
            view.status = result.status;
        }

        // Only the session's view has the parent's warning about late results.
        let mut warnings = mem::replace(run, result).warnings;
        warnings.retain(|warning| !run.warnings.contains(warning));
        run.warnings.extend(warnings);
    }
    Ok(())
}

/// Handles `GET /api/runs/{id}`.
pub async fn get_run(State(daemon): State<Daemon>, Path(id): Path<String>) -> ApiResult<RunDetail> {
    let run_id = resolve_run_id(&daemon.handle, &id).await?;
    Ok(Json(daemon.handle.detail(run_id).await?))
}
