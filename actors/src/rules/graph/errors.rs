//! Errors that several parts of the graph produce.

use crate::domain::{Code, Error, MAX_WORKFLOW_RUNS};

pub(crate) fn build_cancelled_error() -> Error {
    Error::new(
        Code::Cancelled,
        "The run was cancelled. Resume the run to continue, or retry to restart.",
    )
}

pub(super) fn build_run_limit_error() -> Error {
    let message =
        format!("A workflow can have at most {MAX_WORKFLOW_RUNS} runs. Use several workflows.");
    Error::new(Code::ConcurrencyLimit, message)
}

/// Builds the error for a template or an expression in `field` that failed to evaluate.
pub(super) fn build_template_error(field: &str, reason: String) -> Error {
    let message = format!("In {field}, {reason}. Correct the task and run it again.");
    Error::new(Code::InvalidSubagentSpec, message)
}
