//! The bodies and query strings of the session, daemon and page endpoints.

use std::path::PathBuf;

use depute_actors::{
    Cursor, DiffFormat, Error, Millis, Request, RunId, SessionId, SessionSummary, Status, Task,
};
use depute_adapters::config::ProcessAttributes;
use depute_adapters::workflow::WorkflowSource;
use serde::{Deserialize, Serialize};

use super::context::ClientContext;
use super::options::SessionOptions;
use super::restrictions::Restrictions;

/// The body of `POST /api/sessions`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateSessionRequest {
    pub context: ClientContext,
    pub name: Option<String>,
    /// The default route of the session's tasks.
    pub model: Option<String>,
    /// `options.workspace` is required.
    pub options: SessionOptions,
    pub work: InitialWork,
}

/// The work that a new session starts with.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InitialWork {
    Workflow(WorkflowRequest),
    Tasks(Vec<Task>),
    /// The task of a parent model, which receives the delegation tools.
    Parent(Box<Task>),
}

/// A workflow file, and the flags of `depute run` that modify its tasks.
#[derive(Serialize, Deserialize)]
pub struct WorkflowRequest {
    #[serde(flatten)]
    pub source: WorkflowSource,
    #[serde(default)]
    pub no_require_outcome: bool,
}

/// The body of `POST /api/sessions/{id}/tasks`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddTasksRequest {
    pub context: Option<ClientContext>,
    pub tasks: Vec<Task>,
}

/// The body of `POST /api/retry/{id}` and `POST /api/resume/{id}`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReopenRequest {
    pub context: Option<ClientContext>,
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub options: SessionOptions,
}

/// The body of `POST /api/cancel/{id}`, `POST /api/approve/{id}` and `POST /api/deny/{id}`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActionRequest {
    /// Used to reload a session that was waiting at a gate when the previous daemon stopped.
    pub context: Option<ClientContext>,
}

/// The response to a request that starts runs, sent after the runs are committed to disk.
#[derive(Serialize, Deserialize)]
pub struct StartResponse {
    pub session_id: SessionId,
    /// The ids of the added runs, in task order.
    pub runs: Vec<RunId>,
}

/// The response of `POST /api/approve/{id}` and `POST /api/deny/{id}`.
#[derive(Serialize, Deserialize)]
pub struct ApprovalResponse {
    pub request: Request,
    pub approved: bool,
}

/// The body of `POST /api/diff/{id}`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DiffRequest {
    pub context: ClientContext,
    #[serde(default)]
    pub format: DiffFormat,
}

/// The body of `POST /api/apply/{id}`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApplyRequest {
    pub context: ClientContext,
    /// If true, work that did not complete is applied too.
    #[serde(default)]
    pub force: bool,
}

/// The response of `POST /api/apply/{id}`.
#[derive(Serialize, Deserialize)]
pub struct ApplyResponse {
    pub workspace: PathBuf,
    /// The changed paths, relative to the root of the repository.
    pub files: Vec<String>,
}

/// The query of `GET /api/sessions`.
#[derive(Default, Serialize, Deserialize)]
pub struct SessionFilter {
    /// Selects the sessions that are older than the session with this id.
    pub before: Option<String>,
    pub limit: Option<usize>,
    pub status: Option<Status>,
    /// A case-insensitive substring of the session name.
    pub name: Option<String>,
    /// The canonical path of the sessions' workspace.
    pub workspace: Option<PathBuf>,
}

/// The response of `GET /api/sessions`.
#[derive(Serialize, Deserialize)]
pub struct SessionList {
    /// Ordered from newest to oldest.
    pub sessions: Vec<SessionSummary>,
}

/// The query of `GET /api/sessions/{id}/updates`.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct UpdatesQuery {
    /// The stream starts after this cursor.
    pub after: Cursor,
    /// If false, an update contains only the changed runs, and no events.
    pub events: bool,
    /// If false, the stream ends after the stored updates.
    pub follow: bool,
}

impl Default for UpdatesQuery {
    fn default() -> Self {
        Self {
            after: 0,
            events: true,
            follow: true,
        }
    }
}

/// The response of `GET /api/owner`. Its format must stay compatible across all versions.
#[derive(Serialize, Deserialize)]
pub struct DaemonInfo {
    pub pid: u32,
    pub version: String,
    /// The number of active sessions.
    pub live_sessions: usize,
    /// `None` for version 0.1.0.
    #[serde(default)]
    pub restrictions: Option<Restrictions>,
}

/// The body of `POST /api/owner/stop`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StopRequest {
    /// If true, the request fails while any session is active.
    pub if_idle: bool,
    /// If true, the request fails while another process is connected.
    pub if_only_client: bool,
}

/// The body of `POST /api/prune`.
#[derive(Serialize, Deserialize)]
pub struct PruneRequest {
    /// Ended sessions that were last updated before this timestamp are deleted.
    pub before: Millis,
    /// The attributes with which git commits the worktrees of those sessions.
    #[serde(default)]
    pub process: Option<ProcessAttributes>,
}

/// The body of `POST /api/page`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenPageRequest {
    pub context: ClientContext,
    /// Requests a `ticket_url` to pass to a browser. Any process can read the browser's arguments,
    /// so the arguments must not contain the token.
    #[serde(default)]
    pub with_ticket: bool,
}

/// The response of `POST /api/page`.
#[derive(Serialize, Deserialize)]
pub struct OpenPageResponse {
    /// The URL of the page, with the token in its fragment.
    pub url: String,
    /// A URL with a short-lived, single-use ticket instead of the token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket_url: Option<String>,
}

/// The body of every error response.
#[derive(Serialize, Deserialize)]
pub struct ErrorResponse {
    pub error: Error,
}

impl From<Error> for ErrorResponse {
    fn from(error: Error) -> Self {
        Self { error }
    }
}
