//! Waits for runs, and reports their progress and results.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{select_all, try_join_all};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Delegation;
use super::reply::{ToolReply, build_results_reply};
use crate::domain::{Depth, Request, Result, Run, RunId, SessionId, get_unix_millis};
use crate::ports::Store;
use crate::text::{format_truncated_list, truncate_to_line};

/// The minimum interval between two reads of one call's progress. Every commit of a session wakes
/// all of its waiting calls.
const PROGRESS_READ_INTERVAL: Duration = Duration::from_millis(200);

/// The runs that a call waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    /// The run ids, in reply order.
    pub runs: Vec<RunId>,
    /// The timeout. `None` waits until all runs have ended.
    pub wait: Option<Duration>,
}

/// The progress of a call's runs, for display to a user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The number of ended runs and the activity of the others, on one line.
    pub message: String,
    /// Every pending approval request in the runs' sessions, since any run may hold a slot or
    /// produce a result that the awaited runs need.
    pub requests: Vec<Request>,
}

impl Delegation {
    /// Completes a call after [`Delegation::begin`]: waits for `awaited`, and returns the state of
    /// its runs. The future has no side effect, so it can be dropped and the call repeated.
    pub async fn finish(&self, awaited: &Awaited) -> ToolReply {
        match self.wait_for_results(awaited).await {
            Ok(reply) => reply,
            Err(error) => self.caller.build_error_reply(error),
        }
    }

    /// Cancels the runs of `awaited`, for example when the user interrupts the call.
    pub async fn abandon(&self, awaited: &Awaited) -> Result<()> {
        for run_ids in group_by_session(&awaited.runs).into_values() {
            // Runs in another workspace are read-only for this caller.
            let Ok(session) = self.open_writable_session(run_ids[0]).await else {
                continue;
            };

            // In reverse order, so that no run starts in a slot that a cancellation frees, or fails
            // because its dependency was cancelled.
            try_join_all(run_ids.iter().rev().map(|run_id| session.cancel(*run_id))).await?;
        }
        Ok(())
    }

    /// Waits until the progress of `awaited` differs from `previous`, and returns the new progress.
    pub async fn standing(&self, awaited: &Awaited, previous: &Standing) -> Result<Standing> {
        // The caller's session keeps the list non-empty, as `select_all` requires.
        let mut commit_receivers: Vec<_> = group_by_session(&awaited.runs)
            .into_keys()
            .chain([self.session.id()])
            .map(|session_id| self.engine().notifier.subscribe(session_id))
            .collect();

        let mut change_time = Instant::now();
        loop {
            let progress = self.read_progress(&awaited.runs, change_time).await?;
            if progress != *previous {
                return Ok(progress);
            }
            let next_read_time = Instant::now() + PROGRESS_READ_INTERVAL;

            let commits = commit_receivers
                .iter_mut()
                .map(|receiver| Box::pin(receiver.changed()));
            tokio::select! {
                _ = select_all(commits) => {}
                error = self.engine().notifier.wait_for_failure() => return Err(error),
            }

            // Another call that reads during the sleep makes this call's read unnecessary.
            change_time = Instant::now();
            tokio::time::sleep_until(next_read_time).await;
        }
    }

    /// Builds the reply with the current results of `run_ids`, each text starting at byte `offset`.
    pub(super) async fn read_results(&self, run_ids: &[RunId], offset: usize) -> Result<ToolReply> {
        let runs = self
            .engine()
            .load_runs(run_ids.to_vec(), Depth::Result)
            .await?;
        let requests = if runs.iter().all(Run::has_ended) {
            Vec::new()
        } else {
            self.read_progress(run_ids, Instant::now()).await?.requests
        };

        let views = runs.iter().map(|run| run.to_view(Depth::Result)).collect();
        Ok(build_results_reply(
            views,
            &requests,
            offset,
            &self.caller,
            get_unix_millis(),
        ))
    }

    async fn wait_for_results(&self, awaited: &Awaited) -> Result<ToolReply> {
        let session_waits =
            group_by_session(&awaited.runs)
                .into_iter()
                .map(async |(session_id, run_ids)| {
                    self.open_session(session_id).await?.wait(&run_ids).await
                });
        let all_ended = try_join_all(session_waits);

        if let Some(timeout) = awaited.wait {
            // A timeout is not an error: the reply has `terminal: false`.
            if let Ok(result) = tokio::time::timeout(timeout, all_ended).await {
                result?;
            }
        } else {
            all_ended.await?;
        }
        self.read_results(&awaited.runs, 0).await
    }

    /// Returns the progress of `run_ids` at `time` or later.
    async fn read_progress(&self, run_ids: &[RunId], time: Instant) -> Result<Standing> {
        let mut activities = Vec::new();
        let mut requests = Vec::new();

        for (session_id, session_run_ids) in group_by_session(run_ids) {
            let session = self.open_session(session_id).await?;
            let mut tracker = session.context().tracker.clone().lock_owned().await;

            if !tracker.is_current_at(time) {
                let read_changes = move |store: &dyn Store| {
                    tracker.read_changes(store, session_id)?;
                    Ok(tracker)
                };
                tracker = self.engine().read_store(read_changes).await?;
            }

            let runs = tracker.runs();
            let unfinished_runs = session_run_ids
                .into_iter()
                .filter_map(|run_id| runs.find_unfinished_run(run_id));
            activities.extend(unfinished_runs.map(format_activity));
            requests.extend(runs.iter_requests().cloned());
        }

        let total_count = run_ids.len();
        let ended_count = total_count - activities.len();
        let activities = format_truncated_list(&activities);
        Ok(Standing {
            message: format!("{ended_count} of {total_count} ended. {activities}"),
            requests,
        })
    }
}

fn group_by_session(run_ids: &[RunId]) -> BTreeMap<SessionId, Vec<RunId>> {
    let mut ids_by_session = BTreeMap::<_, Vec<_>>::new();
    for run_id in run_ids {
        ids_by_session
            .entry(run_id.session)
            .or_default()
            .push(*run_id);
    }
    ids_by_session
}

fn format_activity(run: &Run) -> String {
    let attempt = run.latest_attempt();
    let activity = match &attempt.activity {
        Some(activity) => truncate_to_line(activity, 60),
        None => attempt.phase.to_string(),
    };
    format!(
        "{}: {activity}",
        truncate_to_line(run.task().display_name(), 40)
    )
}
