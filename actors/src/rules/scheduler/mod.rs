//! The scheduler of one session: slots, waiters, loaded workflows and idle detection.

mod clients;
mod events;
mod slots;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::vec::Drain;

pub(crate) use self::clients::RunClients;
pub(crate) use self::events::{
    Abandonable, SchedulerEffect, SchedulerEvent, SchedulerTypes, WorkflowKey,
};
use self::slots::{SlotGrant, Slots};
use self::stored::StoredWorkflows;
use crate::domain::{Error, MAX_UNFINISHED_RUNS};
use crate::rules::graph::{Plan, build_cancelled_error};
use crate::rules::recovery::build_interrupted_error;

/// The capacity that the effect buffer keeps between events.
const RETAINED_EFFECT_CAPACITY: usize = 16;

/// Decides which runs execute, which waiters get a reply, and when the session ends.
pub(crate) struct Scheduler<T: SchedulerTypes> {
    workflows: HashMap<WorkflowKey, LoadedWorkflow>,
    /// The most recently idle workflow, kept loaded because a parent often submits more tasks to
    /// the same workflow.
    cached_workflow: Option<WorkflowKey>,
    stored_workflows: StoredWorkflows,
    /// The number of commands that workflows have not acknowledged.
    pending_command_count: usize,
    unfinished_runs: HashMap<u32, UnfinishedRun<T::RunWaiter>>,
    executing_runs: HashSet<u32>,
    slots: Slots<T::Waiter>,
    idle_waiters: Vec<T::Waiter>,
    is_shutting_down: bool,
    /// Reused by every event, so that returning effects does not allocate.
    effects: Vec<SchedulerEffect<T>>,
}

#[derive(Default)]
struct LoadedWorkflow {
    /// The number of unfinished runs and unacknowledged commands. The workflow is idle at 0.
    pending_work_count: usize,
}

struct UnfinishedRun<RunWaiter> {
    workflow: WorkflowKey,
    waiters: Vec<RunWaiter>,
}

impl<T: SchedulerTypes> Scheduler<T> {
    /// Creates the scheduler of a session. `is_stored` is true if the store has that session.
    pub fn new(is_stored: bool) -> Self {
        Self {
            workflows: HashMap::new(),
            cached_workflow: None,
            stored_workflows: StoredWorkflows::new(is_stored),
            pending_command_count: 0,
            unfinished_runs: HashMap::new(),
            executing_runs: HashSet::new(),
            slots: Slots::new(),
            idle_waiters: Vec::new(),
            is_shutting_down: false,
            effects: Vec::new(),
        }
    }

    /// Applies `event` and returns its effects. `slot_limit` is the session's `slots` setting.
    pub fn apply_event(
        &mut self,
        event: SchedulerEvent<T>,
        slot_limit: usize,
    ) -> Drain<'_, SchedulerEffect<T>> {
        self.effects.shrink_to(RETAINED_EFFECT_CAPACITY);

        match event {
            SchedulerEvent::WorkflowCommand {
                workflow,
                command,
                admission_count,
            } => {
                self.route_workflow_command(workflow, command, admission_count);
            }
            SchedulerEvent::RunCommand(run_number, command) => {
                self.route_run_command(run_number, command);
            }
            SchedulerEvent::WorkflowUpdated {
                workflow,
                plan,
                acknowledges_command,
                finished_run,
            } => {
                if let Some(run_number) = finished_run {
                    self.executing_runs.remove(&run_number);
                    self.slots.release_slot(run_number);
                }
                self.apply_plan(workflow, plan, acknowledges_command);
                self.fill_slots_and_commit(slot_limit);
            }
            SchedulerEvent::RunFailed(run_number, error) => self.report_run(run_number, error),
            SchedulerEvent::WaitForRuns(waiters) => {
                for (run_number, waiter) in waiters {
                    self.add_run_waiter(run_number, waiter);
                }
            }
            SchedulerEvent::WaitForIdle(waiter) => add_waiter(&mut self.idle_waiters, waiter),
            SchedulerEvent::YieldSlot(run_number) => {
                self.slots.release_slot(run_number);
                self.fill_slots_and_commit(slot_limit);
            }
            SchedulerEvent::SuspendRun(run_number) => {
                self.slots.suspend_run(run_number);
                self.fill_slots_and_commit(slot_limit);
            }
            SchedulerEvent::ReacquireSlot(run_number, waiter) => {
                // A task that has outlived its attempt would never release the slot.
                if self.executing_runs.contains(&run_number) {
                    self.slots.enqueue_reacquire_request(run_number, waiter);
                    self.fill_slots_and_commit(slot_limit);
                }
            }
            SchedulerEvent::CancelAll => self.cancel_all_runs(),
            SchedulerEvent::LeaseDropped => {}
            SchedulerEvent::ShutDown => self.begin_shutdown(),
        }

