//! Suggests the commands that continue a session.

use std::collections::HashSet;

use depute_actors::{Code, RunView, SessionView, Status, TaskKind};

use super::runs::{has_error_code, iter_all_runs, list_branches};

/// Returns the suggested commands for `view`, with `id`, a session id or run id, as the argument.
pub fn suggest_next_commands(view: &SessionView, id: &str) -> Vec<String> {
    if view.status.is_success() && iter_all_runs(view).flat_map(list_branches).next().is_some() {
        return vec![format!("depute diff {id}"), format!("depute apply {id}")];
    }

    let Some(request) = iter_all_runs(view).find_map(|run| run.pending_requests.first()) else {
        return suggest_status_command(view, id).into_iter().collect();
    };

    let mut commands = vec![format!("depute approve {}", request.id.to_short_string())];

    // A gate stays pending after a crash, so a running session can also have interrupted runs.
    if iter_all_runs(view).any(|run| has_error_code(run, Code::Interrupted)) {
        commands.push(suggest_continuation(&find_incomplete_runs(view), id));
    }

    commands
}

/// Returns the suggested command for a session with no pending request.
fn suggest_status_command(view: &SessionView, id: &str) -> Option<String> {
    match view.status {
        Status::Running => return Some(format!("depute watch {id}")),
        Status::Completed | Status::Skipped => return None,
        _ => {}
    }

    let incomplete_runs = find_incomplete_runs(view);
    if incomplete_runs.is_empty() {
        return None;
    }

    let root_cause = incomplete_runs
        .iter()
        .filter_map(|run| Some(run.error.as_ref()?.code))
        .min_by_key(|code| *code == Code::DependencyFailed);

    match root_cause {
        // A resume uses the stored workflow, so it would fail with the same error.
        Some(Code::InvalidSubagentSpec | Code::AssertionFailed) => None,
        Some(
            Code::ModelUnavailable
            | Code::RouteMismatch
            | Code::Entitlement
            | Code::ContextOverflow,
        ) => Some(format!("depute retry {id} -m PROVIDER/MODEL")),
        Some(
            Code::TaskFailed
            | Code::EmptyResult
            | Code::InvalidOutput
            | Code::ToolLoop
            | Code::CommandFailed,
        ) => Some(format!("depute retry {id}")),
        _ => Some(suggest_continuation(&incomplete_runs, id)),
    }
}

/// Suggests `resume`, unless a `run` task has started: only a retry is sure to execute it again.
fn suggest_continuation(incomplete_runs: &[&RunView], id: &str) -> String {
    let find_stopped_run = |kind: TaskKind| {
        let mut runs = incomplete_runs.iter();
        runs.rfind(|run| run.kind == kind && run.terminal && run.started_at.is_some())
    };

    match (
        find_stopped_run(TaskKind::Run),
        find_stopped_run(TaskKind::Prompt),
    ) {
        (None, _) => format!("depute resume {id}"),
        (Some(_), None) => format!("depute retry {id}"),
        // A retry of the whole session would discard the progress of its agents.
        (Some(run), Some(_)) => format!("depute retry {}", run.logical_run_id.to_short_string()),
    }
}

/// Returns the unsuccessful runs, except members of a completed group: a consensus that completed
/// without one of its members no longer needs that member.
fn find_incomplete_runs(view: &SessionView) -> Vec<&RunView> {
    let completed_ids: HashSet<_> = iter_all_runs(view)
        .filter(|run| run.status == Status::Completed)
        .map(|run| run.logical_run_id)
        .collect();

    iter_all_runs(view)
        .filter(|run| !run.status.is_success())
        .filter(|run| {
            run.member_of
                .is_none_or(|group_id| !completed_ids.contains(&group_id))
        })
        .collect()
}
