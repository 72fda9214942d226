//! The records of a session's log.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::Request;
use super::id::AttemptId;
use super::outcome::{Finding, Outcome, Status};
use super::route::Route;
use super::step::Step;
use super::task::Task;
use super::time::Millis;
use super::usage::Usage;

/// One state transition of one attempt. A run's state is derived by applying its records in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The attempt that changed.
    pub attempt: AttemptId,
    /// The time of the transition.
    pub at: Millis,
    /// The transition.
    pub change: Change,
}

/// The payload of a [`Record`].
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The run was created, and its first attempt is queued.
    Admitted(Arc<Admission>),
    /// A new attempt is queued.
    Requeued {
        /// The new attempt's route.
        route: Route,
        /// The reason for the new attempt.
        cause: Cause,
        /// The final status of the previous attempt.
        after: Status,
        /// Overrides the task's prompt for this attempt and all later ones.
        prompt: Option<Arc<str>>,
    },
    /// The attempt started executing.
    Started(Start),
    /// The attempt reported progress.
    Progress(Progress),
    /// The attempt's usage was updated.
    Metered {
        /// The attempt's cumulative usage.
        usage: Usage,
        /// The model that the provider reported.
        effective_model: Option<String>,
    },
    /// The attempt reported a source, an artifact or a warning.
    Found(Finding),
    /// The attempt appended an entry to the journal.
    Step(Step),
    /// The attempt requested approval.
    Asked(Request),
    /// An approval request was resolved.
    Answered {
        /// The request's number within the attempt.
        request: u32,
        /// True if the request was approved, false if it was denied.
        approved: bool,
    },
    /// The attempt stopped executing and is being finalized.
    Settling,
    /// The attempt ended.
    Ended(Arc<Outcome>),
}

/// A validated task, with the values that were resolved at admission.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// The task, with its agent file applied.
    pub task: Task,
    /// The route of the first attempt.
    pub route: Route,
    /// The name of the runtime that executes the run.
    pub runtime: String,
    /// A random token in the run's outcome marker, which prevents other text from forging the
    /// marker.
    pub secret: String,
    /// The run's role in its session.
    pub role: Role,
    /// The commit of the workspace snapshot that the run's submission took, if it took one.
    pub snapshot: Option<String>,
}

/// A run's role in its session.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// A task that a parent submitted.
    Child,
    /// The session's parent model, which has the delegation tools.
    Parent,
    /// A `for_each` item, a `repeat` round, a task of a group, or a member of `consensus` or
    /// `best_of`.
    Member {
        /// The run number of the group that expanded into this run.
        group: u32,
        /// The 0-based index among the group's members.
        position: u32,
        /// The `for_each` item, or `None` in other groups.
        item: Option<Value>,
    },
}

/// The reason that an attempt was created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The run was admitted.
    First,
    /// A retry was requested. The attempt starts with an empty journal.
    Retry,
    /// A resume was requested. The attempt continues the journal.
    Resume,
    /// The previous route failed. The attempt starts on the next one with an empty journal.
    Fallback,
}

/// An attempt's inputs. Upstream results are stored by id, since an ended attempt is immutable.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Start {
    /// The prompt, if it is not the task's literal `prompt`.
    pub prompt: Option<Arc<str>>,
    /// The system prompt, if it is not the task's literal `system`.
    pub system: Option<Arc<str>>,
    /// The upstream attempts that the prompt includes or references, which for a very large fan-in
    /// is a subset.
    pub upstream: Arc<[AttemptId]>,
}

/// A progress report of an executing attempt. The store retains only the most recent reports.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// A short description of the operation in progress.
    Activity(String),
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
    /// The tail of the text streamed so far, which replaces the attempt's previous `Text`.
    Text(String),
    /// A non-fatal problem with the route.
    RouteWarning(String),
}

impl Admission {
    /// Generates 48 random bits in hexadecimal. The secret is short enough for a small model to
    /// copy, and secure enough because an attacker has only one guess.
    pub(crate) fn generate_secret() -> String {
        format!("{:012x}", uuid::Uuid::new_v4().as_u128() >> 80)
    }
}
