//! Evaluates a task's `join` against the statuses of its dependencies.

use crate::domain::{Code, Error, Join, Result, Run, Status};
use crate::text::format_truncated_list;

/// Returns true if a run with these ended `dependencies` starts, and false if it is skipped.
pub(super) fn evaluate_join(join: Join, dependencies: &[&Run]) -> Result<bool> {
    if dependencies.iter().any(|run| is_interrupted(run)) {
        return Err(build_dependency_error(dependencies));
    }

    let completed_count = dependencies
        .iter()
        .filter(|run| run.status() == Status::Completed)
        .count();
    let is_satisfied = match join {
        Join::All => completed_count == dependencies.len(),
        Join::Any => completed_count > 0 || dependencies.is_empty(),
        Join::Settled => true,
    };

    if is_satisfied {
        Ok(true)
    } else if dependencies.iter().all(|run| run.status().is_success()) {
        Ok(false)
    } else {
        Err(build_dependency_error(dependencies))
    }
}

/// Builds a `DEPENDENCY_FAILED` error that lists the unsuccessful `dependencies`. The error is
/// `retryable` if any dependency was interrupted.
pub(super) fn build_dependency_error(dependencies: &[&Run]) -> Error {
    let failures = dependencies
        .iter()
        .filter(|run| !run.status().is_success())
        .map(|run| {
            let key = run.task().task_key.as_deref().unwrap_or_default();
            format!("{key} ({})", run.status())
        });
    let message = format!(
        "This run depends on {}. Retry or resume the dependency to requeue this run.",
        format_truncated_list(failures)
    );

    Error {
        retryable: dependencies.iter().any(|run| is_interrupted(run)),
        ..Error::new(Code::DependencyFailed, message)
    }
}

/// True if `run` ended only because a process exit or a store failure interrupted it or an
/// upstream run. No join and no consensus proceeds without such a run, or a crash or a lost result
/// would change the workflow's result.
pub(super) fn is_interrupted(run: &Run) -> bool {
    run.outcome().error.as_ref().is_some_and(|error| {
        matches!(error.code, Code::Interrupted | Code::PersistenceUnavailable)
            || (error.code == Code::DependencyFailed && error.retryable)
    })
}
