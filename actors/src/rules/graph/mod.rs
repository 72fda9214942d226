//! A workflow's dependency graph, which decides when runs start and end, and what a retry requeues.
//!
//! The graph is derived entirely from its runs' records, so reloading them yields the same
//! decisions.

mod context;
mod deadlines;
mod decide;
mod errors;
mod gate;
mod group;
mod insertion;
mod join;
mod node;
mod plan;
#[cfg(test)]
mod property_tests;
pub(crate) mod retry;
#[cfg(test)]
mod test_support;
#[cfg(test)]
mod tests;
mod transitions;
mod work;

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

pub(crate) use self::errors::build_cancelled_error;
use self::node::{Node, Stage};
pub(crate) use self::plan::{Deadline, Plan, ReadyRun, RunInputs};
pub(crate) use self::retry::RetryTarget;
use crate::domain::{AttemptId, Millis, Run, SessionId};

/// The runs of one workflow, or all runs of a session that belong to no workflow.
pub(crate) struct Graph {
    session_id: SessionId,
    /// The highest run number allocated, shared by all graphs of the session.
    last_run_number: Arc<AtomicU32>,
    /// The value of `inputs` in templates and expressions.
    inputs: minijinja::Value,
    /// The nodes, by run number.
    nodes: HashMap<u32, Node>,
    run_by_key: HashMap<String, u32>,
    /// The runs that depend on each task key, including keys that no run has yet.
    dependents_by_key: HashMap<String, Vec<u32>>,
    /// The snapshots that the runs' work descends from. Empty unless a run has had a worktree.
    snapshots: HashSet<String>,
    /// Set during shutdown. Outcomes are still recorded, but no waiting run is evaluated.
    is_frozen: bool,
    /// The timestamp of the current update's records.
    timestamp: Millis,
    /// The runs to evaluate before the current update returns.
    evaluation_queue: VecDeque<u32>,
    /// The runs that ended during the current update, and have not been requeued.
    ended_runs: Vec<u32>,
    /// The effects of the current update.
    plan: Plan,
}

impl Graph {
    pub fn new(
        session_id: SessionId,
        last_run_number: Arc<AtomicU32>,
        inputs: minijinja::Value,
    ) -> Self {
        Self {
            session_id,
            last_run_number,
            inputs,
            nodes: HashMap::new(),
            run_by_key: HashMap::new(),
            dependents_by_key: HashMap::new(),
            snapshots: HashSet::new(),
            is_frozen: false,
            timestamp: 0,
            evaluation_queue: VecDeque::new(),
            ended_runs: Vec::new(),
            plan: Plan::default(),
        }
    }

    /// Calls `update` at `timestamp`, then evaluates every run that `update` unblocked. Returns the
    /// result of `update` and all effects. Every mutating method except `load_runs` must be
    /// called inside `update`.
    pub fn apply_update<T>(
        &mut self,
        timestamp: Millis,
        update: impl FnOnce(&mut Self) -> T,
    ) -> (T, Plan) {
        self.timestamp = timestamp;
        let result = update(self);

        self.drain_evaluation_queue();
        self.collect_ended_runs();
        (result, mem::take(&mut self.plan))
    }

    pub fn contains_run(&self, run_number: u32) -> bool {
        self.nodes.contains_key(&run_number)
    }

    fn drain_evaluation_queue(&mut self) {
        while let Some(run_number) = self.evaluation_queue.pop_front() {
            if !self.is_frozen {
                self.evaluate_run(run_number);
            }
        }
    }

    /// Adds the runs that ended to the plan.
    fn collect_ended_runs(&mut self) {
        for run_number in mem::take(&mut self.ended_runs) {
            let Some(node) = self.nodes.get(&run_number) else {
                continue;
            };
            self.plan.ended_runs.push(node.run.clone());

            // A run outside a workflow cannot have dependents, so its node is no longer needed.
            if node.run.task().workflow_id.is_none() {
                self.nodes.remove(&run_number);
            }
        }
    }

    fn get_run(&self, run_number: u32) -> &Run {
        &self.nodes[&run_number].run
    }

    fn get_node_mut(&mut self, run_number: u32) -> &mut Node {
        self.nodes
            .get_mut(&run_number)
            .expect("every edge refers to a run in the graph")
    }

    /// Returns the node of `attempt_id` if that is the run's latest attempt and is still waiting.
    fn find_waiting_node(&self, attempt_id: AttemptId) -> Option<&Node> {
        self.nodes
            .get(&attempt_id.run.number)
            .filter(|node| node.stage == Stage::Waiting && node.run.attempt_id() == attempt_id)
    }

    /// True if a run with `task_key` exists and has ended.
    fn has_task_ended(&self, task_key: &str) -> bool {
        self.run_by_key
            .get(task_key)
            .is_some_and(|run_number| self.nodes[run_number].stage == Stage::Ended)
    }

    /// Returns the runs whose `depends_on` lists the key of `run_number`.
    fn get_dependents(&self, run_number: u32) -> &[u32] {
        let task_key = self.get_run(run_number).task().task_key.as_ref();
        task_key
            .and_then(|key| self.dependents_by_key.get(key))
            .map_or_default(Vec::as_slice)
    }
}
