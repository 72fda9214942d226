//! A session's concurrency slots, and the queues for them.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::domain::{Permissions, Role};
use crate::rules::graph::ReadyRun;

/// The recipient of a slot.
pub(super) enum SlotGrant<Waiter> {
    /// A run that has not started.
    Start(ReadyRun),
    /// An executing run that had yielded its slot.
    Reacquire(u32, Waiter),
}

/// Slot holders and queues, by run number.
pub(super) struct Slots<Waiter> {
    holders: HashSet<u32>,
    /// Runs that yielded their slot, but whose program is still alive.
    suspended_runs: HashSet<u32>,
    /// Runs that yielded their slot and need one again. They hold a write lock, so they have
    /// priority.
    reacquire_queue: VecDeque<(u32, Waiter)>,
    /// The start order. An entry that is absent from `ready_runs` was removed, and is skipped.
    start_queue: VecDeque<u32>,
    ready_runs: HashMap<u32, ReadyRun>,
    /// Parent models, which need no slot.
    ready_parents: VecDeque<ReadyRun>,
}

impl<Waiter> Slots<Waiter> {
    pub fn new() -> Self {
        Self {
            holders: HashSet::new(),
            suspended_runs: HashSet::new(),
            reacquire_queue: VecDeque::new(),
            start_queue: VecDeque::new(),
            ready_runs: HashMap::new(),
            ready_parents: VecDeque::new(),
        }
    }

    pub fn enqueue_run(&mut self, ready_run: ReadyRun) {
        if ready_run.run.admission.role == Role::Parent {
            self.ready_parents.push_back(ready_run);
            return;
        }

        let run_number = ready_run.run.id.number;
        self.start_queue.push_back(run_number);
        self.ready_runs.insert(run_number, ready_run);
    }

    pub fn enqueue_reacquire_request(&mut self, run_number: u32, waiter: Waiter) {
        self.reacquire_queue.push_back((run_number, waiter));
    }

    /// Removes a run from the start queue. Returns true if it was queued.
    pub fn remove_queued_run(&mut self, run_number: u32) -> bool {
        self.ready_runs.remove(&run_number).is_some()
    }

    /// Removes and returns the first run of the start queue.
    pub fn pop_queued_run(&mut self) -> Option<ReadyRun> {
        while let Some(run_number) = self.start_queue.pop_front() {
            if let Some(ready_run) = self.ready_runs.remove(&run_number) {
                return Some(ready_run);
            }
        }
        None
    }

    /// Frees the slot of a run, or cancels its request to reacquire one.
    pub fn release_slot(&mut self, run_number: u32) {
        self.suspended_runs.remove(&run_number);
        if !self.holders.remove(&run_number) {
            self.reacquire_queue
                .retain(|(queued_number, _)| *queued_number != run_number);
        }
    }

    /// Frees the slot of a run whose program stays alive. Only a run that reacquires a slot or a
    /// read-only task may use it, since any other could suspend one more program.
    pub fn suspend_run(&mut self, run_number: u32) {
        if self.holders.remove(&run_number) {
            self.suspended_runs.insert(run_number);
        }
    }

    /// Dequeues the next run that may execute, given `slot_limit` slots in total.
    pub fn grant_next_slot(&mut self, slot_limit: usize) -> Option<SlotGrant<Waiter>> {
        if let Some(parent) = self.ready_parents.pop_front() {
            return Some(SlotGrant::Start(parent));
        }
        if self.holders.len() >= slot_limit {
            return None;
        }

        if let Some((run_number, waiter)) = self.reacquire_queue.pop_front() {
            self.suspended_runs.remove(&run_number);
            self.holders.insert(run_number);
            return Some(SlotGrant::Reacquire(run_number, waiter));
        }

        let ready_run = self.pop_queued_run()?;
        let run_number = ready_run.run.id.number;
        let is_read_only = ready_run.run.task().permissions == Some(Permissions::ReadOnly);
        if !is_read_only && self.holders.len() + self.suspended_runs.len() >= slot_limit {
            self.start_queue.push_front(run_number);
            self.ready_runs.insert(run_number, ready_run);
            return None;
        }

        self.holders.insert(run_number);
        Some(SlotGrant::Start(ready_run))
    }
}
