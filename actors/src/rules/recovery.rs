//! Crash recovery: the records that end the runs that a previous process left unfinished.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::domain::{
    Change, Code, Error, GATE_REQUEST_NUMBER, Millis, Outcome, Record, Run, RunId, Status,
};

pub(crate) fn build_interrupted_error() -> Error {
    let message =
        "depute stopped before this run ended. Resume the run to continue from its last step.";
    Error::new(Code::Interrupted, message).retryable()
}

/// Builds the records that end one session's `unfinished_runs` as `INTERRUPTED`, with their output.
///
/// A run that waits at its gate has lost no work, so it stays queued, as do its dependents, its
/// unstarted members and its groups.
pub(crate) fn build_recovery_records(unfinished_runs: &[Run], now: Millis) -> Vec<Record> {
    let gated_runs = find_gated_runs(unfinished_runs);

    unfinished_runs
        .iter()
        .filter(|run| !gated_runs.contains(&run.id))
        .map(|run| build_interrupted_record(run, now))
        .collect()
}

/// Returns the unstarted runs that wait at a gate, and transitively their unstarted dependents,
/// members and groups. A group's other members are left out, since they need no approval.
fn find_gated_runs(runs: &[Run]) -> HashSet<RunId> {
    let mut dependents_by_key = HashMap::<_, Vec<&Run>>::new();
    let mut members_by_group = HashMap::<u32, Vec<&Run>>::new();
    let mut groups_by_number = HashMap::new();
    for run in runs {
        if run.get_run_kind().is_group() {
            groups_by_number.insert(run.id.number, run);
        }
        if let Some(group_number) = run.group_number() {
            members_by_group.entry(group_number).or_default().push(run);
        }

        let task = run.task();
        for key in &task.depends_on {
            dependents_by_key
                .entry((&task.workflow_id, key))
                .or_default()
                .push(run);
        }
    }

    let mut gated_runs = HashSet::new();
    // Each run has a flag that is true if its members cannot start before the gate is approved.
    let mut stack: Vec<(&Run, bool)> = runs
        .iter()
        .filter(|run| has_pending_gate(run))
        .map(|run| (run, true))
        .collect();
    while let Some((run, blocks_members)) = stack.pop() {
        if run.latest_attempt().started_at.is_some() {
            continue;
        }
        gated_runs.insert(run.id);

        if blocks_members && let Some(members) = members_by_group.remove(&run.id.number) {
            stack.extend(members.into_iter().map(|member| (member, true)));
        }
        let group = run
            .group_number()
            .and_then(|group| groups_by_number.remove(&group));
        stack.extend(group.map(|group| (group, false)));

        let task = run.task();
        if let Some(key) = &task.task_key
            && let Some(dependents) = dependents_by_key.remove(&(&task.workflow_id, key))
        {
            stack.extend(dependents.into_iter().map(|dependent| (dependent, true)));
        }
    }
    gated_runs
}

fn has_pending_gate(run: &Run) -> bool {
    run.latest_attempt()
        .requests
        .iter()
        .any(|request| request.id.number == GATE_REQUEST_NUMBER)
}

fn build_interrupted_record(run: &Run, now: Millis) -> Record {
    let outcome = Outcome {
        status: Status::Failed,
        error: Some(build_interrupted_error()),
        findings: run.collect_journal_findings(),
        ..run.outcome().clone()
    };
    run.build_record(now, Change::Ended(Arc::new(outcome)))
}
