//! The events that subscribers receive.

use serde::{Deserialize, Serialize};

use super::action::Request;
use super::error::Error;
use super::id::{Cursor, RequestId, RunId};
use super::outcome::Status;
use super::record::{Change, Progress, Record};
use super::time::Millis;

/// A state change of one attempt, as delivered to subscribers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The event's position in the session's log.
    pub cursor: Cursor,
    /// The time of the event.
    pub at: Millis,
    /// The run that changed.
    pub logical_run_id: RunId,
    /// The attempt's 1-based number within the run.
    pub attempt_number: u32,
    /// The event's type and payload.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The type and payload of an [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventKind {
    /// The attempt started executing.
    Started,
    /// The attempt's activity changed.
    Activity {
        /// A short description of the operation in progress.
        text: String,
    },
    /// A tool call started.
    ToolStarted {
        /// The tool's name.
        tool: String,
        /// The path, URL or command, on one line.
        summary: String,
    },
    /// A tool call ended.
    ToolCompleted {
        /// The tool's name.
        tool: String,
        /// True if the call failed.
        is_error: bool,
    },
    /// The attempt requested approval.
    PermissionRequested(Request),
    /// An approval request was resolved.
    PermissionResolved {
        /// The request's id.
        request_id: RequestId,
        /// True if the request was approved, false if it was denied.
        approved: bool,
    },
    /// The streamed text was checkpointed.
    PartialResult {
        /// The last 64 KiB of the text streamed so far.
        text: String,
    },
    /// The route has a non-fatal problem.
    RouteWarning {
        /// A description of the problem.
        message: String,
    },
    /// The attempt stopped executing and is being finalized.
    Settling,
    /// The attempt ended. A fallback or a retry may add another.
    Terminal {
        /// The attempt's final status.
        status: Status,
        /// The reason that the attempt did not complete.
        error: Option<Error>,
    },
}

impl Event {
    /// Converts the `record` at `cursor`. Returns `None` for a record type that has no event.
    pub fn from_record(cursor: Cursor, record: Record) -> Option<Self> {
        let Record {
            attempt,
            at,
            change,
        } = record;
        let kind = match change {
            Change::Started(_) => EventKind::Started,
            Change::Progress(Progress::Activity(text)) => EventKind::Activity { text },
            Change::Progress(Progress::ToolStarted { tool, summary }) => {
                EventKind::ToolStarted { tool, summary }
            }
            Change::Progress(Progress::ToolCompleted { tool, is_error }) => {
                EventKind::ToolCompleted { tool, is_error }
            }
            Change::Progress(Progress::Text(text)) => EventKind::PartialResult { text },
            Change::Progress(Progress::RouteWarning(message)) => {
                EventKind::RouteWarning { message }
            }
            Change::Asked(request) => EventKind::PermissionRequested(request),
            Change::Answered { request, approved } => EventKind::PermissionResolved {
                request_id: RequestId {
                    attempt,
                    number: request,
                },
                approved,
            },
            Change::Settling => EventKind::Settling,
            Change::Ended(outcome) => EventKind::Terminal {
                status: outcome.status,
                error: outcome.error.clone(),
            },
            Change::Admitted(_)
            | Change::Requeued { .. }
            | Change::Metered { .. }
            | Change::Found(_)
            | Change::Step(_) => return None,
        };

        Some(Self {
            cursor,
            at,
            logical_run_id: attempt.run,
            attempt_number: attempt.number,
            kind,
        })
    }
}
