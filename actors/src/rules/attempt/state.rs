//! The data of an attempt.

use std::sync::Arc;

use tokio::time::Instant;

use super::budget::Ledger;
use super::journal::Journal;
use super::loop_detector::LoopDetector;
use super::outbox::Outbox;
use super::timeouts::TimeoutTracker;
use crate::domain::{Cause, Change, Error, Findings, Millis, Outcome, Result, Run, Step};
use crate::rules::outcome::History;

/// The result of the work: the evaluated answer, or the error that ended the work early.
pub(crate) type WorkResult = Result<Box<Outcome>, Error>;

/// An attempt's lifecycle phase.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum AttemptPhase {
    /// The start record is not committed yet.
    Queued,
    /// The runtime, the worktree and the write lock are being acquired, and a resume is replaying
    /// the journal.
    Prepare,
    /// The runtime is producing an answer.
    Execute,
    /// The runtime has another turn, to state its outcome, repair its output or fix a failed check.
    Repair,
    /// Cleanup and artifact verification are running.
    Finalize(WorkResult),
    /// The final report has been built. No record may follow the report.
    Terminal,
}

/// The complete state of one attempt.
pub(crate) struct AttemptState {
    pub(super) run: Arc<Run>,
    pub(super) phase: AttemptPhase,
    /// Once this is set, no request, tool call or approval starts.
    pub(super) halt_error: Option<Error>,
    pub(super) outbox: Outbox,
    /// The journal as of the last replay. Empty before the first replay.
    pub(super) journal: Journal,
    pub(super) history: History,
    pub(super) output: AttemptOutput,
    pub(super) meter: Meter,
    pub(super) tool_calls: ToolCallState,
    pub timeouts: TimeoutTracker,
    /// True if the runtime has registered a cleanup task.
    pub has_cleanup: bool,
    /// True if the attempt executes in a worktree.
    pub uses_worktree: bool,
}

/// The attempt's accumulated text, activity and findings.
#[derive(Default)]
pub(super) struct AttemptOutput {
    /// The streamed text of the current message.
    pub text: String,
    /// The text of the last turn that made a tool call.
    pub tool_turn_text: String,
    /// True if that is the current turn. Later text in it is from a tool's own request.
    pub is_tool_turn_captured: bool,
    /// True if the answer that is being evaluated has a journal step.
    pub is_answer_journalled: bool,
    /// True if the next delta replaces `text`.
    pub is_text_stale: bool,
    /// True if `text` has changed since the last checkpoint.
    pub is_text_dirty: bool,
    pub activity: String,
    pub findings: Findings,
    /// True if the answer is complete and the task declares no artifact to verify.
    pub is_complete: bool,
}

/// The attempt's turns and usage.
#[derive(Default)]
pub(super) struct Meter {
    pub ledger: Ledger,
    pub effective_model: Option<String>,
    /// True if `ledger` or `effective_model` has changed since the last checkpoint.
    pub is_dirty: bool,
    /// The turns of this attempt, which count against `limits.max_turns`.
    pub turn_count: u32,
    /// The highest turn number in the journal, including the turns of resumed attempts.
    pub last_turn: u32,
}

/// The state that persists across the attempt's tool calls.
#[derive(Default)]
pub(super) struct ToolCallState {
    /// True if a call with a side effect has started, which prevents a fallback.
    pub had_side_effect: bool,
    /// True until a resume has read its journal, which may contain a side effect.
    pub has_unread_journal: bool,
    pub loop_detector: LoopDetector,
    pub last_request_number: u32,
}

impl AttemptState {
    /// Creates the state of the latest attempt of `run`. Its timeouts count from `now`.
    pub fn new(run: Arc<Run>, now: Instant) -> Self {
        Self {
            tool_calls: ToolCallState {
                has_unread_journal: run.latest_attempt().cause == Cause::Resume,
                ..ToolCallState::default()
            },
            output: AttemptOutput {
                findings: run.collect_journal_findings(),
                ..AttemptOutput::default()
            },
            run,
            phase: AttemptPhase::Queued,
            halt_error: None,
            outbox: Outbox::default(),
            journal: Journal::default(),
            history: History::default(),
            meter: Meter::default(),
            timeouts: TimeoutTracker::new(now),
            has_cleanup: false,
            uses_worktree: false,
        }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    /// True if the answer is complete, so that nothing has to be kept for a resume.
    pub fn is_complete(&self) -> bool {
        self.output.is_complete
    }

    pub fn is_halted(&self) -> bool {
        self.halt_error.is_some()
    }

    /// Returns the halt error, if there is one.
    pub fn check_not_halted(&self) -> Result<()> {
        match &self.halt_error {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Stores `error` unless the attempt is already halted, and returns the stored error.
    pub fn set_halt_error(&mut self, error: Error) -> &Error {
        self.halt_error.get_or_insert(error)
    }

    /// Ends an attempt that will send no terminal message. It produces no further records.
    pub fn abandon_attempt(&mut self, error: Error) {
        self.set_halt_error(error);
        self.phase = AttemptPhase::Terminal;
        self.outbox.take_records();
    }

    /// Queues `step` for the journal.
    pub fn record_step(&mut self, step: Step, now: Millis) {
        self.outbox.count_step();
        self.record_change(Change::Step(step), now);
    }

    /// Marks the first `step_count` steps as committed.
    pub fn mark_steps_committed(&mut self, step_count: u64) {
        self.outbox.mark_steps_committed(step_count);
    }

    /// Queues a record of `change`, unless the attempt is terminal.
    pub(super) fn record_change(&mut self, change: Change, now: Millis) {
        if !matches!(self.phase, AttemptPhase::Terminal) {
            self.outbox.push_record(self.run.build_record(now, change));
        }
    }
}
