//! The routes of the daemon's HTTP API, which `docs/api.md` describes. A handler only converts
//! between HTTP and a function in `operations`.

mod changes;
mod delegation;
mod export;
mod extractors;
mod mutations;
mod queries;
mod response;
mod streams;

use axum::Router;
use axum::routing::{get, post};

pub use self::extractors::{ApiState, JsonBody};
pub use self::response::ApiResult;
use self::response::handle_not_found;

/// Builds the routes that both the page and the socket serve. These routes read, follow and
/// control existing sessions, and cannot add tasks.
pub fn build_shared_routes() -> Router<ApiState> {
    Router::new()
        .route("/api/sessions", get(queries::list_sessions))
        .route("/api/sessions/{id}", get(queries::get_session))
        .route("/api/sessions/{id}/updates", get(streams::stream_updates))
        .route("/api/runs/{id}", get(queries::get_run))
        .route("/api/changes", get(streams::stream_changes))
        .route("/api/cancel/{id}", post(mutations::cancel_target))
        .route("/api/retry/{id}", post(mutations::retry_target))
        .route("/api/resume/{id}", post(mutations::resume_target))
        .route("/api/approve/{id}", post(mutations::approve_request))
        .route("/api/deny/{id}", post(mutations::deny_request))
}

/// Builds the shared routes and the routes that only an authorized peer of the socket may use.
pub fn build_socket_routes() -> Router<ApiState> {
    build_shared_routes()
        .route("/api/sessions", post(mutations::create_session))
        .route("/api/sessions/{id}/tasks", post(mutations::add_tasks))
        .route("/api/delegation", post(delegation::start_call))
        .route("/api/delegation/finish", post(delegation::finish_call))
        .route("/api/delegation/standing", post(delegation::poll_progress))
        .route("/api/delegation/abandon", post(delegation::cancel_call))
        .route("/api/diff/{id}", post(changes::show_diff))
        .route("/api/apply/{id}", post(changes::apply_work))
        .route("/api/export", get(export::export_store))
        .route("/api/prune", post(mutations::prune_sessions))
        .route("/api/owner", get(queries::get_daemon_info))
        .route("/api/owner/stop", post(mutations::stop_daemon))
}

/// Makes `router` respond with `NOT_FOUND` to an unknown path or method. Add all routes first.
pub fn add_not_found_fallback(router: Router<ApiState>) -> Router<ApiState> {
    router
        .fallback(handle_not_found)
        .method_not_allowed_fallback(handle_not_found)
}
