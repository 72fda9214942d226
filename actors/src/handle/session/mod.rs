//! The API of one session.

mod retry;
mod submit;

use std::sync::Arc;

use tokio::sync::oneshot;

pub use self::retry::Retry;
use super::root_guard::RootGuard;
use super::views::build_session_view;
use super::watcher::Watcher;
use crate::actors::context::{Lease, SessionContext};
use crate::actors::errors::build_not_found_error;
use crate::actors::messages::SessionMessage;
use crate::actors::replay::replay_session;
use crate::child::{Services, Settings};
use crate::domain::{
    Code, Cursor, Depth, Error, RequestId, Result, Role, RunId, RunView, SessionId, SessionSpec,
    SessionSummary, SessionView, Task, get_unix_millis,
};
use crate::rules::scheduler::WorkflowKey;

/// A handle on the runs of one parent. Dropping the handle does not cancel the runs.
#[derive(Clone)]
pub struct Session {
    lease: Arc<Lease>,
    /// The services of the attempts that this handle queues.
    services: Arc<Services>,
    /// Keeps the root actor alive.
    _root: Option<Arc<RootGuard>>,
}

impl Session {
    pub(super) fn new(lease: Arc<Lease>, services: Services, root: Arc<RootGuard>) -> Self {
        Self {
            lease,
            services: Arc::new(services),
            _root: Some(root),
        }
    }

    /// Creates a handle for one of the session's own runs, which must not keep the root actor
    /// alive.
    pub(crate) fn from_context(context: Arc<SessionContext>, services: Arc<Services>) -> Self {
        Self {
            services,
            lease: context.acquire_lease(),
            _root: None,
        }
    }

    pub(crate) fn context(&self) -> &SessionContext {
        &self.lease.0
    }

    /// Returns the session's current spec, with this handle's services.
    pub(crate) fn get_settings(&self) -> Arc<Settings> {
        Arc::new(Settings {
            spec: self.spec(),
            services: self.services.clone(),
            cached_adoption: Default::default(),
        })
    }

    /// The session's id.
    pub fn id(&self) -> SessionId {
        self.context().id
    }

    /// The session's settings, with defaults applied.
    pub fn spec(&self) -> Arc<SessionSpec> {
        self.context().settings().spec.clone()
    }

    /// Admits all `tasks` or none, and returns after their runs are committed. A task can precede
    /// its dependencies in `tasks`.
    pub async fn spawn(&self, tasks: impl IntoIterator<Item = Task>) -> Result<Vec<RunId>> {
        self.submit_tasks(tasks.into_iter().collect(), Role::Child)
            .await
    }

    /// Spawns `tasks` and waits for their results.
    pub async fn run(&self, tasks: impl IntoIterator<Item = Task>) -> Result<Vec<RunView>> {
        let run_ids = self.spawn(tasks).await?;
        self.wait(&run_ids).await
    }

    /// Starts the session's parent model: a read-only run that has the delegation tools and uses no
    /// slot.
    pub async fn spawn_parent(&self, task: Task) -> Result<RunId> {
        let run_ids = self.submit_tasks(vec![task], Role::Parent).await?;
        Ok(run_ids[0])
    }

    /// Returns the results of `run_ids` after each run has ended, including any fallback attempts,
    /// and its outcome is committed.
    pub async fn wait(&self, run_ids: &[RunId]) -> Result<Vec<RunView>> {
        let views = self.wait_for_current_attempts(run_ids).await?;
        if views.iter().all(|view| view.terminal) {
            return Ok(views);
        }
        self.wait_for_current_attempts(run_ids).await
    }

    /// Waits for the attempts that exist when the session actor receives the request. A run that is
    /// admitted or retried between that moment and the read from the store is returned unfinished,
    /// and the caller must repeat the request.
    async fn wait_for_current_attempts(&self, run_ids: &[RunId]) -> Result<Vec<RunView>> {
        self.check_membership(run_ids)?;
        let engine = &self.context().engine;

        let mut waiters = Vec::with_capacity(run_ids.len());
        let mut receivers = Vec::with_capacity(run_ids.len());
        for run_id in run_ids {
            let (sender, receiver) = oneshot::channel();
            waiters.push((run_id.number, sender));
            receivers.push(receiver);
        }
        self.context()
            .send_message(SessionMessage::WaitForRuns(waiters));

        // The actor replies with `None` for a run that had already ended.
        let mut views = Vec::with_capacity(run_ids.len());
        let mut already_ended_ids = Vec::new();
        for (run_id, receiver) in run_ids.iter().zip(receivers) {
            let run = engine.wait_for_reply(receiver).await?;
            if run.is_none() {
                already_ended_ids.push(*run_id);
            }
            views.push(run.map(|run| run.to_view(Depth::Result)));
        }

        if !already_ended_ids.is_empty() {
            engine.wait_for_commits().await?;
        }
        let stored_runs = engine.load_runs(already_ended_ids, Depth::Result).await?;
        let mut stored_views = stored_runs
            .into_iter()
            .map(|run| run.to_view(Depth::Result));
        Ok(views
            .into_iter()
            .filter_map(|view| view.or_else(|| stored_views.next()))
            .collect())
    }

