//! Executes the scheduler's effects: spawns actors, sends messages and queues commits.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use ractor::{ActorId, ActorProcessingErr, ActorRef, MessagingErr};
use tokio::sync::oneshot;

use super::gates::GateTasks;
use crate::actors::context::SessionContext;
use crate::actors::messages::{
    CommitCallback, ReplySender, RunMessage, RunWaiter, SessionMessage, WorkflowCommand,
    WorkflowMessage,
};
use crate::actors::run::{RunActor, RunArguments};
use crate::actors::workflow::WorkflowActor;
use crate::child::Settings;
use crate::domain::{
    Code, Error, MAX_UNFINISHED_RUNS, Record, Request, RequestId, Run, SessionSpec, get_unix_millis,
};
use crate::ports::Write;
use crate::rules::attempt::AttemptEvent;
use crate::rules::attempt::AttemptReport;
use crate::rules::graph::ReadyRun;
use crate::rules::scheduler::{Abandonable, SchedulerEffect, SchedulerTypes, WorkflowKey};

/// Binds the scheduler to the actors' commands and reply channels.
pub(super) struct MailboxTypes;

impl SchedulerTypes for MailboxTypes {
    type Command = WorkflowCommand;
    type RunWaiter = RunWaiter;
    type Waiter = ReplySender<()>;
}

impl<T> Abandonable for oneshot::Sender<T> {
    fn is_abandoned(&self) -> bool {
        self.is_closed()
    }
}

/// The records that one message commits, and the actions that follow their commit.
pub(super) struct CommitBatch {
    /// The session's settings when the message arrived.
    pub settings: Arc<Settings>,
    pub records: Vec<Record>,
    pub on_commit: Option<CommitCallback>,
    starting_runs: Vec<ActorRef<RunMessage>>,
    resolved_waiters: Vec<(RunWaiter, Arc<Run>)>,
}

impl CommitBatch {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            records: Vec::new(),
            on_commit: None,
            starting_runs: Vec::new(),
            resolved_waiters: Vec::new(),
        }
    }
}

/// Owns the session's child actors and tasks.
pub(super) struct EffectExecutor {
    context: Arc<SessionContext>,
    session_actor: ActorRef<SessionMessage>,
    workflow_actors: HashMap<WorkflowKey, ActorRef<WorkflowMessage>>,
    /// The run actors, keyed by run number.
    run_actors: HashMap<u32, ActorRef<RunMessage>>,
    gate_tasks: GateTasks,
    /// The settings that were last written to the store.
    stored_spec: Option<Arc<SessionSpec>>,
}

impl EffectExecutor {
    pub fn new(
        context: Arc<SessionContext>,
        session_actor: ActorRef<SessionMessage>,
        stored_spec: Option<Arc<SessionSpec>>,
    ) -> Self {
        Self {
            context,
            session_actor,
            workflow_actors: HashMap::new(),
            run_actors: HashMap::new(),
            gate_tasks: GateTasks::default(),
            stored_spec,
        }
    }

