//! The decision on an answer: an outcome, or another turn for the child.

use super::history::{FollowUpKind, History};
use crate::domain::{Code, Error, Outcome, StepKey, ToolResult};
use crate::text::{format_truncated_list, take_suffix};

/// The length of a command's output that an error message quotes.
const MAX_QUOTED_OUTPUT_BYTES: usize = 2 << 10;

/// Small models answer a list of choices with one word more often than they do a sentence.
const OUTCOME_QUESTION: &str = "If work remains, go on now: no one can answer questions. Otherwise \
    choose one word for your outcome:\n- completed\n- partial\n- failed";

/// The result of evaluating an answer.
#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    /// The attempt's outcome, unless there is a follow-up.
    pub outcome: Outcome,
    pub follow_up: Option<FollowUp>,
}

/// A message that gives the child another turn.
#[derive(Clone, Debug)]
pub(crate) struct FollowUp {
    pub kind: FollowUpKind,
    pub message: String,
    /// The output of a failed check, which follows `message` and is stored for `read_result`.
    pub output: Option<(StepKey, ToolResult)>,
}

/// The reason that work which the child calls completed is rejected.
pub(crate) struct CheckFailure {
    /// [`Code::CheckFailed`] or [`Code::MergeConflict`].
    pub code: Code,
    /// One or more sentences on what is wrong.
    pub reason: String,
    /// The output of the command.
    pub output: Option<String>,
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            follow_up: None,
        }
    }
}

impl FollowUp {
    fn new(kind: FollowUpKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            output: None,
        }
    }

    /// Builds the question for the outcome, which names `denied_calls` and the `violations` of the
    /// output schema.
    pub(super) fn build_question(denied_calls: &[String], violations: Option<&str>) -> Self {
        let mut message = String::new();
        if !denied_calls.is_empty() {
            let calls = format_truncated_list(denied_calls);
            message += &format!("These calls were denied and had no effect: {calls}. ");
        }
        if let Some(violations) = violations {
            message += &format!("The answer does not match the schema: {violations}. ");
        }
        Self::new(FollowUpKind::Question, message + OUTCOME_QUESTION)
    }

    pub(super) fn build_repair(error: &Error) -> Self {
        let message = format!("{} Send only the corrected JSON.", error.message);
        Self::new(FollowUpKind::Repair, message)
    }

    /// Builds the message that resumes a run whose last answer had `outcome`.
    pub fn build_resumption(outcome: &Outcome) -> Self {
        match outcome.error.as_ref().map(|error| (error.code, error)) {
            Some((Code::InvalidOutput, error)) => Self::build_repair(error),
            Some((Code::OutcomeUnstated, _)) => Self::build_question(&[], None),
            Some((Code::OutputTruncated, _)) => Self::new(
                FollowUpKind::Resume,
                "Your answer was truncated. Continue from exactly where it stopped, repeating \
                 nothing.",
            ),
            _ => Self::new(
                FollowUpKind::Resume,
                "The task is not complete yet. Finish what is left, then give the whole result.",
            ),
        }
    }
}

impl CheckFailure {
    /// Rejects `outcome`. The child gets another turn if it has had fewer than `max_checks`
    /// failures, or if `is_resumed` is true because the user resumed the run after its last one.
    pub fn into_verdict(
        self,
        outcome: Outcome,
        history: &History,
        max_checks: u32,
        is_resumed: bool,
    ) -> Verdict {
        let Self {
            code,
            reason,
            output,
        } = self;
        let failure_count = history.failed_check_count + 1;

        let message = format!(
            "{reason} This was failure {failure_count}, and limits.max_checks is {max_checks}. \
             Resume the run for one more try.{}",
            format_output_tail(output.as_deref().unwrap_or_default())
        );
        let outcome = reject_outcome(outcome, Error::new(code, message));
        if failure_count >= max_checks && !is_resumed {
            return outcome.into();
        }

        // No model turn has the number 0.
        let key = StepKey {
            turn: 0,
            position: failure_count,
        };
        let follow_up = FollowUp {
            kind: FollowUpKind::Check,
            message: format!(
                "The task is not complete yet. {reason} Fix that, then give the whole result."
            ),
            output: output.map(|output| (key, ToolResult::error(output))),
        };
        Verdict {
            outcome,
            follow_up: Some(follow_up),
        }
    }
}

/// Returns `outcome` with the status of `error`. Its text and output are kept.
pub(crate) fn reject_outcome(outcome: Outcome, error: Error) -> Outcome {
    let Outcome { status, error, .. } = error.into();
    Outcome {
        status,
        error,
        evidence: None,
        ..outcome
    }
}

/// Formats the end of a command's `output` as the last lines of an error message.
pub(crate) fn format_output_tail(output: &str) -> String {
    match take_suffix(output.trim_end(), MAX_QUOTED_OUTPUT_BYTES) {
        "" => String::new(),
        tail => format!(" The output ends with:\n{tail}"),
    }
}
