//! Rebuilds runs from their stored records. Every function blocks, and none reads a journal.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::errors::build_not_found_error;
use crate::domain::{
    AttemptId, Change, Code, Depth, Outcome, Result, Run, RunId, SessionId, SessionSummary,
};
use crate::ports::{Projection, Store};

/// The page size for reading a log, which bounds the time that a read blocks the writer.
pub(crate) const RECORDS_PER_READ: usize = 4096;
/// The maximum number of runs in one store call, for the same reason.
const MAX_RUNS_PER_READ: usize = 512;

/// Rebuilds the runs `run_ids`, with the data that a view at `depth` needs. Fails if one does not
/// exist.
pub(crate) fn replay_runs(store: &dyn Store, run_ids: &[RunId], depth: Depth) -> Result<Vec<Run>> {
    let mut runs = Vec::with_capacity(run_ids.len());
    for chunk in run_ids.chunks(MAX_RUNS_PER_READ) {
        let entries_by_run = store.read_runs(chunk, select_projection(depth))?;
        for (run_id, entries) in chunk.iter().zip(entries_by_run) {
            let records = entries.into_iter().map(|(_, record)| record);
            runs.push(Run::from_records(records).ok_or_else(|| build_not_found_error(run_id))?);
        }
    }

    link_members(store, &mut runs, depth)?;
    Ok(runs)
}

/// Returns a consistent snapshot of the summary and all runs of session `id`, or `None` if the
/// session is not stored.
pub(crate) fn replay_session(
    store: &dyn Store,
    id: SessionId,
    depth: Depth,
) -> Result<Option<(SessionSummary, Vec<Run>)>> {
    let projection = select_projection(depth);
    let mut runs = BTreeMap::<u32, Run>::new();
    let mut cursor = 0;

    while let Some(page) = store.read_log(id, cursor, RECORDS_PER_READ, projection)? {
        for (_, record) in page.records {
            let run_id = record.attempt.run;
            if let Some(run) = runs.get_mut(&run_id.number) {
                run.apply_record(record);
            } else if let Change::Admitted(admission) = record.change {
                runs.insert(
                    run_id.number,
                    Run::from_admission(run_id, admission, record.at),
                );
            }
        }

        if page.cursor == page.summary.cursor {
            let mut runs: Vec<Run> = runs.into_values().collect();
            link_members(store, &mut runs, depth)?;
            return Ok(Some((page.summary, runs)));
        }
        cursor = page.cursor;
    }
    Ok(None)
}

fn select_projection(depth: Depth) -> Projection {
    match depth {
        Depth::Brief | Depth::Preview => Projection::Status,
        Depth::Result | Depth::Attempts => Projection::Results,
    }
}

/// Sets the outcome of each member that a group in `runs` refers to, unless `depth` shows no
/// result. A member that is not in `runs` is read from `store`.
pub(crate) fn link_members(store: &dyn Store, runs: &mut [Run], depth: Depth) -> Result<()> {
    let mut group_indices: Vec<usize> = (0..runs.len())
        .filter(|index| iter_member_ids(&runs[*index]).next().is_some())
        .collect();
    if depth == Depth::Brief || group_indices.is_empty() {
        return Ok(());
    }

    let mut outcomes: HashMap<AttemptId, Arc<Outcome>> =
        runs.iter().flat_map(iter_ended_outcomes).collect();
    let missing_ids: BTreeSet<RunId> = runs
        .iter()
        .flat_map(iter_member_ids)
        .filter(|id| !outcomes.contains_key(id))
        .map(|id| id.run)
        .collect();
    let missing_runs = replay_runs(store, &Vec::from_iter(missing_ids), depth)?;
    outcomes.extend(missing_runs.iter().flat_map(iter_ended_outcomes));

    // A member has a higher run number than its group, so nested groups are linked first.
    group_indices.sort_unstable_by_key(|index| runs[*index].id);
    for index in group_indices.into_iter().rev() {
        for attempt in &mut runs[index].attempts {
            if attempt.outcome.members.is_some() {
                set_member_outcomes(Arc::make_mut(&mut attempt.outcome), &outcomes);
            }
        }
        outcomes.extend(iter_ended_outcomes(&runs[index]));
    }
    Ok(())
}

/// If the result of a member cannot be read, a completed `group` becomes failed, and any other gets
/// a warning.
fn set_member_outcomes(group: &mut Outcome, outcomes: &HashMap<AttemptId, Arc<Outcome>>) {
    let mut read_error = None;
    for member in group.members.iter_mut().flatten() {
        member.outcome = outcomes.get(&member.attempt).cloned();

        if let Some(outcome) = &member.outcome
            && let Some(error) = &outcome.error
            && error.code == Code::PersistenceUnavailable
        {
            read_error.get_or_insert_with(|| error.clone());
        }
    }

    if let Some(error) = read_error {
        group.report_unreadable_result(error);
    }
}

fn iter_member_ids(run: &Run) -> impl Iterator<Item = AttemptId> {
    run.attempts
        .iter()
        .flat_map(|attempt| attempt.outcome.members.iter().flatten())
        .map(|member| member.attempt)
}

fn iter_ended_outcomes(run: &Run) -> impl Iterator<Item = (AttemptId, Arc<Outcome>)> {
    (1..)
        .zip(&run.attempts)
        .filter(|(_, attempt)| attempt.ended_at.is_some())
        .map(|(number, attempt)| (run.id.to_attempt_id(number), attempt.outcome.clone()))
}
