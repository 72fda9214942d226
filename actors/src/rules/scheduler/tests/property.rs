//! Runs the scheduler against simulated workflows and runs, in random interleavings.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use proptest::prelude::*;

use super::fixtures::{
    TestEvent, TestTypes, TestWaiter, build_abort_update, build_admit_command, build_admit_update,
    build_finish_update, build_workflow_key,
};
use crate::rules::fixtures::build_proptest_config;
use crate::rules::scheduler::{Scheduler, SchedulerEffect, SchedulerEvent, WorkflowKey};

/// An upper bound on the steps that draining a simulation takes, which exposes a livelock.
const MAX_DRAIN_STEPS: usize = 1000;

/// A step of the simulation. Each index selects a workflow or a run, modulo their count.
#[derive(Clone, Debug)]
enum Operation {
    Admit(usize),
    DeliverUpdate,
    Finish(usize),
    YieldAndReacquire(usize),
    WaitForLastRun,
    WaitForIdle,
    CancelAll,
}

fn generate_operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        4 => any::<usize>().prop_map(Operation::Admit),
        8 => Just(Operation::DeliverUpdate),
        3 => any::<usize>().prop_map(Operation::Finish),
        2 => any::<usize>().prop_map(Operation::YieldAndReacquire),
        2 => Just(Operation::WaitForLastRun),
        1 => Just(Operation::WaitForIdle),
        1 => Just(Operation::CancelAll),
    ]
}

/// The scheduler, with a model of its environment that checks every effect.
struct Simulation {
    scheduler: Scheduler<TestTypes>,
    slot_limit: usize,
    /// The updates that workflows have sent and the scheduler has not received.
    pending_updates: VecDeque<TestEvent>,
    loaded_workflows: BTreeSet<WorkflowKey>,
    /// The workflow of each admitted run whose end the scheduler has not received.
    unfinished_runs: BTreeMap<u32, WorkflowKey>,
    /// The runs that were started, or reported without a start.
    dequeued_runs: BTreeSet<u32>,
    /// The runs that hold a slot and have not sent their final report.
    active_runs: BTreeSet<u32>,
    slot_holders: BTreeSet<u32>,
    last_run_number: u32,
    pending_waiter_count: usize,
}

impl Simulation {
    fn new(slot_limit: usize) -> Self {
        Self {
            scheduler: Scheduler::new(false),
            slot_limit,
            pending_updates: VecDeque::new(),
            loaded_workflows: BTreeSet::new(),
            unfinished_runs: BTreeMap::new(),
            dequeued_runs: BTreeSet::new(),
            active_runs: BTreeSet::new(),
            slot_holders: BTreeSet::new(),
            last_run_number: 0,
            pending_waiter_count: 0,
        }
    }

    fn apply_operation(&mut self, operation: Operation) {
        match operation {
            Operation::Admit(index) => {
                let workflow =
                    [None, build_workflow_key("a"), build_workflow_key("b")][index % 3].clone();
                self.last_run_number += 1;
                self.unfinished_runs
                    .insert(self.last_run_number, workflow.clone());
                self.apply_event(build_admit_command(workflow, self.last_run_number));
            }
            Operation::DeliverUpdate => self.deliver_update(),
            Operation::Finish(index) => {
                if let Some(run_number) = self.take_active_run(index) {
                    self.send_report(run_number);
                }
            }
            Operation::YieldAndReacquire(index) => {
                if let Some(run_number) = self.take_active_run(index) {
                    self.slot_holders.remove(&run_number);
                    self.apply_event(SchedulerEvent::YieldSlot(run_number));

                    let waiter = TestWaiter(run_number);
                    self.apply_event(SchedulerEvent::ReacquireSlot(run_number, waiter));
                }
            }
            Operation::WaitForLastRun => {
                self.pending_waiter_count += 1;
                let waiters = vec![(self.last_run_number, TestWaiter(self.last_run_number))];
                self.apply_event(SchedulerEvent::WaitForRuns(waiters));
            }
            Operation::WaitForIdle => {
                self.pending_waiter_count += 1;
                self.apply_event(SchedulerEvent::WaitForIdle(TestWaiter(0)));
            }
            Operation::CancelAll => self.apply_event(SchedulerEvent::CancelAll),
        }
    }

    fn take_active_run(&mut self, index: usize) -> Option<u32> {
        let index = index.checked_rem(self.active_runs.len())?;
        let run_number = *self.active_runs.iter().nth(index)?;
        self.active_runs.take(&run_number)
    }

    fn send_report(&mut self, run_number: u32) {
        let workflow = self.unfinished_runs[&run_number].clone();
        self.pending_updates
            .push_back(build_finish_update(workflow, run_number));
    }