        self.check_idle_state();
        self.effects.drain(..)
    }

    fn route_workflow_command(
        &mut self,
        workflow: WorkflowKey,
        command: T::Command,
        admission_count: Option<usize>,
    ) {
        if self.is_shutting_down {
            return;
        }
        if admission_count
            .is_some_and(|count| self.unfinished_runs.len() + count > MAX_UNFINISHED_RUNS)
        {
            self.effects.push(SchedulerEffect::RejectAdmission(command));
            return;
        }

        if let Entry::Vacant(entry) = self.workflows.entry(workflow.clone()) {
            entry.insert(LoadedWorkflow::default());
            self.effects.push(SchedulerEffect::LoadWorkflow {
                workflow: workflow.clone(),
                has_stored_runs: self.stored_workflows.may_contain(&workflow),
            });
        }
        self.send_command(workflow, command);
    }

    fn route_run_command(&mut self, run_number: u32, command: T::Command) {
        match self.unfinished_runs.get(&run_number) {
            Some(run) => self.send_command(run.workflow.clone(), command),
            None => self
                .effects
                .push(SchedulerEffect::RejectRunCommand(command)),
        }
    }

    fn send_command(&mut self, workflow: WorkflowKey, command: T::Command) {
        if let Some(loaded_workflow) = self.workflows.get_mut(&workflow) {
            loaded_workflow.pending_work_count += 1;
            self.pending_command_count += 1;
            self.effects
                .push(SchedulerEffect::SendCommand(workflow, command));
        }
    }

    /// Sends every loaded workflow the command that `build_effect` returns for it.
    fn broadcast_command(&mut self, build_effect: fn(WorkflowKey) -> SchedulerEffect<T>) {
        for (workflow, loaded_workflow) in &mut self.workflows {
            loaded_workflow.pending_work_count += 1;
            self.pending_command_count += 1;
            self.effects.push(build_effect(workflow.clone()));
        }
    }

    fn apply_plan(&mut self, workflow: WorkflowKey, plan: Plan, acknowledges_command: bool) {
        let previous_run_count = self.unfinished_runs.len();

        for run_number in plan.activated_runs {
            self.unfinished_runs
                .entry(run_number)
                .or_insert_with(|| UnfinishedRun {
                    workflow: workflow.clone(),
                    waiters: Vec::new(),
                });
        }
        for ready_run in plan.ready_runs {
            self.slots.enqueue_run(ready_run);
        }
        for run_number in plan.aborted_runs {
            if self.executing_runs.contains(&run_number) {
                self.effects.push(SchedulerEffect::HaltRun(
                    run_number,
                    build_cancelled_error(),
                ));
            } else if self.slots.remove_queued_run(run_number) {
                self.report_run(run_number, build_cancelled_error());
            }
        }
        for run in plan.ended_runs {
            let Some(unfinished_run) = self.unfinished_runs.remove(&run.id.number) else {
                continue;
            };
            for waiter in unfinished_run.waiters {
                self.effects
                    .push(SchedulerEffect::ResolveAfterCommit(waiter, run.clone()));
            }
        }

        let acknowledged_count = usize::from(acknowledges_command);
        self.pending_command_count -= acknowledged_count;

        if let Some(loaded_workflow) = self.workflows.get_mut(&workflow) {
            loaded_workflow.pending_work_count += self.unfinished_runs.len();
            loaded_workflow.pending_work_count -= previous_run_count + acknowledged_count;
            if loaded_workflow.pending_work_count == 0 && workflow.is_some() {
                self.cache_idle_workflow(workflow);
            }
        }
    }

    /// Makes `workflow` the cached workflow, and unloads the previous one if that is still idle.
    fn cache_idle_workflow(&mut self, workflow: WorkflowKey) {
        let Some(previous) = self.cached_workflow.replace(workflow.clone()) else {
            return;
        };

        let is_idle = self
            .workflows
            .get(&previous)
            .is_some_and(|loaded| loaded.pending_work_count == 0);
        if is_idle && previous != workflow {
            self.workflows.remove(&previous);
            self.stored_workflows.insert_workflow(&previous);
            self.effects.push(SchedulerEffect::UnloadWorkflow(previous));
        }
    }

    fn fill_slots_and_commit(&mut self, slot_limit: usize) {
        while !self.is_shutting_down
            && let Some(grant) = self.slots.grant_next_slot(slot_limit)
        {
            let effect = match grant {
                SlotGrant::Start(ready_run) => {
                    let run_number = ready_run.run.id.number;
                    self.executing_runs.insert(run_number);

                    let workflow = self.unfinished_runs[&run_number].workflow.clone();
                    SchedulerEffect::StartRun(workflow, ready_run)
                }
                SlotGrant::Reacquire(run_number, waiter) if waiter.is_abandoned() => {
                    self.slots.release_slot(run_number);
                    continue;
                }
                SlotGrant::Reacquire(_, waiter) => SchedulerEffect::GrantSlot(waiter),
            };
            self.effects.push(effect);
        }

        self.effects.push(SchedulerEffect::Commit);
    }

    fn report_run(&mut self, run_number: u32, error: Error) {
        if let Some(run) = self.unfinished_runs.get(&run_number) {
            let workflow = run.workflow.clone();
            self.effects
                .push(SchedulerEffect::ReportRun(workflow, run_number, error));
        }
    }

    fn add_run_waiter(&mut self, run_number: u32, waiter: T::RunWaiter) {
        match self.unfinished_runs.get_mut(&run_number) {
            Some(run) => add_waiter(&mut run.waiters, waiter),
            None => self.effects.push(SchedulerEffect::ResolveFromStore(waiter)),
        }
    }

    fn cancel_all_runs(&mut self) {
        self.broadcast_command(SchedulerEffect::CancelWorkflow);

        // The queue is emptied now. Otherwise a slot that one workflow frees could start a run of
        // another workflow that has not handled the command yet.
        while let Some(ready_run) = self.slots.pop_queued_run() {
            self.report_run(ready_run.run.id.number, build_cancelled_error());
        }
    }

    fn begin_shutdown(&mut self) {
        self.is_shutting_down = true;
        self.broadcast_command(SchedulerEffect::FreezeWorkflow);

        for &run_number in &self.executing_runs {
            self.effects.push(SchedulerEffect::HaltRun(
                run_number,
                build_interrupted_error(),
            ));
        }
    }

    /// Notifies the idle waiters and requests an exit, if no work is left.
    fn check_idle_state(&mut self) {
        if self.pending_command_count > 0 {
            return;
        }

        let is_idle = self.unfinished_runs.is_empty();
        if is_idle {
            self.effects
                .extend(self.idle_waiters.drain(..).map(SchedulerEffect::NotifyIdle));
        }

        if self.is_shutting_down && (is_idle || self.executing_runs.is_empty()) {
            self.effects.push(SchedulerEffect::Exit);
        } else if is_idle {
            self.effects.push(SchedulerEffect::ExitIfUnleased);
        }
    }
}

/// Appends `waiter`, and removes abandoned waiters so that repeated waits do not grow the list.
fn add_waiter<Waiter: Abandonable>(waiters: &mut Vec<Waiter>, waiter: Waiter) {
    waiters.retain(|waiter| !waiter.is_abandoned());
    waiters.push(waiter);
}
