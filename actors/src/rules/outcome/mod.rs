//! Derives a run's outcome. Ending a turn does not by itself mean that the task is completed: that
//! needs evidence.

mod answer;
mod contradiction;
mod direct;
mod history;
mod marker;
#[cfg(test)]
mod tests;
mod verdict;

pub(crate) use self::answer::{Criteria, MarkerRule, evaluate_answer};
pub(crate) use self::direct::{
    CommandReport, apply_assertion, evaluate_command, evaluate_template,
};
pub(crate) use self::history::{DeniedWrite, FollowUpKind, History, HistoryEntry};
pub(crate) use self::marker::strip_markers;
pub(crate) use self::verdict::{
    CheckFailure, FollowUp, Verdict, format_output_tail, reject_outcome,
};
use crate::domain::{ARTIFACT_MISSING, Error, Finding, Outcome, Status};

/// Builds an attempt's final outcome from the result of its execution, the text, findings and usage
/// in `partial_outcome`, and the `verified_findings` of its finalization. A missing artifact
/// downgrades `completed` to `partial`.
pub(crate) fn build_final_outcome(
    execution_result: Result<Box<Outcome>, Error>,
    partial_outcome: Outcome,
    verified_findings: Vec<Finding>,
) -> Outcome {
    let mut outcome = match execution_result {
        Ok(outcome) => *outcome,
        Err(error) => Outcome {
            summary: partial_outcome.summary,
            ..error.into()
        },
    };
    outcome.usage = partial_outcome.usage;
    outcome.effective_model = partial_outcome.effective_model;

    let answer_findings = std::mem::replace(&mut outcome.findings, partial_outcome.findings);
    outcome.findings.extend(answer_findings.iter().cloned());
    outcome.findings.extend(verified_findings);

    if outcome.status == Status::Completed {
        let warnings: Vec<_> = outcome
            .findings
            .artifacts()
            .filter(|artifact| !artifact.persisted)
            .map(|artifact| {
                let message = format!("{} is not on disk. Resume or retry the run.", artifact.path);
                Finding::new_warning(ARTIFACT_MISSING, message)
            })
            .collect();
        if !warnings.is_empty() {
            outcome.status = Status::Partial;
            outcome.evidence = None;
            outcome.findings.extend(warnings);
        }
    }
    outcome
}
