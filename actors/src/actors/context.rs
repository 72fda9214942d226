//! The state that the actors and the handles of one session share.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::{Notify, oneshot};

use super::engine::Engine;
use super::messages::{ReplySender, SessionMessage};
use super::tracker::SessionTracker;
use crate::child::Settings;
use crate::domain::{Result, SessionId, SessionSummary};
use crate::ports::attempt_host::SessionValues;
use crate::rules::attempt::budget::Ledger;
use crate::rules::graph::Plan;
use crate::rules::scheduler::RunClients;
use crate::rules::template;

pub(crate) struct SessionContext {
    pub id: SessionId,
    pub engine: Arc<Engine>,
    /// Set as soon as the session's actor is spawned.
    pub(super) actor: OnceLock<ActorRef<SessionMessage>>,
    pub(super) span: tracing::Span,
    /// The last run number that any of the session's workflows allocated.
    pub(super) last_run_number: Arc<AtomicU32>,
    /// The session's `inputs`, as a template value.
    pub(super) inputs: minijinja::Value,
    pub(super) ledger: Mutex<Ledger>,
    /// Signalled when a request releases its reservation in `ledger`.
    pub(super) request_end_signal: Notify,
    pub(super) values: SessionValues,
    /// Empty until a delegation call first reports progress.
    pub tracker: Arc<tokio::sync::Mutex<SessionTracker>>,
    /// The session's spec, with the services of the client that created or last attached it.
    settings: Mutex<Arc<Settings>>,
    run_clients: Mutex<RunClients<Arc<Settings>>>,
    lease: Mutex<Weak<Lease>>,
}

/// Keeps the actor of an idle session alive.
pub(crate) struct Lease(pub Arc<SessionContext>);

impl SessionContext {
    pub(super) fn new(engine: Arc<Engine>, summary: &SessionSummary, settings: Settings) -> Self {
        let id = summary.session_id;
        Self {
            id,
            engine,
            actor: OnceLock::new(),
            span: tracing::info_span!(parent: None, "session", gen_ai.conversation.id = %id),
            last_run_number: Arc::new(AtomicU32::new(summary.last_run)),
            inputs: template::convert_to_jinja(&settings.spec.inputs),
            ledger: Mutex::new(Ledger::new(summary.usage)),
            request_end_signal: Notify::new(),
            values: SessionValues::default(),
            tracker: Arc::default(),
            settings: Mutex::new(Arc::new(settings)),
            run_clients: Mutex::new(RunClients::new()),
            lease: Mutex::default(),
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    /// Returns the settings for an attempt of the run `run_number`: the session's current spec, and
    /// the services of the run's own client.
    pub(super) fn get_run_settings(&self, run_number: u32) -> Arc<Settings> {
        let session_settings = self.settings();
        match self.run_clients.lock().find_client(run_number) {
            Some(client_settings) => client_settings.adopt_spec(&session_settings.spec),
            None => session_settings,
        }
    }

    /// Assigns a client to each attempt that `plan` queues. `requester` has the settings of the
    /// client whose command produced `plan`.
    pub(super) fn assign_clients(&self, plan: &Plan, requester: Option<&Arc<Settings>>) {
        let mut run_clients = self.run_clients.lock();
        for (member, group) in &plan.requeued_members {
            run_clients.inherit_client(*member, *group);
        }
        for record in &plan.records {
            run_clients.apply_record(record, requester);
        }
        for run in &plan.ended_runs {
            run_clients.remove_run(run.id.number);
        }
    }

    pub(super) fn has_client(&self, run_number: u32) -> bool {
        self.run_clients.lock().find_client(run_number).is_some()
    }

    /// Makes each of `run_numbers` use `settings`, unless it has a client.
    pub(super) fn claim_runs(&self, run_numbers: &[u32], settings: &Arc<Settings>) {
        let mut run_clients = self.run_clients.lock();
        for run_number in run_numbers {
            run_clients.claim_run(*run_number, settings);
        }
    }

    /// Replaces the spec for later attempts. Every run keeps its own client's services.
    pub(super) fn set_settings(&self, settings: Settings) {
        *self.settings.lock() = Arc::new(settings);
        self.send_message(SessionMessage::SettingsChanged);
    }

    /// Returns the session's current lease, or a new one if there is none.
    pub fn acquire_lease(self: Arc<Self>) -> Arc<Lease> {
        let mut current_lease = self.lease.lock();
        if let Some(lease) = current_lease.upgrade() {
            return lease;
        }

        let lease = Arc::new(Lease(self.clone()));
        *current_lease = Arc::downgrade(&lease);
        lease
    }

    pub(super) fn is_leased(&self) -> bool {
        self.lease.lock().strong_count() > 0
    }

    /// Sends `message` to the session's actor, or drops `message` if the actor has stopped.
    pub fn send_message(&self, message: SessionMessage) {
        if let Some(actor) = self.actor.get() {
            let _ = actor.cast(message);
        }
    }

    /// Sends the message that `build_message` returns immediately. The future yields the reply.
    pub fn send_request<T>(
        &self,
        build_message: impl FnOnce(ReplySender<T>) -> SessionMessage,
    ) -> impl Future<Output = Result<T>> {
        let (sender, receiver) = oneshot::channel();
        self.send_message(build_message(sender));
        self.engine.wait_for_reply(receiver)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.send_message(SessionMessage::LeaseDropped);
    }
}
