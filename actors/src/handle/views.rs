//! Builds views from stored records. The functions that take a `Store` block.

use std::slice;

use uuid::Uuid;

use crate::actors::replay::{link_members, replay_runs};
use crate::domain::{
    Cursor, Depth, Event, RESULT_CAME_LATE, Record, Result, Role, Run, RunDetail, RunId, RunView,
    SessionId, SessionSummary, SessionView, Status, Warning,
};
use crate::ports::{Projection, Store};
use crate::rules::prompt::handoff::{self, UpstreamResult};
use crate::text::format_truncated_list;

/// Returns up to `limit` sessions, newest first. If `before` is set, returns only older ones.
pub(super) fn list_sessions(
    store: &dyn Store,
    before: Option<SessionId>,
    limit: usize,
) -> Result<Vec<SessionSummary>> {
    let last_id = match before {
        None => Uuid::max(),
        Some(SessionId(id)) if id.is_nil() => return Ok(Vec::new()),
        Some(SessionId(id)) => Uuid::from_u128(id.as_u128() - 1),
    };
    store.sessions(SessionId(Uuid::nil()), SessionId(last_id), limit)
}

/// Returns the detail and the state of run `id`, or `None` if it does not exist.
pub(super) fn load_run_detail(store: &dyn Store, id: RunId) -> Result<Option<(RunDetail, Run)>> {
    let records = store
        .read_runs(&[id], Projection::Prompts)?
        .pop()
        .unwrap_or_default();
    let Some(mut run) = Run::from_records(records.iter().map(|(_, record)| record.clone())) else {
        return Ok(None);
    };
    link_members(store, slice::from_mut(&mut run), Depth::Attempts)?;

    let start = run
        .attempts
        .iter()
        .rev()
        .find_map(|attempt| attempt.start.clone())
        .unwrap_or_default();

    let upstream_ids: Vec<RunId> = start
        .upstream
        .iter()
        .map(|attempt_id| attempt_id.run)
        .collect();
    let upstream_runs = replay_runs(store, &upstream_ids, Depth::Result)?;
    let upstream_results: Vec<_> = upstream_runs
        .iter()
        .zip(&*start.upstream)
        .map(|(run, attempt_id)| UpstreamResult::from_attempt(run, attempt_id.number))
        .collect();

    let base_prompt = start.prompt.as_deref().unwrap_or(&run.task().prompt);
    let detail = RunDetail {
        run: run.to_view(Depth::Attempts),
        prompt: handoff::build_prompt(base_prompt, &upstream_results),
        upstream: upstream_ids,
        events: convert_to_events(records),
    };
    Ok(Some((detail, run)))
}

pub(super) fn convert_to_events(records: Vec<(Cursor, Record)>) -> Vec<Event> {
    records
        .into_iter()
        .filter_map(|(cursor, record)| Event::from_record(cursor, record))
        .collect()
}

pub(super) fn build_session_view(
    summary: SessionSummary,
    runs: Vec<Run>,
    depth: Depth,
) -> SessionView {
    let usage = runs.iter().map(Run::sum_usage).sum();

    // A completed run whose result cannot be read is failed, which the summary does not record.
    let has_failed_run = runs.iter().any(|run| run.status() == Status::Failed);
    let status = match summary.status {
        Status::Completed if has_failed_run => Status::Failed,
        status => status,
    };

    let mut parent = runs
        .iter()
        .find(|run| run.admission.role == Role::Parent)
        .map(|run| run.to_view(depth));
    if let Some(parent) = &mut parent
        && let Some(warning) = build_late_result_warning(parent, &runs)
    {
        parent.warnings.push(warning);
    }

    let parent_id = parent.as_ref().map(|parent| parent.logical_run_id);
    let children = runs
        .into_iter()
        .filter(|run| Some(run.id) != parent_id)
        .map(|run| run.to_view(depth))
        .collect();

    SessionView {
        session_id: summary.session_id,
        name: summary.name,
        status,
        usage,
        cursor: summary.cursor,
        parent,
        runs: children,
    }
}

/// Builds a warning if `parent` has completed and any of `runs` completed after `parent`.
fn build_late_result_warning(parent: &RunView, runs: &[Run]) -> Option<Warning> {
    if parent.status != Status::Completed {
        return None;
    }

    let late_runs = runs.iter().filter(|run| {
        run.status() == Status::Completed && run.latest_attempt().ended_at > parent.ended_at
    });
    let late_ids = format_truncated_list(late_runs.map(|run| run.id.to_short_string()));
    if late_ids.is_empty() {
        return None;
    }

    let message = format!(
        "The parent answered before {late_ids} completed, so its answer omits that result."
    );
    Some(Warning {
        code: RESULT_CAME_LATE.into(),
        message,
    })
}
