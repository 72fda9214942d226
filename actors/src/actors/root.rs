//! The root supervisor. It recovers the store, starts session actors and coordinates the shutdown.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::context::{Lease, SessionContext};
use super::engine::Engine;
use super::errors::{build_not_found_error, build_shutdown_error};
use super::messages::{ReplySender, RootMessage, SessionMessage, SpecUpdate, WorkflowCommand};
use super::notifier::CommitNotifier;
use super::persistence::PersistenceActor;
use super::retention::RetentionGuard;
use super::session::SessionActor;
use crate::child::{ParentToolFactory, Services, Settings};
use crate::domain::{
    Code, Depth, Error, Millis, Result, RunId, SessionId, SessionSpec, SessionSummary,
    get_unix_millis,
};
use crate::ports::Store;
use crate::rules::recovery::build_recovery_records;
use crate::rules::scheduler::WorkflowKey;

/// [`RootMessage`] with its concrete reply types.
pub(crate) type RootMailbox = RootMessage<Arc<Engine>, Arc<Lease>>;

pub(crate) struct RootActor {
    pub store: Arc<dyn Store>,
    pub parent_tools: ParentToolFactory,
}

pub(crate) struct RootState {
    engine: Arc<Engine>,
    /// The sessions that have an actor, which excludes them from pruning.
    sessions: HashMap<ActorId, (Arc<SessionContext>, RetentionGuard)>,
    /// The timestamp in the newest session id.
    last_session_millis: Millis,
    /// The callers that wait for the shutdown. `Some` once the shutdown has begun.
    shutdown_waiters: Option<Vec<ReplySender<()>>>,
    /// Sends `InterruptSessions` when the store fails.
    _failure_monitor: AbortOnDropHandle<()>,
}

impl Actor for RootActor {
    type Msg = RootMailbox;
    type State = RootState;
    type Arguments = ();

    async fn pre_start(
        &self,
        self_ref: ActorRef<RootMailbox>,
        (): (),
    ) -> Result<RootState, ActorProcessingErr> {
        let notifier = Arc::new(CommitNotifier::default());
        let persistence = PersistenceActor {
            store: self.store.clone(),
            notifier: notifier.clone(),
        };
        let (persistence, _) = self_ref.spawn_linked(None, persistence, ()).await?;
        let engine = Engine::new(
            self.store.clone(),
            notifier.clone(),
            persistence,
            self.parent_tools,
        );

        let failure_monitor = tokio::spawn(async move {
            notifier.wait_for_failure().await;
            let _ = self_ref.cast(RootMessage::InterruptSessions);
        });

        Ok(RootState {
            engine: Arc::new(engine),
            sessions: HashMap::new(),
            last_session_millis: 0,
            shutdown_waiters: None,
            _failure_monitor: AbortOnDropHandle::new(failure_monitor),
        })
    }

