//! The transition table of an attempt.

use std::mem;

use super::journal::Journal;
use super::report::AttemptReport;
use super::state::{AttemptPhase, AttemptState, WorkResult};
use crate::domain::{
    Answer, Attempt, Cause, Change, Code, Error, Finding, Millis, Outcome, Record, Status, Work,
};
use crate::rules::outcome::{self, FollowUp, Verdict};

/// An input of the state machine.
#[derive(Clone, Debug)]
pub(crate) enum AttemptEvent {
    /// The attempt's start record is durable.
    StartCommitted,
    /// The runtime, the worktree and the write lock are ready.
    Prepared,
    /// The run's stored records, in commit order.
    JournalLoaded(Vec<Record>),
    /// The runtime has returned an answer.
    Answered(Answer),
    /// The result of [`AttemptEffect::Evaluate`].
    Evaluated(Answer, Box<Verdict>),
    /// The work task has returned.
    WorkFinished(WorkResult),
    /// A cancellation, a timeout, an exhausted budget, a route mismatch or a store failure.
    Halted(Error),
    /// The child's processes have exited. The findings contain the state of its artifacts.
    Finalized(Vec<Finding>, Option<Box<Work>>),
}

/// An action for the caller of [`AttemptState::apply_event`].
///
/// The run actor executes `StartWork`, `Finalize` and `Report`. The work task executes the others,
/// so they cost no actor message.
pub(crate) enum AttemptEffect {
    /// Spawn the work task, which prepares the attempt and applies `Prepared`.
    StartWork,
    /// Read the run's records and apply `JournalLoaded`.
    LoadJournal,
    /// Commit the outbox, then do the same as for `LoadJournal`.
    FlushAndLoadJournal,
    /// Call the runtime and apply `Answered`.
    RunRuntime,
    /// Decide on the answer, which may run its checks, and apply `Evaluated`.
    Evaluate(Answer),
    /// End the work task, which sends `WorkFinished` to the run actor.
    FinishWork(Box<Outcome>),
    /// Abort the work task, run cleanup, verify the artifacts and apply `Finalized`.
    Finalize,
    /// Send the final report. The caller sets its `start_record` field.
    Report(Box<AttemptReport>),
}

impl AttemptState {
    /// Applies `event` at the time `now`, and returns the next action, if there is one.
    ///
    /// The first `WorkFinished` or `Halted` event determines the outcome. Later ones are ignored.
    pub fn apply_event(&mut self, event: AttemptEvent, now: Millis) -> Option<AttemptEffect> {
        use AttemptEvent::{
            Answered, Evaluated, Finalized, Halted, JournalLoaded, Prepared, StartCommitted,
            WorkFinished,
        };
        use AttemptPhase::{Execute, Finalize, Prepare, Queued, Repair, Terminal};

        let is_resume = self.run.latest_attempt().cause == Cause::Resume;

        let effect = match (&self.phase, event) {
            (Queued, StartCommitted) => self.enter_phase(Prepare, AttemptEffect::StartWork),
            (Queued, Halted(error)) => {
                self.phase = Finalize(Err(error));
                self.enter_terminal(Vec::new(), None)
            }

            (Prepare, Prepared) if is_resume => AttemptEffect::LoadJournal,
            (Prepare, Prepared) => self.enter_phase(Execute, AttemptEffect::RunRuntime),
            (Prepare, JournalLoaded(records)) => {
                self.replay_records(records);
                self.resume_from_journal()
            }
            (Prepare, Evaluated(answer, verdict)) => self.reopen_answer(&answer, *verdict, now),

            (Execute | Repair, JournalLoaded(records)) => {
                self.replay_records(records);
                AttemptEffect::RunRuntime
            }
            (Execute | Repair | Finalize(_), Answered(mut answer)) => {
                if let Some(prefix) = self.journal.find_truncated_answer() {
                    answer.text.insert_str(0, prefix);
                }
                self.output.is_answer_journalled = false;
                self.record_report(&answer, now);
                AttemptEffect::Evaluate(answer)
            }
            (Execute | Repair, Evaluated(answer, verdict)) => match verdict.follow_up {
                Some(follow_up) => {
                    self.record_answer(&answer, now);
                    self.record_follow_up(follow_up, verdict.outcome.summary, now);
                    self.enter_phase(Repair, AttemptEffect::FlushAndLoadJournal)
                }
                None => self.finish_work(&answer, verdict.outcome, now),
            },

            (Prepare | Execute | Repair, WorkFinished(work_result)) => {
                self.enter_finalize(work_result, now);
                if self.needs_finalization() {
                    AttemptEffect::Finalize
                } else {
                    self.enter_terminal(Vec::new(), None)
                }
            }
            (Prepare | Execute | Repair, Halted(error)) => {
                self.enter_finalize(Err(error), now);
                AttemptEffect::Finalize
            }

            // An answer that raced with a halt is journalled, so that a resume can reuse it.
            (Finalize(_), Evaluated(answer, verdict)) => {
                self.record_final_answer(&answer, &verdict.outcome, now);
                return None;
            }
            (Finalize(_), Finalized(findings, work)) => self.enter_terminal(findings, work),

            (Queued, Prepared | JournalLoaded(_) | Answered(_) | Evaluated(..))
            | (Queued, WorkFinished(_) | Finalized(..))
            | (Prepare, StartCommitted | Answered(_) | Finalized(..))
            | (Execute | Repair, StartCommitted | Prepared | Finalized(..))
            | (Finalize(_), StartCommitted | Prepared | JournalLoaded(_))
            | (Finalize(_), WorkFinished(_) | Halted(_))
            | (Terminal, _) => return None,
        };
        Some(effect)
    }