    pub async fn execute_effect(
        &mut self,
        effect: SchedulerEffect<MailboxTypes>,
        batch: &mut CommitBatch,
    ) -> Result<(), ActorProcessingErr> {
        match effect {
            SchedulerEffect::LoadWorkflow {
                workflow,
                has_stored_runs,
            } => {
                Box::pin(self.spawn_workflow_actor(workflow, has_stored_runs)).await?;
            }
            SchedulerEffect::UnloadWorkflow(workflow) => {
                if let Some(actor) = self.workflow_actors.remove(&workflow) {
                    actor.stop(None);
                }
            }
            SchedulerEffect::SendCommand(workflow, command) => {
                self.send_command(&workflow, command)
            }
            SchedulerEffect::CancelWorkflow(workflow) => {
                self.send_command(&workflow, WorkflowCommand::CancelAll)
            }
            SchedulerEffect::FreezeWorkflow(workflow) => {
                self.send_command(&workflow, WorkflowCommand::Freeze)
            }
            SchedulerEffect::RejectAdmission(command) => {
                if let WorkflowCommand::Admit(.., reply) = command {
                    let _ = reply.send(Err(build_run_limit_error()));
                }
            }
            SchedulerEffect::RejectRunCommand(command) => {
                if let WorkflowCommand::ResolveGate(.., reply) = command {
                    let _ = reply.send(Ok(false));
                }
            }
            SchedulerEffect::StartRun(workflow, ready_run) => {
                Box::pin(self.spawn_run_actor(&workflow, ready_run, batch)).await?;
            }
            SchedulerEffect::GrantSlot(waiter) => {
                let _ = waiter.send(Ok(()));
            }
            SchedulerEffect::HaltRun(run_number, error) => {
                if let Some(actor) = self.run_actors.get(&run_number) {
                    let _ = actor.cast(RunMessage::Event(AttemptEvent::Halted(error)));
                }
            }
            SchedulerEffect::ReportRun(workflow, run_number, error) => {
                let report = Box::new(AttemptReport::from_error(run_number, error));
                self.send_to_workflow(&workflow, WorkflowMessage::RunFinished(report));
            }
            SchedulerEffect::ResolveAfterCommit(waiter, run) => {
                batch.resolved_waiters.push((waiter, run))
            }
            SchedulerEffect::ResolveFromStore(waiter) => {
                let _ = waiter.send(Ok(None));
            }
            SchedulerEffect::Commit => self.commit_batch(batch),
            SchedulerEffect::NotifyIdle(waiter) => self.reply_after_commits(waiter),
            SchedulerEffect::ExitIfUnleased => self.stop_session_if(|context| !context.is_leased()),
            SchedulerEffect::Exit => self.stop_session_if(|_| true),
        }
        Ok(())
    }

    pub fn has_run_actor(&self, run_number: u32) -> bool {
        self.run_actors.contains_key(&run_number)
    }

    pub fn remove_run_actor(&mut self, run_number: u32) {
        self.run_actors.remove(&run_number);
    }

    /// Returns the number of the run whose actor is `actor_id`.
    pub fn find_run_number(&self, actor_id: ActorId) -> Option<u32> {
        let (run_number, _) = self
            .run_actors
            .iter()
            .find(|(_, actor)| actor.get_id() == actor_id)?;
        Some(*run_number)
    }

    /// Sends the decision on a tool's request to its run actor, or replies false if there is none.
    pub fn forward_decision(
        &self,
        request_id: RequestId,
        approved: bool,
        reply: ReplySender<bool>,
    ) {
        let Some(actor) = self.run_actors.get(&request_id.attempt.run.number) else {
            let _ = reply.send(Ok(false));
            return;
        };

        let send_result = actor.cast(RunMessage::ResolveRequest(request_id, approved, reply));
        if let Err(MessagingErr::SendErr(RunMessage::ResolveRequest(.., reply))) = send_result {
            let _ = reply.send(Ok(false));
        }
    }

    /// Starts and aborts the approver's tasks for `loaded_gates` and for the gates in the records
    /// of `batch`.
    pub fn update_gates(&mut self, loaded_gates: Vec<Request>, batch: &CommitBatch) {
        for request in loaded_gates {
            self.gate_tasks.add_request(request);
        }
        for record in &batch.records {
            self.gate_tasks.apply_record(record);
        }
        if let Some(approver) = &batch.settings.services.approver {
            self.gate_tasks.start_tasks(&self.context, approver);
        }
    }

    /// Sends to `reply` once every write queued so far is durable.
    pub fn reply_after_commits(&self, reply: ReplySender<()>) {
        self.context.engine.queue_commit(None, |commit_result| {
            let _ = reply.send(commit_result.map(|_| ()));
        });
    }

