//! The mailbox types of all actors. Every `u32` is a run number.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::admission_vote::AdmissionVote;
use crate::child::{Services, Settings};
use crate::domain::{
    Admission, AttemptId, Cause, Problem, RequestId, Result, Run, RunId, SessionId, SessionSpec,
    Warning,
};
use crate::ports::{Store, Write};
use crate::rules::attempt::AttemptEvent;
use crate::rules::attempt::AttemptReport;
use crate::rules::graph::{Deadline, Plan, RetryTarget};
use crate::rules::scheduler::WorkflowKey;

/// The channel on which an actor replies to a request.
pub(crate) type ReplySender<T> = oneshot::Sender<Result<T>>;

/// Receives a run when it ends, or `None` if it has to be read from the store.
pub(crate) type RunWaiter = ReplySender<Option<Arc<Run>>>;

/// Runs on the writer's thread once its write and all earlier writes are durable, or have failed.
pub(crate) type CommitCallback = Box<dyn FnOnce(Result<&dyn Store>) + Send>;

/// Modifies the stored settings of a session that is being attached.
pub(crate) type SpecUpdate = Box<dyn FnOnce(&mut SessionSpec) + Send>;

/// The mailbox of the root actor.
///
/// `Engine` and `Lease` are type parameters because the concrete types send the messages below, and
/// so depend on this module.
pub(crate) enum RootMessage<Engine, Lease> {
    /// Recovers the store, and replies with the engine.
    OpenStore(ReplySender<Engine>),
    CreateSession(Box<Settings>, ReplySender<Lease>),
    /// Finds or starts the actor of a session. With a `SpecUpdate`, a live session also adopts the
    /// services, for the runs that have no client.
    AttachSession(
        SessionId,
        Box<Services>,
        Option<SpecUpdate>,
        ReplySender<Lease>,
    ),

    /// Shuts down every session, because the store has failed.
    InterruptSessions,
    ShutDown(Option<ReplySender<()>>),
}

/// The mailbox of the persistence actor.
pub(crate) enum PersistenceMessage {
    /// Queues a write. If the write is `None`, the callback only waits for the earlier writes.
    Commit(Option<Write>, CommitCallback),
    /// The batch in flight has finished.
    BatchFinished,
}

/// The mailbox of a session actor.
pub(crate) enum SessionMessage {
    /// Forwards a command to a workflow, which is loaded if necessary.
    Command(WorkflowKey, WorkflowCommand),
    /// Forwards the `Admit` commands of one batch, which has that many tasks in total.
    AdmitBatch(Vec<(WorkflowKey, WorkflowCommand)>, usize),
    WorkflowUpdated(Box<WorkflowUpdate>),
    CancelRun(u32),
    CancelAll,
    /// Approves (true) or denies a request. The reply is false if the request is not pending.
    /// The settings are those of the client that decided.
    ResolveRequest(RequestId, bool, Arc<Settings>, ReplySender<bool>),
    WaitForRuns(Vec<(u32, RunWaiter)>),
    /// Replies once no run is unfinished.
    WaitForIdle(ReplySender<()>),
    /// Replies once the records of all earlier messages are durable.
    WaitForCommits(ReplySender<()>),
    YieldSlot(u32),
    /// Like `YieldSlot`, for a run whose program stays alive.
    SuspendRun(u32),
    /// Replies once a run that yielded its slot has reacquired a slot.
    ReacquireSlot(u32, ReplySender<()>),
    /// The session has new settings, which may add an approver.
    SettingsChanged,
    /// The last handle of the session was dropped.
    LeaseDropped,
    ShutDown,
}

/// The result of one workflow message, for the session to commit and schedule.
pub(crate) struct WorkflowUpdate {
    pub workflow: WorkflowKey,
    pub plan: Plan,
    /// True if the message was a command.
    pub acknowledges_command: bool,
    /// Set if the message was the final report of that run.
    pub finished_run: Option<u32>,
    pub on_commit: Option<CommitCallback>,
}

/// The mailbox of a workflow actor. The session receives one [`WorkflowUpdate`] for each message.
pub(crate) enum WorkflowMessage {
    Command(WorkflowCommand),
    RunFinished(Box<AttemptReport>),
    DeadlinesExpired(Vec<Deadline>),
}

/// A request that a session forwards to a workflow.
pub(crate) enum WorkflowCommand {
    /// Only loads the stored runs.
    Load(ReplySender<()>),
    /// Creates runs, which use the services in the settings, or replies with the conflicts. A batch
    /// for several workflows has a vote, and the list of conflicts is empty if another workflow
    /// rejected the batch. The warnings are those of the batch's snapshot.
    Admit(
        Vec<Arc<Admission>>,
        Arc<Settings>,
        Option<AdmissionVote>,
        Vec<Warning>,
        ReplySender<Result<Vec<RunId>, Vec<Problem>>>,
    ),
    /// Adds an attempt to each of the ended runs, which uses the services in the settings.
    RetryRuns(Vec<RetryTarget>, Cause, Arc<Settings>, ReplySender<()>),
    /// Approves (true) or denies a gate. The reply is false if the gate is not pending.
    /// After an approval, the runs that have no client use the services in the settings.
    ResolveGate(AttemptId, bool, Arc<Settings>, ReplySender<bool>),
    CancelRun(u32),
    CancelAll,
    /// Keeps recording outcomes, but dispatches no more runs.
    Freeze,
}

/// The mailbox of a run actor.
pub(crate) enum RunMessage {
    Event(AttemptEvent),
    /// Approves (true) or denies a request. The reply is false if the request is not pending.
    ResolveRequest(RequestId, bool, ReplySender<bool>),
}
