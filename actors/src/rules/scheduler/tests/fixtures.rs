//! Test types and event builders for the scheduler.

use std::sync::Arc;

use crate::domain::{Role, Run, Start, Task};
use crate::rules::fixtures::build_run;
use crate::rules::graph::{Plan, ReadyRun};
use crate::rules::prompt::handoff::Handoff;
use crate::rules::scheduler::{Abandonable, SchedulerEvent, SchedulerTypes, WorkflowKey};

/// The number of the run that is a parent model.
pub const PARENT_RUN: u32 = 0;

/// The waiter whose caller has stopped waiting.
pub const ABANDONED_WAITER: TestWaiter = TestWaiter(u32::MAX);

pub struct TestTypes;

/// A waiter that is identified by a number.
pub struct TestWaiter(pub u32);

pub type TestEvent = SchedulerEvent<TestTypes>;

impl SchedulerTypes for TestTypes {
    /// The number of the run that the command admits.
    type Command = u32;
    type RunWaiter = TestWaiter;
    type Waiter = TestWaiter;
}

impl Abandonable for TestWaiter {
    fn is_abandoned(&self) -> bool {
        self.0 == ABANDONED_WAITER.0
    }
}

pub fn build_workflow_key(workflow_id: &str) -> WorkflowKey {
    Some(workflow_id.into())
}

fn build_shared_run(run_number: u32) -> Arc<Run> {
    let role = if run_number == PARENT_RUN {
        Role::Parent
    } else {
        Role::Child
    };
    Arc::new(build_run(run_number, Task::new("prompt"), role))
}

/// Builds the command that admits the run `run_number` to `workflow`.
pub fn build_admit_command(workflow: WorkflowKey, run_number: u32) -> TestEvent {
    SchedulerEvent::WorkflowCommand {
        workflow,
        command: run_number,
        admission_count: Some(1),
    }
}

/// Builds the update with which `workflow` acknowledges a command.
pub fn build_acknowledgement(workflow: WorkflowKey, plan: Plan) -> TestEvent {
    SchedulerEvent::WorkflowUpdated {
        workflow,
        plan,
        acknowledges_command: true,
        finished_run: None,
    }
}

/// Builds the update that admits the run `run_number` as ready.
pub fn build_admit_update(workflow: WorkflowKey, run_number: u32) -> TestEvent {
    let ready_run = ReadyRun {
        inputs: None,
        run: build_shared_run(run_number),
        start: Start::default(),
        handoff: Handoff::default(),
    };
    let plan = Plan {
        activated_runs: vec![run_number],
        ready_runs: vec![ready_run],
        ..Plan::default()
    };
    build_acknowledgement(workflow, plan)
}

/// Builds the update that aborts the runs `run_numbers`.
pub fn build_abort_update(workflow: WorkflowKey, run_numbers: Vec<u32>) -> TestEvent {
    build_acknowledgement(
        workflow,
        Plan {
            aborted_runs: run_numbers,
            ..Plan::default()
        },
    )
}

/// Builds the update that follows the final report of the run `run_number`.
pub fn build_finish_update(workflow: WorkflowKey, run_number: u32) -> TestEvent {
    SchedulerEvent::WorkflowUpdated {
        workflow,
        plan: Plan {
            ended_runs: vec![build_shared_run(run_number)],
            ..Plan::default()
        },
        acknowledges_command: false,
        finished_run: Some(run_number),
    }
}