    async fn handle(
        &self,
        self_ref: ActorRef<RootMailbox>,
        message: RootMailbox,
        state: &mut RootState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RootMessage::OpenStore(reply) => {
                let _ = reply.send(state.open_store().await);
            }
            // Dropping the reply channel gives the caller the shutdown error.
            RootMessage::CreateSession(..) | RootMessage::AttachSession(..)
                if state.shutdown_waiters.is_some() => {}
            RootMessage::CreateSession(settings, reply) => {
                let _ = reply.send(state.create_session(&self_ref, *settings).await);
            }
            RootMessage::AttachSession(id, services, update, reply) => {
                let _ = reply.send(state.attach_session(&self_ref, id, *services, update).await);
            }
            RootMessage::InterruptSessions => state.interrupt_sessions(),
            RootMessage::ShutDown(reply) => {
                let waiters = state.shutdown_waiters.get_or_insert_default();
                if let Some(reply) = reply {
                    waiters.push(reply);
                }

                state.interrupt_sessions();
                state.try_finish_shutdown(&self_ref).await;
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        self_ref: ActorRef<RootMailbox>,
        event: SupervisionEvent,
        state: &mut RootState,
    ) -> Result<(), ActorProcessingErr> {
        let (SupervisionEvent::ActorTerminated(actor, ..)
        | SupervisionEvent::ActorFailed(actor, _)) = &event
        else {
            return Ok(());
        };
        let Some((context, retention_guard)) = state.sessions.remove(&actor.get_id()) else {
            let message = "The persistence actor stopped. Open the store again.";
            let error = Error::new(Code::PersistenceUnavailable, message);
            state.engine.notifier.set_failure(error);
            return Ok(());
        };

        context.values.clear();
        if let SupervisionEvent::ActorFailed(_, reason) = event {
            tracing::error!(session = %context.id, "the session's actor failed: {reason}");
            state.engine.live_sessions.lock().remove(&context.id);
            let _ = state.recover_runs(Some(context.id)).await;
        }

        drop(retention_guard);
        state
            .engine
            .live_session_count
            .send_replace(state.sessions.len());
        state.try_finish_shutdown(&self_ref).await;
        Ok(())
    }
}

impl RootState {
    async fn open_store(&mut self) -> Result<Arc<Engine>> {
        let min_id = SessionId(Uuid::nil());
        let max_id = SessionId(Uuid::max());
        let newest_sessions = self
            .engine
            .read_store(move |store| store.sessions(min_id, max_id, 1))
            .await?;
        if let Some(summary) = newest_sessions.first() {
            self.last_session_millis = summary.session_id.to_timestamp();
        }

        self.recover_runs(None).await?;
        Ok(self.engine.clone())
    }

    /// Ends the unfinished attempts of `session`, or of all sessions. The sessions must have no
    /// actor.
    async fn recover_runs(&self, session: Option<SessionId>) -> Result<()> {
        let run_ids = self
            .engine
            .read_after_commits(move |store| store.unfinished(session))
            .await?;
        let runs = self.engine.load_runs(run_ids, Depth::Brief).await?;

        for session_runs in runs.chunk_by(|left, right| left.id.session == right.id.session) {
            let records = build_recovery_records(session_runs, get_unix_millis());
            self.engine
                .append_records(session_runs[0].id.session, records);
        }
        self.engine.wait_for_commits().await
    }

    async fn create_session(
        &mut self,
        self_ref: &ActorRef<RootMailbox>,
        settings: Settings,
    ) -> Result<Arc<Lease>> {
        // Each session gets a distinct millisecond, which makes the prefix of its id unique.
        self.last_session_millis = get_unix_millis().max(self.last_session_millis + 1);

        let summary = SessionSummary::new(
            SessionId::from_timestamp(self.last_session_millis),
            get_unix_millis(),
        );
        self.spawn_session_actor(self_ref, &summary, settings, None)
            .await
    }

    async fn spawn_session_actor(
        &mut self,
        self_ref: &ActorRef<RootMailbox>,
        summary: &SessionSummary,
        settings: Settings,
        stored_spec: Option<Arc<SessionSpec>>,
    ) -> Result<Arc<Lease>> {
        self.engine.notifier.check_writable()?;

        let context = Arc::new(SessionContext::new(self.engine.clone(), summary, settings));
        let (actor, _) = self_ref
            .spawn_linked(None, SessionActor(context.clone()), stored_spec)
            .await
            .map_err(|_| build_shutdown_error())?;
        let actor_id = actor.get_id();

        let lease = context.clone().acquire_lease();
        let _ = context.actor.set(actor);
        self.engine
            .live_sessions
            .lock()
            .insert(context.id, actor_id);
        let retention_guard = self.engine.retention.retain_session(context.id);
        self.sessions.insert(actor_id, (context, retention_guard));
        self.engine
            .live_session_count
            .send_replace(self.sessions.len());
        Ok(lease)
    }

