//! The state of a run, derived from its records.

use std::sync::{Arc, LazyLock};

use super::action::Request;
use super::error::Code;
use super::id::{AttemptId, RunId};
use super::outcome::{
    ARTIFACT_MISSING, ArtifactKind, Finding, Findings, Outcome, Phase, Status, WORKTREE_NOT_SAVED,
};
use super::record::{Admission, Cause, Change, Progress, Record, Role, Start};
use super::route::Route;
use super::run_kind::RunKind;
use super::task::Task;
use super::time::Millis;
use super::usage::Usage;

/// The request number of a run's gate. Tool requests are numbered from 1.
pub const GATE_REQUEST_NUMBER: u32 = 0;

/// A run's state, derived by applying its records in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The run's id.
    pub id: RunId,
    /// The task, and the values that were resolved at admission.
    pub admission: Arc<Admission>,
    /// All attempts, oldest first. Never empty.
    pub attempts: Vec<Attempt>,
}

/// One execution of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// The requested route.
    pub route: Route,
    /// The reason that the attempt was created.
    pub cause: Cause,
    /// The lifecycle phase.
    pub phase: Phase,
    /// The time at which the attempt was queued.
    pub queued_at: Millis,
    /// The time at which the attempt started executing.
    pub started_at: Option<Millis>,
    /// The time at which the attempt ended.
    pub ended_at: Option<Millis>,
    /// The prompt with which a retry overrode the task's `prompt`.
    pub prompt_override: Option<Arc<str>>,
    /// The attempt's inputs, once it has started.
    pub start: Option<Start>,
    /// A short description of the operation in progress.
    pub activity: Option<String>,
    /// The unresolved approval requests.
    pub requests: Vec<Request>,
    /// True if the run's latest gate request has been approved.
    pub is_gate_approved: bool,
    /// The text of the gate request, if this attempt made one.
    pub gate_text: Option<Arc<str>>,
    /// The attempt's results: provisional while the status is `Running`, and final afterwards.
    pub outcome: Arc<Outcome>,
}

impl Run {
    /// Creates a run whose first attempt was queued at `queued_at`.
    pub(crate) fn from_admission(id: RunId, admission: Arc<Admission>, queued_at: Millis) -> Self {
        let first_attempt = Attempt::new(admission.route.clone(), Cause::First, queued_at);
        Self {
            id,
            admission,
            attempts: vec![first_attempt],
        }
    }

    /// Replays one run's `records`. Returns `None` unless the first is [`Change::Admitted`].
    pub fn from_records(records: impl IntoIterator<Item = Record>) -> Option<Self> {
        let mut records = records.into_iter();
        let first_record = records.next()?;
        let Change::Admitted(admission) = first_record.change else {
            return None;
        };

        let mut run = Self::from_admission(first_record.attempt.run, admission, first_record.at);
        for record in records {
            run.apply_record(record);
        }
        Some(run)
    }

    /// Applies the run's next `record`. A record for an attempt that has ended is ignored.
    pub fn apply_record(&mut self, record: Record) {
        if let Change::Requeued {
            route,
            cause,
            prompt,
            ..
        } = record.change
        {
            let previous = self.latest_attempt();
            let attempt = Attempt {
                is_gate_approved: cause != Cause::Retry && previous.is_gate_approved,
                prompt_override: prompt.or_else(|| previous.prompt_override.clone()),
                ..Attempt::new(route, cause, record.at)
            };
            self.attempts.push(attempt);
        } else if record.attempt == self.attempt_id() && !self.has_ended() {
            let attempt = self.attempts.last_mut().expect("`attempts` is never empty");
            attempt.apply_change(record.at, record.change);
        }
    }

    /// The admitted task.
    pub fn task(&self) -> &Task {
        &self.admission.task
    }

