//! The actor of one live session. It translates messages into scheduler events, and supervises the
//! session's workflow and run actors.

mod executor;
mod gates;

use std::mem;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use self::executor::{CommitBatch, EffectExecutor, MailboxTypes};
use super::context::SessionContext;
use super::messages::{SessionMessage, WorkflowCommand, WorkflowUpdate};
use crate::domain::{Code, Error, GATE_REQUEST_NUMBER, Result, SessionSpec};
use crate::rules::scheduler::{Scheduler, SchedulerEvent};

pub(super) struct SessionActor(pub Arc<SessionContext>);

pub(super) struct SessionState {
    scheduler: Scheduler<MailboxTypes>,
    executor: EffectExecutor,
}

impl Actor for SessionActor {
    type Msg = SessionMessage;
    type State = Box<SessionState>;
    /// The stored settings, if the session is in the store.
    type Arguments = Option<Arc<SessionSpec>>;

    async fn pre_start(
        &self,
        self_ref: ActorRef<SessionMessage>,
        stored_spec: Self::Arguments,
    ) -> Result<Box<SessionState>, ActorProcessingErr> {
        Ok(Box::new(SessionState {
            scheduler: Scheduler::new(stored_spec.is_some()),
            executor: EffectExecutor::new(self.0.clone(), self_ref, stored_spec),
        }))
    }

    async fn handle(
        &self,
        _: ActorRef<SessionMessage>,
        message: SessionMessage,
        state: &mut Box<SessionState>,
    ) -> Result<(), ActorProcessingErr> {
        let mut batch = CommitBatch::new(self.0.settings());
        if let SessionMessage::AdmitBatch(commands, task_count) = message {
            for (workflow, command) in commands {
                let event = SchedulerEvent::WorkflowCommand {
                    workflow,
                    command,
                    admission_count: Some(task_count),
                };
                state.handle_event(event, &mut batch).await?;
            }
            return Ok(());
        }

        match state.translate_message(message, &mut batch) {
            Some(event) => state.handle_event(event, &mut batch).await,
            None => Ok(()),
        }
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<SessionMessage>,
        event: SupervisionEvent,
        state: &mut Box<SessionState>,
    ) -> Result<(), ActorProcessingErr> {
        let SupervisionEvent::ActorFailed(actor, reason) = event else {
            return Ok(());
        };

        // The failure of a run actor ends only its attempt. The failure of a workflow actor fails
        // the session's actor, and the root then ends the session's runs.
        let Some(run_number) = state.executor.find_run_number(actor.get_id()) else {
            return Err(reason);
        };

        let message = format!("The run's actor failed ({reason}). Resume the run.");
        let event = SchedulerEvent::RunFailed(run_number, Error::new(Code::RuntimeError, message));
        let mut batch = CommitBatch::new(self.0.settings());
        Box::pin(state.handle_event(event, &mut batch)).await
    }
}

impl SessionState {
    /// Applies `event` to the scheduler and executes its effects. `batch` collects their commit.
    async fn handle_event(
        &mut self,
        event: SchedulerEvent<MailboxTypes>,
        batch: &mut CommitBatch,
    ) -> Result<(), ActorProcessingErr> {
        for effect in self.scheduler.apply_event(event, batch.settings.spec.slots) {
            self.executor.execute_effect(effect, batch).await?;
        }
        Ok(())
    }

    /// Returns the scheduler event for `message`, or handles a message that needs no scheduling.
    fn translate_message(
        &mut self,
        message: SessionMessage,
        batch: &mut CommitBatch,
    ) -> Option<SchedulerEvent<MailboxTypes>> {
        let event = match message {
            SessionMessage::Command(workflow, command) => SchedulerEvent::WorkflowCommand {
                workflow,
                command,
                admission_count: None,
            },
            SessionMessage::AdmitBatch(..) => unreachable!("`handle` splits a batch into events"),
            SessionMessage::WorkflowUpdated(update) => self.translate_update(*update, batch),
            SessionMessage::CancelRun(run_number) => {
                SchedulerEvent::RunCommand(run_number, WorkflowCommand::CancelRun(run_number))
            }
            SessionMessage::CancelAll => SchedulerEvent::CancelAll,
            SessionMessage::ResolveRequest(request_id, approved, settings, reply) => {
                let run_number = request_id.attempt.run.number;
                if request_id.number != GATE_REQUEST_NUMBER {
                    self.executor.forward_decision(request_id, approved, reply);
                    return None;
                }
                if self.executor.has_run_actor(run_number) {
                    let _ = reply.send(Ok(false));
                    return None;
                }

                let command =
                    WorkflowCommand::ResolveGate(request_id.attempt, approved, settings, reply);
                SchedulerEvent::RunCommand(run_number, command)
            }
            SessionMessage::WaitForRuns(waiters) => SchedulerEvent::WaitForRuns(waiters),
            SessionMessage::WaitForIdle(reply) => SchedulerEvent::WaitForIdle(reply),
            SessionMessage::WaitForCommits(reply) => {
                self.executor.reply_after_commits(reply);
                return None;
            }
            SessionMessage::YieldSlot(run_number) => SchedulerEvent::YieldSlot(run_number),
            SessionMessage::SuspendRun(run_number) => SchedulerEvent::SuspendRun(run_number),
            SessionMessage::ReacquireSlot(run_number, reply) => {
                SchedulerEvent::ReacquireSlot(run_number, reply)
            }
            SessionMessage::SettingsChanged => {
                self.executor.update_gates(Vec::new(), batch);
                return None;
            }
            SessionMessage::LeaseDropped => SchedulerEvent::LeaseDropped,
            SessionMessage::ShutDown => SchedulerEvent::ShutDown,
        };
        Some(event)
    }

    /// Moves the records and the callback of `update` into `batch`, and returns the other fields as
    /// a scheduler event.
    fn translate_update(
        &mut self,
        mut update: WorkflowUpdate,
        batch: &mut CommitBatch,
    ) -> SchedulerEvent<MailboxTypes> {
        batch.records = mem::take(&mut update.plan.records);
        batch.on_commit = update.on_commit;

        let loaded_gates = mem::take(&mut update.plan.loaded_gates);
        self.executor.update_gates(loaded_gates, batch);
        if let Some(run_number) = update.finished_run {
            self.executor.remove_run_actor(run_number);
        }

        SchedulerEvent::WorkflowUpdated {
            workflow: update.workflow,
            plan: update.plan,
            acknowledges_command: update.acknowledges_command,
            finished_run: update.finished_run,
        }
    }
}