    fn enter_phase(&mut self, phase: AttemptPhase, effect: AttemptEffect) -> AttemptEffect {
        self.phase = phase;
        effect
    }

    /// Restores the journal, its history, the turn number and the side effect flag from `records`.
    pub fn replay_records(&mut self, mut records: Vec<Record>) {
        self.extract_history(&mut records);
        self.journal = Journal::from_records(records, self.run.find_journal_start());
        self.meter.last_turn = self.meter.last_turn.max(self.journal.find_last_turn());
        self.tool_calls.had_side_effect |= self.journal.has_side_effect();
        self.tool_calls.has_unread_journal = false;
    }

    /// Decides how a resumed attempt continues from the last step of the replayed journal.
    fn resume_from_journal(&mut self) -> AttemptEffect {
        let Some(answer) = self.journal.find_final_answer() else {
            return self.enter_phase(AttemptPhase::Execute, AttemptEffect::RunRuntime);
        };
        let answer = answer.clone();

        self.output.is_answer_journalled = true;

        // After an interruption or a cancellation the answer never determined an outcome. The
        // answer is reused, to avoid the cost of regeneration.
        if matches!(
            self.find_previous_error_code(),
            Some(Code::Interrupted | Code::Cancelled)
        ) {
            self.reuse_answer();
        }
        AttemptEffect::Evaluate(answer)
    }

    /// Continues from an `answer` with which the previous attempt ended without completing.
    fn reopen_answer(&mut self, answer: &Answer, verdict: Verdict, now: Millis) -> AttemptEffect {
        let Verdict { outcome, follow_up } = verdict;

        // The cause was outside the answer, as when a check passes now. A true `fail_if` is no
        // fault that the child should be told to fix.
        let is_final = match &outcome.error {
            Some(error) => error.code == Code::AssertionFailed,
            None => {
                outcome.status == Status::Completed && self.find_previous_error_code().is_some()
            }
        };
        if is_final {
            self.reuse_answer();
            return self.finish_work(answer, outcome, now);
        }

        let follow_up = follow_up.unwrap_or_else(|| FollowUp::build_resumption(&outcome));
        self.record_follow_up(follow_up, outcome.summary, now);
        self.enter_phase(AttemptPhase::Execute, AttemptEffect::FlushAndLoadJournal)
    }

    /// Makes the journal's last answer that of this attempt.
    fn reuse_answer(&mut self) {
        let effective_model = self
            .iter_previous_attempts()
            .find_map(|attempt| attempt.outcome.effective_model.clone());
        self.meter.effective_model = effective_model;
        self.phase = AttemptPhase::Execute;
    }

    fn find_previous_error_code(&self) -> Option<Code> {
        self.iter_previous_attempts().next()?.error_code()
    }

    /// Iterates over the run's earlier attempts that started, newest first.
    fn iter_previous_attempts(&self) -> impl Iterator<Item = &Attempt> {
        let previous_attempts = self.run.attempts.iter().rev().skip(1);
        previous_attempts.filter(|attempt| attempt.started_at.is_some())
    }

    fn finish_work(&mut self, answer: &Answer, outcome: Outcome, now: Millis) -> AttemptEffect {
        self.record_final_answer(answer, &outcome, now);
        AttemptEffect::FinishWork(Box::new(outcome))
    }

    fn record_final_answer(&mut self, answer: &Answer, outcome: &Outcome, now: Millis) {
        let is_completed = outcome.status == Status::Completed;
        self.output.is_complete = is_completed && self.run.task().artifacts.is_empty();

        // The terminal record holds a completed answer. Any other answer may be resumed, and so may
        // one whose finalization is interrupted.
        if !is_completed || self.needs_finalization() {
            self.record_answer(answer, now);
        }
    }

    /// True if there is a cleanup task to await, an artifact to verify or a worktree to close.
    fn needs_finalization(&self) -> bool {
        let task = self.run.task();
        self.has_cleanup
            || self.uses_worktree
            || !task.artifacts.is_empty()
            || self.output.findings.artifacts().next().is_some()
    }

    fn enter_finalize(&mut self, work_result: WorkResult, now: Millis) {
        self.halt_error
            .get_or_insert_with(|| Error::new(Code::Cancelled, "The attempt has ended."));
        self.phase = AttemptPhase::Finalize(work_result);
        self.record_change(Change::Settling, now);
    }

    /// Leaves the `Finalize` phase and builds the final report.
    fn enter_terminal(
        &mut self,
        verified_findings: Vec<Finding>,
        work: Option<Box<Work>>,
    ) -> AttemptEffect {
        let AttemptPhase::Finalize(work_result) =
            mem::replace(&mut self.phase, AttemptPhase::Terminal)
        else {
            unreachable!("only the `Finalize` phase leads to `Terminal`");
        };

        let summary = match work_result {
            Ok(_) => String::new(),
            Err(_) => self.strip_outcome_marker(&self.output.text),
        };
        let partial_outcome = Outcome {
            summary,
            findings: mem::take(&mut self.output.findings),
            usage: self.meter.ledger.usage,
            effective_model: self.meter.effective_model.take(),
            ..Outcome::from_status(Status::Running)
        };

        AttemptEffect::Report(Box::new(AttemptReport {
            run_number: self.run.id.number,
            start_record: None,
            records: self.outbox.take_records(),
            outcome: Outcome {
                work,
                ..outcome::build_final_outcome(work_result, partial_outcome, verified_findings)
            },
            had_side_effect: self.tool_calls.had_side_effect || self.tool_calls.has_unread_journal,
        }))
    }
}
