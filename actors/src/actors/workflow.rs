//! The actor of one workflow, or of a session's runs that belong to no workflow.
//!
//! It applies commands and final reports to the workflow's graph, which dispatches dependents.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::JoinSet;

use super::context::SessionContext;
use super::messages::{
    CommitCallback, ReplySender, SessionMessage, WorkflowCommand, WorkflowMessage, WorkflowUpdate,
};
use crate::domain::{Depth, Problem, Result, RunId, get_unix_millis};
use crate::rules::graph::{Deadline, Graph};
use crate::rules::scheduler::WorkflowKey;

pub(super) struct WorkflowActor {
    pub context: Arc<SessionContext>,
    pub key: WorkflowKey,
}

pub(super) struct WorkflowState {
    graph: Graph,
    /// True if the store may hold runs of this workflow that `graph` lacks.
    has_unloaded_runs: bool,
    timers: JoinSet<()>,
}

impl Actor for WorkflowActor {
    type Msg = WorkflowMessage;
    type State = Box<WorkflowState>;
    /// True if the store may hold runs of the workflow.
    type Arguments = bool;

    async fn pre_start(
        &self,
        _: ActorRef<WorkflowMessage>,
        has_unloaded_runs: bool,
    ) -> Result<Box<WorkflowState>, ActorProcessingErr> {
        let context = &self.context;
        let graph = Graph::new(
            context.id,
            context.last_run_number.clone(),
            context.inputs.clone(),
        );

        Ok(Box::new(WorkflowState {
            graph,
            has_unloaded_runs,
            timers: JoinSet::new(),
        }))
    }

    async fn handle(
        &self,
        self_ref: ActorRef<WorkflowMessage>,
        mut message: WorkflowMessage,
        state: &mut Box<WorkflowState>,
    ) -> Result<(), ActorProcessingErr> {
        let missing_run_ids = Box::pin(self.find_missing_runs(&message, state)).await?;
        if !missing_run_ids.is_empty() {
            let stored_runs = Box::pin(
                self.context
                    .engine
                    .load_runs(missing_run_ids, Depth::Result),
            )
            .await?;
            state.graph.load_runs(stored_runs, get_unix_millis());
        }

        let mut rejection = None;
        if let WorkflowMessage::Command(WorkflowCommand::Admit(admissions, _, vote, ..)) =
            &mut message
            && let Some(vote) = vote.take()
        {
            let conflicts = state.graph.find_conflicts(admissions);
            if !conflicts.is_empty() || !vote.accept_batch().await {
                rejection = Some(conflicts);
            }
        }

        // This precedes the update, whose new members inherit the client of their group.
        if let WorkflowMessage::Command(WorkflowCommand::ResolveGate(attempt, true, settings, _)) =
            &message
            && !self.context.has_client(attempt.run.number)
        {
            let run_numbers = state.graph.list_gated_runs(*attempt);
            self.context.claim_runs(&run_numbers, settings);
        }

        let acknowledges_command = matches!(message, WorkflowMessage::Command(_));
        let finished_run = match &message {
            WorkflowMessage::RunFinished(report) => Some(report.run_number),
            _ => None,
        };
        let requester = match &message {
            WorkflowMessage::Command(
                WorkflowCommand::Admit(_, settings, ..)
                | WorkflowCommand::RetryRuns(_, _, settings, _),
            ) => Some(settings.clone()),
            _ => None,
        };
        let (on_commit, mut plan) = state.graph.apply_update(get_unix_millis(), |graph| {
            apply_message(graph, message, rejection)
        });
        self.context.assign_clients(&plan, requester.as_ref());
        state.start_timers(&self_ref, mem::take(&mut plan.deadlines));

        let update = WorkflowUpdate {
            workflow: self.key.clone(),
            plan,
            acknowledges_command,
            finished_run,
            on_commit,
        };
        self.context
            .send_message(SessionMessage::WorkflowUpdated(Box::new(update)));
        Ok(())
    }
}

