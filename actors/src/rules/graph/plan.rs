//! The values that the graph exchanges with the actors.

use std::sync::Arc;
use std::time::Duration;

use crate::domain::{AttemptId, Change, Isolation, Millis, Record, Request, Run, Start, Work};
use crate::rules::prompt::handoff::Handoff;

/// The effects of one graph update.
#[derive(Default)]
pub(crate) struct Plan {
    /// Records to commit atomically, together with the start records of the runs that get a slot.
    pub records: Vec<Record>,
    /// The numbers of the runs that became unfinished: admitted, loaded or requeued.
    pub activated_runs: Vec<u32>,
    /// The members that a group requeued when it expanded, each with the group's run number.
    pub requeued_members: Vec<(u32, u32)>,
    /// The runs that can start.
    pub ready_runs: Vec<ReadyRun>,
    /// The numbers of the dispatched runs that must be cancelled.
    pub aborted_runs: Vec<u32>,
    /// The runs that ended and were not requeued on a fallback route.
    pub ended_runs: Vec<Arc<Run>>,
    /// The pending gate requests of the runs that were loaded. They precede `records`.
    pub loaded_gates: Vec<Request>,
    /// The timers to start, each with its delay.
    pub deadlines: Vec<(Duration, Deadline)>,
}

/// A run that can start, with its inputs.
pub(crate) struct ReadyRun {
    pub run: Arc<Run>,
    pub start: Start,
    /// The results that are appended to the prompt.
    pub handoff: Handoff,
    /// `None` if every field would be empty.
    pub inputs: Option<Box<RunInputs>>,
}

impl ReadyRun {
    pub fn build_start_record(&self, started_at: Millis) -> Record {
        self.run
            .build_record(started_at, Change::Started(self.start.clone()))
    }

    /// True if the task requests a worktree, or has upstream work and does not opt out.
    pub fn uses_worktree(&self) -> bool {
        match self.run.task().isolation {
            Some(isolation) => isolation == Isolation::Worktree,
            None => self
                .inputs
                .as_ref()
                .is_some_and(|inputs| !inputs.work.is_empty()),
        }
    }
}

/// The inputs of a run that has commands, a `fail_if` or upstream work.
#[derive(Default)]
pub(crate) struct RunInputs {
    /// The rendered `env`.
    pub variables: Vec<(String, String)>,
    /// The rendered `stdin`.
    pub stdin: Option<Arc<str>>,
    /// The variables of `fail_if`, except for the run's own result.
    pub template_variables: minijinja::Value,
    /// The upstream work, with one element for each snapshot.
    pub work: Vec<Work>,
}

/// A deadline for the dependencies of a waiting attempt.
#[derive(Clone, Copy)]
pub(crate) enum Deadline {
    /// Every dependency must have been submitted.
    DependenciesSubmitted(AttemptId),
    /// Every dependency must have ended.
    DependenciesEnded(AttemptId),
}

impl Deadline {
    pub fn attempt_id(self) -> AttemptId {
        match self {
            Self::DependenciesSubmitted(id) | Self::DependenciesEnded(id) => id,
        }
    }
}