    /// The run's kind, derived from its task.
    pub(crate) fn get_run_kind(&self) -> RunKind<'_> {
        self.task().get_run_kind()
    }

    /// The latest attempt.
    pub fn latest_attempt(&self) -> &Attempt {
        self.attempts.last().expect("`attempts` is never empty")
    }

    /// The latest attempt's id.
    pub fn attempt_id(&self) -> AttemptId {
        self.id.to_attempt_id(self.attempts.len() as u32)
    }

    /// Builds a record of `change` to the latest attempt.
    pub(crate) fn build_record(&self, timestamp: Millis, change: Change) -> Record {
        Record {
            attempt: self.attempt_id(),
            at: timestamp,
            change,
        }
    }

    /// The latest attempt's outcome.
    pub fn outcome(&self) -> &Outcome {
        &self.latest_attempt().outcome
    }

    /// The latest attempt's status.
    pub fn status(&self) -> Status {
        self.outcome().status
    }

    /// True if the latest attempt has ended.
    pub fn has_ended(&self) -> bool {
        self.latest_attempt().phase == Phase::Terminal
    }

    /// Returns the total usage of all attempts.
    pub fn sum_usage(&self) -> Usage {
        self.attempts
            .iter()
            .map(|attempt| attempt.outcome.usage)
            .sum()
    }

    /// The run number of the group that this run is a member of.
    pub fn group_number(&self) -> Option<u32> {
        match self.admission.role {
            Role::Member { group, .. } => Some(group),
            Role::Child | Role::Parent => None,
        }
    }

    /// Returns the text of the run's latest gate request.
    pub(crate) fn find_gate_text(&self) -> Option<&str> {
        self.attempts
            .iter()
            .rev()
            .find_map(|attempt| attempt.gate_text.as_deref())
    }

    /// Returns the number of the attempt that started the current journal, which is the latest
    /// attempt whose cause is not `Resume`.
    pub(crate) fn find_journal_start(&self) -> u32 {
        self.attempts
            .iter()
            .rposition(|attempt| attempt.cause != Cause::Resume)
            .map_or(1, |index| index as u32 + 1)
    }

    /// Collects the findings of the attempts that share the current journal, except those that
    /// finalization recomputes.
    pub(crate) fn collect_journal_findings(&self) -> Findings {
        let first_index = self.find_journal_start() as usize - 1;
        self.attempts[first_index..]
            .iter()
            .flat_map(|attempt| attempt.outcome.findings.iter())
            .filter(|finding| !is_recomputed_on_finalization(finding))
            .cloned()
            .collect()
    }
}

fn is_recomputed_on_finalization(finding: &Finding) -> bool {
    match finding {
        Finding::Warning(warning) => {
            matches!(warning.code.as_str(), ARTIFACT_MISSING | WORKTREE_NOT_SAVED)
        }
        Finding::Artifact(artifact) => artifact.kind == ArtifactKind::Branch && !artifact.persisted,
        Finding::Source(_) => false,
    }
}

impl Attempt {
    fn new(route: Route, cause: Cause, queued_at: Millis) -> Self {
        // Shared and copied on write, so that a queued attempt allocates no outcome.
        static INITIAL_OUTCOME: LazyLock<Arc<Outcome>> =
            LazyLock::new(|| Arc::new(Outcome::from_status(Status::Running)));

        Self {
            route,
            cause,
            phase: Phase::Queued,
            queued_at,
            started_at: None,
            ended_at: None,
            prompt_override: None,
            start: None,
            activity: None,
            requests: Vec::new(),
            is_gate_approved: false,
            gate_text: None,
            outcome: INITIAL_OUTCOME.clone(),
        }
    }

    pub(crate) fn error_code(&self) -> Option<Code> {
        self.outcome.error.as_ref().map(|error| error.code)
    }

    fn apply_change(&mut self, timestamp: Millis, change: Change) {
        match change {
            Change::Started(start) => {
                self.phase = Phase::Executing;
                self.started_at = Some(timestamp);
                self.start = Some(start);
            }
            Change::Progress(progress) => self.apply_progress(progress),
            Change::Metered {
                usage,
                effective_model,
            } => {
                let outcome = Arc::make_mut(&mut self.outcome);
                outcome.usage = usage;
                outcome.effective_model = effective_model;
            }
            Change::Found(finding) => {
                Arc::make_mut(&mut self.outcome).findings.add(finding);
            }
            Change::Asked(request) => {
                if request.id.number == GATE_REQUEST_NUMBER {
                    self.is_gate_approved = false;
                    self.gate_text = Some(request.detail.as_str().into());
                }
                self.requests.push(request);
            }
            Change::Answered { request, approved } => {
                self.requests.retain(|pending| pending.id.number != request);
                if request == GATE_REQUEST_NUMBER && approved {
                    self.is_gate_approved = true;
                }
            }
            Change::Settling => {
                self.phase = Phase::Settling;
                self.activity = None;
            }
            Change::Ended(outcome) => {
                self.phase = Phase::Terminal;
                self.ended_at = Some(timestamp);
                self.activity = None;
                self.outcome = outcome;
                self.requests.clear();
            }
            Change::Admitted(_) | Change::Requeued { .. } | Change::Step(_) => {}
        }
    }

    fn apply_progress(&mut self, progress: Progress) {
        match progress {
            Progress::Activity(text) => self.activity = Some(text),
            Progress::ToolStarted { tool, summary } => {
                self.activity = Some(format!("{tool} {summary}"));
            }
            Progress::ToolCompleted { .. } => self.activity = None,
            Progress::Text(text) => {
                self.activity.get_or_insert_with(|| "writing".to_owned());
                Arc::make_mut(&mut self.outcome).summary = text;
            }
            Progress::RouteWarning(_) => {}
        }
    }
}