    async fn spawn_workflow_actor(
        &mut self,
        key: WorkflowKey,
        has_stored_runs: bool,
    ) -> Result<(), ActorProcessingErr> {
        let workflow = WorkflowActor {
            context: self.context.clone(),
            key: key.clone(),
        };
        let (actor, _) = self
            .session_actor
            .spawn_linked(None, workflow, has_stored_runs)
            .await?;

        self.workflow_actors.insert(key, actor);
        Ok(())
    }

    /// Spawns the actor of `ready_run`, which waits until its start record in `batch` is durable.
    async fn spawn_run_actor(
        &mut self,
        workflow: &WorkflowKey,
        ready_run: ReadyRun,
        batch: &mut CommitBatch,
    ) -> Result<(), ActorProcessingErr> {
        let run_number = ready_run.run.id.number;
        let started_at = get_unix_millis();
        batch.records.push(ready_run.build_start_record(started_at));

        let arguments = Box::new(RunArguments {
            ready_run,
            started_at,
            context: self.context.clone(),
            workflow_actor: self.workflow_actors[workflow].clone(),
        });
        let (actor, _) = self
            .session_actor
            .spawn_linked(None, RunActor, arguments)
            .await?;

        self.run_actors.insert(run_number, actor.clone());
        batch.starting_runs.push(actor);
        Ok(())
    }

    fn send_command(&self, workflow: &WorkflowKey, command: WorkflowCommand) {
        self.send_to_workflow(workflow, WorkflowMessage::Command(command));
    }

    fn send_to_workflow(&self, workflow: &WorkflowKey, message: WorkflowMessage) {
        if let Some(actor) = self.workflow_actors.get(workflow) {
            let _ = actor.cast(message);
        }
    }

    /// Queues the records of `batch` as one write. Runs start and waiters resolve only after the
    /// write is durable.
    fn commit_batch(&mut self, batch: &mut CommitBatch) {
        if batch.records.is_empty()
            && batch.on_commit.is_none()
            && batch.resolved_waiters.is_empty()
        {
            return;
        }

        let write = self.build_write(mem::take(&mut batch.records), &batch.settings.spec);
        let starting_runs = mem::take(&mut batch.starting_runs);
        let resolved_waiters = mem::take(&mut batch.resolved_waiters);
        let on_commit = batch.on_commit.take();

        self.context
            .engine
            .queue_commit(write, move |commit_result| {
                for actor in starting_runs {
                    let event = match &commit_result {
                        Ok(_) => AttemptEvent::StartCommitted,
                        Err(error) => AttemptEvent::Halted(error.clone()),
                    };
                    let _ = actor.cast(RunMessage::Event(event));
                }
                for (waiter, run) in resolved_waiters {
                    let _ = waiter.send(commit_result.clone().map(|_| Some(run)));
                }
                if let Some(on_commit) = on_commit {
                    on_commit(commit_result);
                }
            });
    }

    /// Builds the write for `records`, including `spec` unless `spec` is already stored.
    fn build_write(&mut self, records: Vec<Record>, spec: &Arc<SessionSpec>) -> Option<Write> {
        if records.is_empty() {
            return None;
        }

        let previous_spec = self.stored_spec.replace(spec.clone());
        let is_stored =
            previous_spec.is_some_and(|previous_spec| Arc::ptr_eq(&previous_spec, spec));
        let spec = if is_stored { None } else { Some(spec.clone()) };

        Some(Write {
            session: self.context.id,
            spec,
            records,
        })
    }

    fn stop_session_if(&self, should_stop: impl FnOnce(&SessionContext) -> bool) {
        // Leases are acquired under this lock, so a session that is about to stop cannot gain one.
        let mut live_sessions = self.context.engine.live_sessions.lock();
        if should_stop(&self.context) {
            live_sessions.remove(&self.context.id);
            self.session_actor.stop(None);
        }
    }
}

fn build_run_limit_error() -> Error {
    let message = format!(
        "A session can have at most {MAX_UNFINISHED_RUNS} unfinished runs. Wait for some to end."
    );
    Error::new(Code::ConcurrencyLimit, message).retryable()
}