    fn deliver_update(&mut self) {
        let Some(update) = self.pending_updates.pop_front() else {
            return;
        };

        if let SchedulerEvent::WorkflowUpdated {
            finished_run: Some(run_number),
            ..
        } = &update
        {
            self.unfinished_runs.remove(run_number);
            self.slot_holders.remove(run_number);
        }
        self.apply_event(update);
    }

    fn apply_event(&mut self, event: TestEvent) {
        let effects: Vec<_> = self.scheduler.apply_event(event, self.slot_limit).collect();

        let mut needs_commit = false;
        for effect in effects {
            match effect {
                SchedulerEffect::StartRun(..) | SchedulerEffect::ResolveAfterCommit(..) => {
                    needs_commit = true;
                }
                SchedulerEffect::Commit => needs_commit = false,
                _ => {}
            }
            self.execute_effect(effect);
        }
        assert!(
            !needs_commit,
            "a start or a result is not followed by a commit"
        );
    }

    fn execute_effect(&mut self, effect: SchedulerEffect<TestTypes>) {
        match effect {
            SchedulerEffect::LoadWorkflow { workflow, .. } => {
                assert!(self.loaded_workflows.insert(workflow))
            }
            SchedulerEffect::UnloadWorkflow(workflow) => {
                assert!(self.loaded_workflows.remove(&workflow));
                assert!(self.unfinished_runs.values().all(|key| *key != workflow));
            }
            SchedulerEffect::SendCommand(workflow, run_number) => {
                assert!(self.loaded_workflows.contains(&workflow));
                self.pending_updates
                    .push_back(build_admit_update(workflow, run_number));
            }
            SchedulerEffect::CancelWorkflow(workflow) => {
                let run_numbers = self
                    .unfinished_runs
                    .iter()
                    .filter(|(_, key)| **key == workflow)
                    .map(|(run_number, _)| *run_number)
                    .collect();
                self.pending_updates
                    .push_back(build_abort_update(workflow, run_numbers));
            }
            SchedulerEffect::StartRun(_, ready_run) => {
                assert!(self.dequeued_runs.insert(ready_run.run.id.number));
                self.occupy_slot(ready_run.run.id.number);
            }
            SchedulerEffect::GrantSlot(TestWaiter(run_number)) => self.occupy_slot(run_number),
            SchedulerEffect::HaltRun(run_number, _) => {
                assert!(self.dequeued_runs.contains(&run_number))
            }
            SchedulerEffect::ReportRun(_, run_number, _) => {
                assert!(self.dequeued_runs.insert(run_number));
                self.send_report(run_number);
            }
            SchedulerEffect::ResolveAfterCommit(TestWaiter(run_number), run) => {
                assert_eq!(run.id.number, run_number);
                assert!(!self.unfinished_runs.contains_key(&run_number));
                self.pending_waiter_count -= 1;
            }
            SchedulerEffect::ResolveFromStore(_) => self.pending_waiter_count -= 1,
            SchedulerEffect::NotifyIdle(_) => {
                assert!(self.is_idle());
                self.pending_waiter_count -= 1;
            }
            SchedulerEffect::ExitIfUnleased => assert!(self.is_idle()),
            SchedulerEffect::Commit => {}
            SchedulerEffect::FreezeWorkflow(_)
            | SchedulerEffect::RejectAdmission(_)
            | SchedulerEffect::RejectRunCommand(_)
            | SchedulerEffect::Exit => panic!("no operation causes this effect"),
        }
    }

    fn occupy_slot(&mut self, run_number: u32) {
        assert!(self.slot_holders.insert(run_number));
        assert!(self.slot_holders.len() <= self.slot_limit);
        self.active_runs.insert(run_number);
    }

    fn is_idle(&self) -> bool {
        self.unfinished_runs.is_empty() && self.pending_updates.is_empty()
    }
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn any_interleaving_respects_slot_limit_and_resolves_every_run_and_waiter(
        slot_limit in 1..4usize,
        operations in prop::collection::vec(generate_operation(), 0..60),
    ) {
        let mut simulation = Simulation::new(slot_limit);
        for operation in operations {
            simulation.apply_operation(operation);
        }

        for _ in 0..MAX_DRAIN_STEPS {
            if simulation.is_idle() {
                break;
            }
            simulation.apply_operation(Operation::Finish(0));
            simulation.apply_operation(Operation::DeliverUpdate);
        }

        prop_assert!(simulation.is_idle());
        prop_assert_eq!(simulation.dequeued_runs.len(), simulation.last_run_number as usize);
        prop_assert_eq!(simulation.pending_waiter_count, 0);
        prop_assert_eq!(simulation.scheduler.pending_command_count, 0);
    }
}
