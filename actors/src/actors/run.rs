//! The actor of one executing attempt. It owns the attempt's tasks and sends its final report.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;
use tracing::field::{Empty, display};
use tracing::{Instrument, Span};

use super::context::SessionContext;
use super::host::SessionHost;
use super::messages::{ReplySender, RunMessage, WorkflowMessage};
use crate::child::Child;
use crate::domain::{Millis, RequestId, Result, Run};
use crate::rules::attempt::AttemptReport;
use crate::rules::attempt::{AttemptEffect, AttemptEvent};
use crate::rules::graph::ReadyRun;

pub(super) struct RunActor;

pub(super) struct RunArguments {
    pub ready_run: ReadyRun,
    pub started_at: Millis,
    pub context: Arc<SessionContext>,
    pub workflow_actor: ActorRef<WorkflowMessage>,
}

pub(super) struct RunState {
    child: Child,
    /// The time of the start record.
    started_at: Millis,
    workflow_actor: ActorRef<WorkflowMessage>,
    /// The work task, and later the finalization task.
    task: Option<AbortOnDropHandle<()>>,
    stage: Stage,
    span: Span,
}

/// What remains to be done if the actor stops.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The work task must be aborted, and the cleanup tasks must run.
    Working,
    /// The finalization task must finish.
    Finalizing,
    /// Nothing: the attempt has released its resources.
    Finished,
}

impl Actor for RunActor {
    type Msg = RunMessage;
    type State = Box<RunState>;
    type Arguments = Box<RunArguments>;

    async fn pre_start(
        &self,
        self_ref: ActorRef<RunMessage>,
        arguments: Box<RunArguments>,
    ) -> Result<Box<RunState>, ActorProcessingErr> {
        let RunArguments {
            ready_run,
            started_at,
            context,
            workflow_actor,
        } = *arguments;

        let span = create_run_span(&context.span, &ready_run.run);
        let settings = context.get_run_settings(ready_run.run.id.number);
        let parent_tools = context.engine.parent_tools;
        let host = SessionHost::new(context, settings.clone(), &ready_run.run, self_ref);

        Ok(Box::new(RunState {
            child: Child::new(ready_run, settings, parent_tools, host),
            started_at,
            workflow_actor,
            task: None,
            stage: Stage::Working,
            span,
        }))
    }

    async fn handle(
        &self,
        self_ref: ActorRef<RunMessage>,
        message: RunMessage,
        state: &mut Box<RunState>,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            RunMessage::Event(event) => state.handle_event(self_ref, event),
            RunMessage::ResolveRequest(request_id, approved, reply) => {
                state.resolve_request(request_id, approved, reply);
            }
        }
        Ok(())
    }
}

impl RunState {
    fn handle_event(&mut self, self_ref: ActorRef<RunMessage>, event: AttemptEvent) {
        let Some(effect) = self.child.apply_event(event) else {
            return;
        };

        match effect {
            AttemptEffect::StartWork => {
                let child = self.child.clone();
                self.spawn_task(self_ref, async move {
                    AttemptEvent::WorkFinished(child.run_work().await)
                });
            }
            AttemptEffect::Finalize => {
                self.stage = Stage::Finalizing;
                let child = self.child.clone();
                let work_task = self.task.take();
                self.spawn_task(self_ref, async move {
                    if let Some(work_task) = work_task {
                        work_task.abort();
                        let _ = work_task.await;
                    }
                    let (findings, work) = child.finalize_attempt().await;
                    AttemptEvent::Finalized(findings, work)
                });
            }
            AttemptEffect::Report(report) => {
                self.stage = Stage::Finished;
                self.child.host().release_write_lock();
                self.send_report(report);
                self_ref.stop(None);
            }
            AttemptEffect::LoadJournal
            | AttemptEffect::FlushAndLoadJournal
            | AttemptEffect::RunRuntime
            | AttemptEffect::Evaluate(_)
            | AttemptEffect::FinishWork(_) => {
                unreachable!("the run actor received an effect that only the work task executes")
            }
        }
    }

    /// Runs `future` in a task that the actor owns, and sends the resulting event to `self_ref`.
    fn spawn_task(
        &mut self,
        self_ref: ActorRef<RunMessage>,
        future: impl Future<Output = AttemptEvent> + Send + 'static,
    ) {
        // An unboxed future would be stored twice: as a capture and as the awaited value.
        let future = Box::pin(future);
        let task = async move {
            let event = future.await;
            let _ = self_ref.cast(RunMessage::Event(event));
        };

        let join_handle = tokio::spawn(task.instrument(self.span.clone()));
        self.task = Some(AbortOnDropHandle::new(join_handle));
    }

    fn send_report(&self, mut report: Box<AttemptReport>) {
        report.start_record = Some(self.child.ready_run().build_start_record(self.started_at));

        let outcome = &report.outcome;
        self.span.record("depute.status", display(outcome.status));
        if let Some(error) = &outcome.error {
            self.span.record("error.type", display(error.code));
        }

        let _ = self
            .workflow_actor
            .cast(WorkflowMessage::RunFinished(report));
    }

    /// Replies with true once the decision is durable, or with false if the request is not pending.
    fn resolve_request(&self, request_id: RequestId, approved: bool, reply: ReplySender<bool>) {
        if request_id.attempt == self.child.id()
            && let Some(receipt) = self.child.resolve_request(request_id.number, approved)
        {
            let child = self.child.clone();
            tokio::spawn(async move {
                let commit_result = child.wait_for_commit(receipt).await;
                let _ = reply.send(commit_result.map(|()| true));
            });
        } else {
            let _ = reply.send(Ok(false));
        }
    }
}

/// ractor skips `post_stop` after a panic, and when the failure of the session kills this actor.
impl Drop for RunState {
    fn drop(&mut self) {
        if self.stage == Stage::Finished {
            return;
        }

        let task = self.task.take();
        if self.stage == Stage::Working
            && let Some(work_task) = &task
        {
            work_task.abort();
        }

        let cleanup = self.child.abandon_attempt(task);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(cleanup);
        }
    }
}

fn create_run_span(session_span: &Span, run: &Run) -> Span {
    let route = &run.latest_attempt().route;
    tracing::info_span!(
        parent: session_span,
        "run",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.id = %run.attempt_id(),
        gen_ai.agent.name = run.task().display_name(),
        gen_ai.provider.name = route.provider,
        gen_ai.request.model = route.model,
        depute.status = Empty,
        "error.type" = Empty,
    )
}
