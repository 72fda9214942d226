//! The user-facing JSON representation of runs and sessions, shared by every interface.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::Request;
use super::error::Error;
use super::event::Event;
use super::id::{AttemptId, Cursor, RunId, SessionId};
use super::limits::MAX_PREVIEW_BYTES;
use super::outcome::{Artifact, Evidence, Phase, Source, Status, Warning};
use super::record::{Cause, Role};
use super::route::Route;
use super::run::{Attempt, Run};
use super::serde_helpers::is_default;
use super::task_kind::TaskKind;
use super::time::Millis;
use super::usage::Usage;
use crate::text::take_prefix;

/// The level of detail of a [`RunView`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    /// Leaves `summary`, `output`, `sources` and `artifacts` empty.
    Brief,
    /// Includes `sources`, `artifacts` and the first 200 bytes of `summary`. Reads no large result.
    Preview,
    /// Includes the complete result.
    #[default]
    Result,
    /// Includes the complete result and `attempts`.
    Attempts,
}

/// A session and its runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionView {
    /// The session's id.
    pub session_id: SessionId,
    /// The session's display name.
    pub name: Option<String>,
    /// The aggregate status of all runs.
    pub status: Status,
    /// The total usage of all runs.
    pub usage: Usage,
    /// The log position of this view. A subscription from `cursor` has no gap and no duplicate.
    pub cursor: Cursor,
    /// The parent model's run, if depute executes the parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunView>,
    /// All other runs, in admission order.
    pub runs: Vec<RunView>,
}

/// A run. The result fields describe the latest attempt, except `usage`, which sums all attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunView {
    /// The run's id, which is the same for all attempts.
    pub logical_run_id: RunId,
    /// The workflow that the run belongs to.
    pub workflow_id: Option<String>,
    /// The run's key within its workflow.
    pub task_key: Option<String>,
    /// The run's display name.
    pub agent_name: String,
    /// What produces the run's result. Only a `prompt` run has a model.
    #[serde(default)]
    pub kind: TaskKind,
    /// The task keys of its dependencies.
    pub depends_on: Vec<String>,
    /// The group that this run is a member of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member_of: Option<RunId>,
    /// True if the run is the session's parent model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_parent: bool,
    /// The lifecycle phase.
    pub phase: Phase,
    /// True if `phase` is [`Phase::Terminal`].
    pub terminal: bool,
    /// [`Status::Running`] until the attempt ends, then its final status.
    pub status: Status,
    /// The reason that the run counts as completed. `None` for any other status.
    #[serde(default)]
    pub evidence: Option<Evidence>,
    /// The child's text. While the run executes, this is the tail of the text streamed so far.
    pub summary: String,
    /// The structured result, such as the value that matches the task's `output_schema`.
    pub output: Option<Value>,
    /// The reason that the run did not complete.
    pub error: Option<Error>,
    /// The sources that the child read or cited.
    pub sources: Vec<Source>,
    /// The files and branches that the child produced.
    pub artifacts: Vec<Artifact>,
    /// Non-fatal problems with the result.
    pub warnings: Vec<Warning>,
    /// The total usage of all attempts.
    pub usage: Usage,
    /// The requested and the effective route.
    pub provenance: Provenance,
    /// A short description of the operation in progress.
    pub activity: Option<String>,
    /// The unresolved approval requests.
    pub pending_requests: Vec<Request>,
    /// The time at which the attempt was queued.
    pub queued_at: Millis,
    /// The time at which the attempt started executing.
    pub started_at: Option<Millis>,
    /// The time at which the attempt ended.
    pub ended_at: Option<Millis>,
    /// All attempts, oldest first. Populated only at [`Depth::Attempts`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptView>,
}

/// The requested and the effective route of an attempt. No field is taken from model output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The attempt's id.
    pub attempt_id: AttemptId,
    /// The attempt's 1-based number within its run.
    pub attempt_number: u32,
    /// The name of the runtime that executes the attempt.
    pub runtime: String,
    /// The route that the attempt requested.
    pub requested: Route,
    /// The route that the provider reported, or `None`. Never defaults to `requested`.
    pub effective: Option<Route>,
}

