//! The inputs and outputs of the scheduler. Every `u32` is a run number.

use std::sync::Arc;

use crate::domain::{Error, Run};
use crate::rules::graph::{Plan, ReadyRun};

/// A workflow id, or `None` for the runs that belong to no workflow.
pub(crate) type WorkflowKey = Option<Arc<str>>;

/// The caller's types that the scheduler stores or forwards without interpreting them.
pub(crate) trait SchedulerTypes {
    /// A command for a workflow.
    type Command;
    /// A caller that waits for a run to end.
    type RunWaiter: Abandonable;
    /// A caller that waits for a slot, or for the session to become idle.
    type Waiter: Abandonable;
}

/// A waiter whose caller may have stopped waiting.
pub(crate) trait Abandonable {
    /// True if the waiter can be discarded without a reply.
    fn is_abandoned(&self) -> bool;
}

/// An input of the scheduler.
pub(crate) enum SchedulerEvent<T: SchedulerTypes> {
    /// A command for `workflow`. `admission_count` is the number of new runs in the whole batch, if
    /// `command` admits runs.
    WorkflowCommand {
        workflow: WorkflowKey,
        command: T::Command,
        admission_count: Option<usize>,
    },
    /// A command for the workflow of an unfinished run.
    RunCommand(u32, T::Command),
    /// `workflow` has handled a message. The caller commits `plan.records`.
    WorkflowUpdated {
        workflow: WorkflowKey,
        plan: Plan,
        /// True if the message was a command.
        acknowledges_command: bool,
        /// Set if the message was the final report of that run.
        finished_run: Option<u32>,
    },
    /// An executing run has failed without sending its final report.
    RunFailed(u32, Error),
    WaitForRuns(Vec<(u32, T::RunWaiter)>),
    WaitForIdle(T::Waiter),
    /// An executing run releases its slot.
    YieldSlot(u32),
    /// An executing run gives up its slot, and keeps a live program.
    SuspendRun(u32),
    /// An executing run that yielded its slot needs one again.
    ReacquireSlot(u32, T::Waiter),
    /// Cancel every run.
    CancelAll,
    /// The last handle of the session was dropped.
    LeaseDropped,
    /// Interrupt the executing runs, and start no others.
    ShutDown,
}

/// An action for the caller of the scheduler. The effects of an event must be executed in order.
pub(crate) enum SchedulerEffect<T: SchedulerTypes> {
    /// Create the workflow. If `has_stored_runs` is true, the store may hold runs of `workflow`.
    LoadWorkflow {
        workflow: WorkflowKey,
        has_stored_runs: bool,
    },
    /// Discard an idle workflow.
    UnloadWorkflow(WorkflowKey),
    SendCommand(WorkflowKey, T::Command),
    /// Send the workflow the command to cancel all of its runs.
    CancelWorkflow(WorkflowKey),
    /// Send the workflow the command to dispatch no more runs.
    FreezeWorkflow(WorkflowKey),
    /// The command would exceed the limit on unfinished runs.
    RejectAdmission(T::Command),
    /// The command is for a run that has ended or does not exist.
    RejectRunCommand(T::Command),
    /// Add the run's start record to the next `Commit`, and launch the run after that commit.
    StartRun(WorkflowKey, ReadyRun),
    /// Let a run that had yielded its slot continue.
    GrantSlot(T::Waiter),
    /// Halt an executing run with the error.
    HaltRun(u32, Error),
    /// Send the workflow the final report of a run that cannot send its own.
    ReportRun(WorkflowKey, u32, Error),
    /// Send the ended run to the waiter after the next `Commit`.
    ResolveAfterCommit(T::RunWaiter, Arc<Run>),
    /// Notify the waiter that the scheduler does not track its run, which must be read from the
    /// store.
    ResolveFromStore(T::RunWaiter),
    /// Commit the plan's records and the start records as one write.
    Commit,
    /// Reply to the waiter once every earlier write is durable.
    NotifyIdle(T::Waiter),
    /// The session is idle. End the session unless a handle exists.
    ExitIfUnleased,
    /// The shutdown is complete. End the session.
    Exit,
}