    async fn attach_session(
        &mut self,
        self_ref: &ActorRef<RootMailbox>,
        id: SessionId,
        services: Services,
        update: Option<SpecUpdate>,
    ) -> Result<Arc<Lease>> {
        if let Some(lease) = self.lease_live_session(id) {
            if update.is_some() {
                let context = &lease.0;
                let settings = build_settings(&context.settings().spec, services, update)?;
                for provider in settings.spec.endpoints.keys() {
                    settings.check_endpoint_unchanged(provider)?;
                }
                context.set_settings(settings);
            }
            return Ok(lease);
        }

        let read_session = move |store: &dyn Store| {
            let spec = store.spec(id)?;
            let summary = store.sessions(id, id, 1)?.pop();
            Ok((spec, summary, store.unfinished(Some(id))?))
        };
        let (Some(spec), Some(summary), unfinished_run_ids) =
            self.engine.read_after_commits(read_session).await?
        else {
            return Err(build_not_found_error(&id));
        };

        // After recovery, only the runs that wait at a gate and their dependents are unfinished.
        let gated_workflows = self.find_workflows(unfinished_run_ids).await?;
        let settings = build_settings(&spec, services, update)?;
        let lease = self
            .spawn_session_actor(self_ref, &summary, settings, Some(Arc::new(spec)))
            .await?;

        for workflow in gated_workflows {
            load_workflow(&lease.0, workflow).await?;
        }
        Ok(lease)
    }

    fn lease_live_session(&self, id: SessionId) -> Option<Arc<Lease>> {
        // The lock is held until the lease exists, so the session cannot decide to stop in between.
        let live_sessions = self.engine.live_sessions.lock();
        let (context, _) = self.sessions.get(live_sessions.get(&id)?)?;
        Some(context.clone().acquire_lease())
    }

    /// Returns the workflows that the stored runs `run_ids` belong to.
    async fn find_workflows(&self, run_ids: Vec<RunId>) -> Result<HashSet<WorkflowKey>> {
        let runs = self.engine.load_runs(run_ids, Depth::Brief).await?;
        Ok(runs
            .iter()
            .map(|run| run.task().workflow_id.as_deref().map(Arc::from))
            .collect())
    }

    fn interrupt_sessions(&self) {
        for (context, _) in self.sessions.values() {
            context.send_message(SessionMessage::ShutDown);
        }
    }

    /// Closes the store and stops the actor, if a shutdown has begun and no session is left.
    async fn try_finish_shutdown(&mut self, self_ref: &ActorRef<RootMailbox>) {
        if !self.sessions.is_empty() {
            return;
        }
        let Some(waiters) = self.shutdown_waiters.take() else {
            return;
        };

        let recovery_result = self.recover_runs(None).await;
        self.engine.notifier.set_failure(build_shutdown_error());

        let store = self.engine.store.clone();
        let _ = tokio::task::spawn_blocking(move || store.close()).await;

        for waiter in waiters {
            let _ = waiter.send(recovery_result.clone());
        }
        self_ref.stop(None);
    }
}

/// Builds the settings of an attached session from its current `spec`.
///
/// Without an `update` the spec is not validated, since waiting and cancelling must work even if
/// the workspace no longer exists.
fn build_settings(
    spec: &SessionSpec,
    services: Services,
    update: Option<SpecUpdate>,
) -> Result<Settings> {
    let mut spec = spec.clone();
    let Some(update) = update else {
        return Ok(Settings {
            spec: Arc::new(spec),
            services: Arc::new(services),
            cached_adoption: Default::default(),
        });
    };

    update(&mut spec);
    Settings::new(spec, services)
}

/// Loads the stored runs of `workflow`, and returns once the session's scheduler has them.
async fn load_workflow(context: &SessionContext, workflow: WorkflowKey) -> Result<()> {
    context
        .send_request(|reply| SessionMessage::Command(workflow, WorkflowCommand::Load(reply)))
        .await
}
