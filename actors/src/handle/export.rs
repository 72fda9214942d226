//! Exports the entire store in one pass.

use std::sync::Arc;

use serde::Serialize;

use super::Handle;
use super::views::{list_sessions, load_run_detail};
use crate::actors::retention::Retention;
use crate::domain::{
    Change, Error, Record, Result, RunDetail, RunId, SessionSpec, SessionSummary, Step, Task,
};
use crate::ports::{JournalQuery, Store};

const SESSIONS_PER_READ: usize = 1024;

/// One entry of an export.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Exported<'a> {
    /// A session. Its runs follow.
    Session {
        /// The session's summary.
        #[serde(flatten)]
        summary: &'a SessionSummary,
        /// The session's stored settings.
        spec: &'a SessionSpec,
    },
    /// A run. Its journal steps follow.
    Run {
        /// The run with its attempts, prompt and events.
        #[serde(flatten)]
        detail: &'a RunDetail,
        /// The admitted task.
        task: &'a Task,
    },
    /// A journal step.
    Step {
        /// The run that the step belongs to.
        logical_run_id: RunId,
        /// The number of the attempt that wrote the step.
        attempt_number: u32,
        /// The journal entry.
        step: &'a Step,
    },
    /// A journal step whose stored value is missing or corrupt.
    UnreadableStep {
        /// The run that the step belongs to.
        logical_run_id: RunId,
        /// Names the value and its file.
        error: &'a Error,
    },
}

impl Handle {
    /// Calls `visit_entry` for every session, newest first. Each session is followed by its runs,
    /// and each run by its journal. Only one run and one step are in memory at a time. A concurrent prune keeps
    /// the session that is being visited, so each session is complete or absent.
    ///
    /// `visit_entry` runs on a thread where it may block, and its first error aborts the export.
    pub async fn export(
        &self,
        mut visit_entry: impl FnMut(Exported) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let retention = self.engine.retention.clone();
        self.engine
            .read_store(move |store| export_store(store, &retention, &mut visit_entry))
            .await
    }
}

fn export_store(
    store: &dyn Store,
    retention: &Arc<Retention>,
    visit_entry: &mut impl FnMut(Exported) -> Result<()>,
) -> Result<()> {
    let mut page = list_sessions(store, None, SESSIONS_PER_READ)?;
    while let Some(oldest_summary) = page.last() {
        for summary in &page {
            let _guard = retention.retain_session(summary.session_id);
            retention.wait_for_prune_batch();
            export_session(store, summary, visit_entry)?;
        }
        page = list_sessions(store, Some(oldest_summary.session_id), SESSIONS_PER_READ)?;
    }
    Ok(())
}

fn export_session(
    store: &dyn Store,
    summary: &SessionSummary,
    visit_entry: &mut impl FnMut(Exported) -> Result<()>,
) -> Result<()> {
    // A concurrent prune may have deleted the session since it was listed.
    let Some(spec) = store.spec(summary.session_id)? else {
        return Ok(());
    };
    visit_entry(Exported::Session {
        summary,
        spec: &spec,
    })?;

    for run_number in 1..=summary.last_run {
        let logical_run_id = summary.session_id.to_run_id(run_number);

        // A crash between allocating a run number and committing the run leaves a gap.
        let Some((detail, run)) = load_run_detail(store, logical_run_id)? else {
            continue;
        };
        visit_entry(Exported::Run {
            detail: &detail,
            task: run.task(),
        })?;

        store.visit_journal(
            JournalQuery::new(logical_run_id),
            &mut |record| match record {
                Ok(Record {
                    attempt,
                    change: Change::Step(step),
                    ..
                }) => visit_entry(Exported::Step {
                    logical_run_id,
                    attempt_number: attempt.number,
                    step: &step,
                }),
                Ok(_) => Ok(()),
                Err(error) => visit_entry(Exported::UnreadableStep {
                    logical_run_id,
                    error: &error,
                }),
            },
        )?;
    }
    Ok(())
}
