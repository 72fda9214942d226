//! Keeps a session's unfinished runs current by applying new records, so that following a run costs
//! the same at every turn.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::errors::build_not_found_error;
use super::replay::RECORDS_PER_READ;
use crate::domain::{Change, Cursor, Record, Request, Result, Run, RunId, SessionId};
use crate::ports::{LogPage, Projection, Store};

/// The unfinished runs that have been read so far, without their large results.
#[derive(Default)]
pub(crate) struct RunTracker {
    /// Each run, with the cursor of the last record that was applied to it.
    runs: BTreeMap<RunId, (Run, Cursor)>,
    /// The runs that have a pending approval request.
    requesting_runs: BTreeSet<RunId>,
}

impl RunTracker {
    /// Applies `page`, and calls `visit_run` with the current state of each run that it changed.
    /// Applying a page twice has no further effect.
    pub fn apply_page(
        &mut self,
        store: &dyn Store,
        page: &LogPage,
        mut visit_run: impl FnMut(&Run),
    ) -> Result<()> {
        // Before the end of the log, the records of a page may not give a run's current state.
        let is_last_page = page.cursor == page.summary.cursor;
        let mut changed_ids = BTreeSet::new();
        let mut unknown_ids = Vec::new();

        for (cursor, record) in &page.records {
            let run_id = record.attempt.run;
            let is_first_record = changed_ids.insert(run_id);
            let is_applied = is_last_page && self.apply_record(*cursor, record);
            if is_first_record && !is_applied {
                unknown_ids.push(run_id);
            }
        }
        self.load_runs(store, &unknown_ids)?;

        for run_id in changed_ids {
            visit_run(&self.runs[&run_id].0);
            self.update_indexes(run_id);
        }
        Ok(())
    }

    pub fn find_unfinished_run(&self, run_id: RunId) -> Option<&Run> {
        self.runs.get(&run_id).map(|(run, _)| run)
    }

    pub fn iter_requests(&self) -> impl Iterator<Item = &Request> {
        self.requesting_runs
            .iter()
            .filter_map(|run_id| self.find_unfinished_run(*run_id))
            .flat_map(|run| &run.latest_attempt().requests)
    }

    /// Returns false if the record's run is not tracked.
    fn apply_record(&mut self, cursor: Cursor, record: &Record) -> bool {
        let run_id = record.attempt.run;
        if let Some((run, last_cursor)) = self.runs.get_mut(&run_id) {
            if cursor > *last_cursor {
                run.apply_record(record.clone());
                *last_cursor = cursor;
            }
        } else if let Change::Admitted(admission) = &record.change {
            let run = Run::from_admission(run_id, admission.clone(), record.at);
            self.runs.insert(run_id, (run, cursor));
        } else {
            return false;
        }
        true
    }

    fn load_runs(&mut self, store: &dyn Store, run_ids: &[RunId]) -> Result<()> {
        let entries_by_run = store.read_runs(run_ids, Projection::Status)?;
        for (run_id, entries) in run_ids.iter().zip(entries_by_run) {
            let last_cursor = entries.last().map_or(0, |(cursor, _)| *cursor);
            let run = Run::from_records(entries.into_iter().map(|(_, record)| record))
                .ok_or_else(|| build_not_found_error(run_id))?;
            self.runs.insert(*run_id, (run, last_cursor));
        }
        Ok(())
    }

    /// Drops the tracked run `run_id` if it has ended, and updates `requesting_runs`.
    fn update_indexes(&mut self, run_id: RunId) {
        let (run, _) = &self.runs[&run_id];
        if run.latest_attempt().requests.is_empty() {
            self.requesting_runs.remove(&run_id);
        } else {
            self.requesting_runs.insert(run_id);
        }
        if run.has_ended() {
            self.runs.remove(&run_id);
        }
    }
}

/// Tracks all unfinished runs of one session. The session's waiting calls share it.
#[derive(Default)]
pub(crate) struct SessionTracker {
    tracker: RunTracker,
    /// `None` before the first read.
    cursor: Option<Cursor>,
    /// The start time of the last complete read.
    read_at: Option<Instant>,
}

impl SessionTracker {
    /// True if the runs include every commit before `time`.
    pub fn is_current_at(&self, time: Instant) -> bool {
        self.read_at.is_some_and(|read_at| read_at > time)
    }

    pub fn runs(&self) -> &RunTracker {
        &self.tracker
    }

    /// Reads the records that were committed since the previous call.
    pub fn read_changes(&mut self, store: &dyn Store, id: SessionId) -> Result<()> {
        let start_time = Instant::now();
        let mut cursor = match self.cursor {
            Some(cursor) => cursor,
            None => self.load_unfinished_runs(store, id)?,
        };

        while let Some(page) = store.read_log(id, cursor, RECORDS_PER_READ, Projection::Status)? {
            self.tracker.apply_page(store, &page, |_| {})?;
            cursor = page.cursor;
            self.cursor = Some(cursor);
            if cursor == page.summary.cursor {
                break;
            }
        }
        self.read_at = Some(start_time);
        Ok(())
    }

    /// Returns a cursor that precedes every change that the loaded runs lack.
    fn load_unfinished_runs(&mut self, store: &dyn Store, id: SessionId) -> Result<Cursor> {
        let summary = store.sessions(id, id, 1)?.pop();
        let run_ids = store.unfinished(Some(id))?;

        self.tracker.load_runs(store, &run_ids)?;
        for run_id in run_ids {
            self.tracker.update_indexes(run_id);
        }
        Ok(summary.map_or(0, |summary| summary.cursor))
    }
}