impl WorkflowActor {
    /// Returns the stored runs that the graph must load before it can apply `message`.
    async fn find_missing_runs(
        &self,
        message: &WorkflowMessage,
        state: &mut WorkflowState,
    ) -> Result<Vec<RunId>> {
        let engine = &self.context.engine;
        let session = self.context.id;

        if let Some(workflow_id) = self.key.clone() {
            if !mem::take(&mut state.has_unloaded_runs) {
                return Ok(Vec::new());
            }
            return engine
                .read_after_commits(move |store| store.workflow(session, &workflow_id))
                .await;
        }

        match message {
            WorkflowMessage::Command(WorkflowCommand::RetryRuns(targets, ..)) => {
                // A run's end record is readable only once durable, and may still be in the
                // session's mailbox.
                self.context
                    .send_request(SessionMessage::WaitForCommits)
                    .await?;

                let missing_targets = targets
                    .iter()
                    .filter(|target| !state.graph.contains_run(target.run_number));
                Ok(missing_targets
                    .map(|target| session.to_run_id(target.run_number))
                    .collect())
            }
            WorkflowMessage::Command(WorkflowCommand::Load(_)) => {
                let run_ids = engine
                    .read_store(move |store| store.unfinished(Some(session)))
                    .await?;
                let runs = engine.load_runs(run_ids, Depth::Brief).await?;

                let standalone_runs = runs.iter().filter(|run| run.task().workflow_id.is_none());
                Ok(standalone_runs.map(|run| run.id).collect())
            }
            _ => Ok(Vec::new()),
        }
    }
}

impl WorkflowState {
    /// Starts one timer for each distinct delay in `deadlines`.
    fn start_timers(
        &mut self,
        self_ref: &ActorRef<WorkflowMessage>,
        deadlines: Vec<(Duration, Deadline)>,
    ) {
        let mut deadlines_by_delay = BTreeMap::<_, Vec<_>>::new();
        for (delay, deadline) in deadlines {
            deadlines_by_delay.entry(delay).or_default().push(deadline);
        }

        for (delay, deadlines) in deadlines_by_delay {
            // A finished timer stays in the set until it is joined.
            while self.timers.try_join_next().is_some() {}

            let self_ref = self_ref.clone();
            let timer = tokio::time::sleep(delay);
            self.timers.spawn(async move {
                timer.await;
                let _ = self_ref.cast(WorkflowMessage::DeadlinesExpired(deadlines));
            });
        }
    }
}

/// Applies `message` to `graph`. Returns the callback that replies after the commit, if any.
/// `rejection` holds this workflow's conflicts if `message` is part of a batch that lost its vote.
fn apply_message(
    graph: &mut Graph,
    message: WorkflowMessage,
    rejection: Option<Vec<Problem>>,
) -> Option<CommitCallback> {
    match message {
        WorkflowMessage::Command(command) => return apply_command(graph, command, rejection),
        WorkflowMessage::RunFinished(report) => graph.finish_attempt(*report),
        WorkflowMessage::DeadlinesExpired(deadlines) => {
            for deadline in deadlines {
                graph.expire_deadline(deadline);
            }
        }
    }
    None
}

fn apply_command(
    graph: &mut Graph,
    command: WorkflowCommand,
    rejection: Option<Vec<Problem>>,
) -> Option<CommitCallback> {
    match command {
        WorkflowCommand::Admit(admissions, .., warnings, reply) => {
            let result = match rejection {
                Some(conflicts) => Err(conflicts),
                None => graph.admit_runs(admissions),
            };
            if let Ok(run_ids) = &result {
                graph.add_snapshot_warnings(run_ids, &warnings);
            }
            return Some(build_reply_callback(reply, Ok(result)));
        }
        WorkflowCommand::RetryRuns(targets, cause, _, reply) => {
            return Some(build_reply_callback(
                reply,
                graph.retry_runs(targets, cause),
            ));
        }
        WorkflowCommand::ResolveGate(attempt, approved, _, reply) => {
            return Some(build_reply_callback(
                reply,
                Ok(graph.resolve_gate(attempt, approved)),
            ));
        }
        WorkflowCommand::Load(reply) => return Some(build_reply_callback(reply, Ok(()))),
        WorkflowCommand::CancelRun(run_number) => graph.cancel_run(run_number),
        WorkflowCommand::CancelAll => graph.cancel_all_runs(),
        WorkflowCommand::Freeze => graph.freeze_evaluation(),
    }
    None
}

/// Builds a callback that sends `result` to `reply`, or the commit's error if the commit failed.
fn build_reply_callback<T: Send + 'static>(
    reply: ReplySender<T>,
    result: Result<T>,
) -> CommitCallback {
    Box::new(move |commit_result| {
        let _ = reply.send(commit_result.and(result));
    })
}
