//! Waits with a timeout, so that a faulty test fails instead of hanging.

use std::time::Duration;

use depute::{Depth, Event, Request, Retry, RunId, RunView, Session, SessionView, Task};
use futures::TryStreamExt;

/// Maximum duration of a single wait in a test.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Awaits `future`, and panics if it does not complete within `WAIT_TIMEOUT`.
pub async fn run_with_timeout<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(WAIT_TIMEOUT, future)
        .await
        .unwrap_or_else(|_| panic!("timed out after {WAIT_TIMEOUT:?}"))
}

/// Wrappers for the methods of [`Session`] that panic on an error or a timeout.
#[expect(
    async_fn_in_trait,
    reason = "callers need no `Send` bound on the futures"
)]
pub trait SessionExt {
    /// Submits `task` and returns the id of its run.
    async fn spawn_task(&self, task: Task) -> RunId;

    /// Submits `task` and waits for its run to end.
    async fn run_task(&self, task: Task) -> RunView;

    /// Submits `tasks` and waits for their runs to end.
    async fn run_tasks(&self, tasks: impl IntoIterator<Item = Task>) -> Vec<RunView>;

    /// Resumes the run `run_id` with the overrides in `retry` and waits for it to end.
    async fn resume_run_and_wait(&self, run_id: RunId, retry: Retry) -> RunView;

    /// Returns the stored state of the run `run_id`.
    async fn load_run_view(&self, run_id: RunId, depth: Depth) -> RunView;

    /// Waits for the run `run_id` to end.
    async fn wait_for_run(&self, run_id: RunId) -> RunView;

    /// Waits for every run in `run_ids` to end.
    async fn wait_for_runs(&self, run_ids: &[RunId]) -> Vec<RunView>;

    /// Waits for every run of the session to end.
    async fn wait_for_all_runs(&self) -> SessionView;

    /// Waits until the stored run satisfies `predicate`. Panics if the run ends first.
    async fn wait_until(&self, run_id: RunId, predicate: impl Fn(&RunView) -> bool) -> RunView;

    /// Waits until the run `run_id` has a pending approval request, and returns the first.
    async fn wait_for_approval_request(&self, run_id: RunId) -> Request;

    /// Waits until the session is idle, and returns all of its events.
    async fn collect_events(&self) -> Vec<Event>;
}

impl SessionExt for Session {
    async fn spawn_task(&self, task: Task) -> RunId {
        run_with_timeout(self.spawn([task])).await.unwrap()[0]
    }

    async fn run_task(&self, task: Task) -> RunView {
        self.run_tasks([task]).await.remove(0)
    }

    async fn run_tasks(&self, tasks: impl IntoIterator<Item = Task>) -> Vec<RunView> {
        run_with_timeout(self.run(tasks)).await.unwrap()
    }

    async fn resume_run_and_wait(&self, run_id: RunId, retry: Retry) -> RunView {
        run_with_timeout(self.resume(run_id, retry)).await.unwrap();
        self.wait_for_run(run_id).await
    }

    async fn load_run_view(&self, run_id: RunId, depth: Depth) -> RunView {
        self.runs(&[run_id], depth).await.unwrap().remove(0)
    }

    async fn wait_for_run(&self, run_id: RunId) -> RunView {
        self.wait_for_runs(&[run_id]).await.remove(0)
    }

    async fn wait_for_runs(&self, run_ids: &[RunId]) -> Vec<RunView> {
        run_with_timeout(self.wait(run_ids)).await.unwrap()
    }

    async fn wait_for_all_runs(&self) -> SessionView {
        run_with_timeout(self.wait_all()).await.unwrap()
    }

    async fn wait_until(&self, run_id: RunId, predicate: impl Fn(&RunView) -> bool) -> RunView {
        let mut watcher = self.subscribe(0);
        loop {
            run_with_timeout(watcher.next()).await.unwrap();
            let run = self.load_run_view(run_id, Depth::Attempts).await;
            if predicate(&run) {
                return run;
            }
            assert!(
                !run.terminal,
                "the run ended before `predicate` was true: {run:#?}"
            );
        }
    }

    async fn wait_for_approval_request(&self, run_id: RunId) -> Request {
        let mut run = self
            .wait_until(run_id, |run| !run.pending_requests.is_empty())
            .await;
        run.pending_requests.remove(0)
    }

    async fn collect_events(&self) -> Vec<Event> {
        let events = self.subscribe(0).into_event_stream();
        run_with_timeout(events.try_collect()).await.unwrap()
    }
}