/// One attempt of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptView {
    /// The requested and the effective route.
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The reason that the attempt was created.
    pub cause: Cause,
    /// The lifecycle phase.
    pub phase: Phase,
    /// [`Status::Running`] until the attempt ends, then its final status.
    pub status: Status,
    /// The attempt's text. `None` for the latest attempt, whose text is [`RunView::summary`].
    pub summary: Option<String>,
    /// The reason that the attempt did not complete.
    pub error: Option<Error>,
    /// The usage of this attempt.
    pub usage: Usage,
    /// The time at which the attempt was queued.
    pub queued_at: Millis,
    /// The time at which the attempt started executing.
    pub started_at: Option<Millis>,
    /// The time at which the attempt ended.
    pub ended_at: Option<Millis>,
}

/// A run with its attempts, prompt and events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunDetail {
    /// The run at [`Depth::Attempts`].
    pub run: RunView,
    /// The prompt that the child received, including the handoff. Before the run starts, this is
    /// the task's `prompt`.
    pub prompt: String,
    /// The runs whose results the handoff contains.
    pub upstream: Vec<RunId>,
    /// The run's stored events, in order.
    pub events: Vec<Event>,
}

/// The changes in a session between two cursors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Update {
    /// The cursor from which to read the next update.
    pub cursor: Cursor,
    /// The events, in order.
    pub events: Vec<Event>,
    /// The current state of each changed or newly queued run, at [`Depth::Brief`].
    pub runs: Vec<RunView>,
    /// True if `cursor` is the end of the log and every run has ended.
    pub idle: bool,
}

impl Run {
    /// Builds the user-facing representation of the run at `depth`.
    pub fn to_view(&self, depth: Depth) -> RunView {
        let task = self.task();
        let attempt = self.latest_attempt();
        let outcome = self.outcome();

        let mut view = RunView {
            logical_run_id: self.id,
            workflow_id: task.workflow_id.clone(),
            task_key: task.task_key.clone(),
            agent_name: task.display_name().to_owned(),
            kind: task.get_kind(),
            depends_on: task.depends_on.clone(),
            member_of: self
                .group_number()
                .map(|group| self.id.session.to_run_id(group)),
            is_parent: self.admission.role == Role::Parent,
            phase: attempt.phase,
            terminal: self.has_ended(),
            status: outcome.status,
            evidence: outcome.evidence,
            summary: String::new(),
            output: None,
            error: outcome.error.clone(),
            sources: Vec::new(),
            artifacts: Vec::new(),
            warnings: outcome.findings.warnings().cloned().collect(),
            usage: self.sum_usage(),
            provenance: self.build_provenance(self.attempt_id().number, attempt),
            activity: attempt.activity.clone(),
            pending_requests: attempt.requests.clone(),
            queued_at: attempt.queued_at,
            started_at: attempt.started_at,
            ended_at: attempt.ended_at,
            attempts: Vec::new(),
        };

        if depth == Depth::Preview {
            view.summary = take_prefix(&outcome.get_summary(), MAX_PREVIEW_BYTES).to_owned();
        } else if depth != Depth::Brief {
            view.summary = outcome.get_summary().into_owned();
            view.output = outcome.get_output().map(Cow::into_owned);
        }
        if depth != Depth::Brief {
            view.sources = outcome.findings.sources().cloned().collect();
            view.artifacts = outcome.findings.artifacts().cloned().collect();
        }
        if depth == Depth::Attempts {
            view.attempts = (1..)
                .zip(&self.attempts)
                .map(|(number, attempt)| self.build_attempt_view(number, attempt))
                .collect();
        }
        view
    }

    fn build_attempt_view(&self, attempt_number: u32, attempt: &Attempt) -> AttemptView {
        let is_latest = attempt_number == self.attempt_id().number;
        let summary = if is_latest {
            None
        } else {
            Some(attempt.outcome.get_summary().into_owned())
        };

        AttemptView {
            provenance: self.build_provenance(attempt_number, attempt),
            cause: attempt.cause,
            phase: attempt.phase,
            status: attempt.outcome.status,
            summary,
            error: attempt.outcome.error.clone(),
            usage: attempt.outcome.usage,
            queued_at: attempt.queued_at,
            started_at: attempt.started_at,
            ended_at: attempt.ended_at,
        }
    }

    fn build_provenance(&self, attempt_number: u32, attempt: &Attempt) -> Provenance {
        let effective_model = attempt.outcome.effective_model.clone();
        Provenance {
            attempt_id: self.id.to_attempt_id(attempt_number),
            attempt_number,
            runtime: self.admission.runtime.clone(),
            requested: attempt.route.clone(),
            effective: effective_model.map(|model| Route {
                provider: attempt.route.provider.clone(),
                model,
            }),
        }
    }
}