    /// Waits until every run has ended.
    pub async fn wait_until_idle(&self) -> Result<()> {
        self.context()
            .send_request(SessionMessage::WaitForIdle)
            .await
    }

    /// Waits until every run has ended, and returns the session with all results.
    pub async fn wait_all(&self) -> Result<SessionView> {
        self.wait_until_idle().await?;
        self.view(Depth::Result).await
    }

    /// Returns the current state of the session, with its runs at `depth`.
    pub async fn view(&self, depth: Depth) -> Result<SessionView> {
        let id = self.id();
        let snapshot = self
            .context()
            .engine
            .read_store(move |store| replay_session(store, id, depth))
            .await?;

        // A session without runs is not stored.
        let (summary, runs) =
            snapshot.unwrap_or_else(|| (SessionSummary::new(id, get_unix_millis()), Vec::new()));
        Ok(build_session_view(summary, runs, depth))
    }

    /// Returns the current state of `run_ids` at `depth`.
    pub async fn runs(&self, run_ids: &[RunId], depth: Depth) -> Result<Vec<RunView>> {
        self.check_membership(run_ids)?;
        let runs = self
            .context()
            .engine
            .load_runs(run_ids.to_vec(), depth)
            .await?;
        Ok(runs.iter().map(|run| run.to_view(depth)).collect())
    }

    /// Subscribes to the session's events after the cursor `after`. 0 selects all events.
    pub fn subscribe(&self, after: Cursor) -> Watcher {
        Watcher::new(self.context().engine.clone(), self.id(), after)
    }

    /// Cancels `run_id` and its members, and returns the run after its outcome is committed.
    pub async fn cancel(&self, run_id: RunId) -> Result<RunView> {
        let view = self.cancel_current_attempt(run_id).await?;
        if view.terminal {
            return Ok(view);
        }
        self.cancel_current_attempt(run_id).await
    }

    async fn cancel_current_attempt(&self, run_id: RunId) -> Result<RunView> {
        let run_ids = [run_id];
        self.check_membership(&run_ids)?;

        // `join!` polls in order, so the waiter is registered before the cancellation is sent.
        let send_cancellation = async {
            self.context()
                .send_message(SessionMessage::CancelRun(run_id.number))
        };
        let (views, ()) =
            futures::join!(self.wait_for_current_attempts(&run_ids), send_cancellation);
        views?.pop().ok_or_else(|| build_not_found_error(&run_id))
    }

    /// Cancels all runs, including queued ones, and returns after their outcomes are committed.
    pub async fn stop(&self) -> Result<()> {
        self.context().send_message(SessionMessage::CancelAll);
        self.wait_until_idle().await
    }

    /// Approves or denies a pending request, and returns after the decision is committed.
    pub async fn answer(&self, request_id: RequestId, approved: bool) -> Result<()> {
        self.check_membership(&[request_id.attempt.run])?;
        let settings = self.get_settings();

        let was_pending = self
            .context()
            .send_request(|reply| {
                SessionMessage::ResolveRequest(request_id, approved, settings, reply)
            })
            .await;
        if matches!(was_pending, Ok(true)) {
            return Ok(());
        }
        if let Some(store_error) = self.context().engine.notifier.failure() {
            return Err(store_error);
        }

        let message = format!(
            "Request {request_id} is not pending. `depute show` lists the pending requests."
        );
        Err(Error::new(Code::NotFound, message))
    }

    /// Fails if any of `run_ids` belongs to another session.
    fn check_membership(&self, run_ids: &[RunId]) -> Result<()> {
        match run_ids.iter().find(|run_id| run_id.session != self.id()) {
            Some(run_id) => Err(Error::new(
                Code::NotFound,
                format!(
                    "Run {run_id} belongs to another session, not {}.",
                    self.id()
                ),
            )),
            None => Ok(()),
        }
    }
}

/// Returns the key of the workflow actor that manages `task`.
fn get_workflow_key(task: &Task) -> WorkflowKey {
    task.workflow_id.as_deref().map(Arc::from)
}
