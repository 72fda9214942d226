//! Adds new and stored runs to the graph.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Graph;
use super::errors::build_run_limit_error;
use super::node::Node;
use crate::domain::{
    Admission, Change, Code, Error, MAX_WORKFLOW_RUNS, Millis, Problem, Result, Run, RunId, Task,
};
use crate::rules::admission::find_cycles;

impl Graph {
    /// Inserts stored `runs`, which must be in admission order. The next update evaluates them, and
    /// its plan has their pending gates and the deadlines that remain at `now`.
    pub fn load_runs(&mut self, runs: Vec<Run>, now: Millis) {
        let mut unfinished_runs = Vec::new();
        for run in runs {
            if !run.has_ended() {
                unfinished_runs.push(run.id.number);
                let requests = &run.latest_attempt().requests;
                self.plan.loaded_gates.extend_from_slice(requests);
            }
            self.insert_run(run);
        }

        for run_number in unfinished_runs {
            self.restore_deadlines(run_number, now);
        }
    }

    /// Returns the problems that prevent adding `admissions`: the run limit, duplicate keys or
    /// dependency cycles.
    pub fn find_conflicts(&self, admissions: &[Arc<Admission>]) -> Vec<Problem> {
        let mut tasks: Vec<&Task> = admissions.iter().map(|admission| &admission.task).collect();

        let is_workflow = tasks.iter().any(|task| task.workflow_id.is_some());
        if is_workflow && self.nodes.len() + tasks.len() > MAX_WORKFLOW_RUNS {
            return vec![build_run_limit_error().into_problem(0, "workflow_id")];
        }

        let duplicate_keys = self.find_duplicate_keys(&tasks);
        if !duplicate_keys.is_empty() {
            return duplicate_keys;
        }

        // Admission has rejected cycles within the batch. Any other cycle needs both an edge from
        // an existing run to a new task, and a new task with a dependency.
        let has_incoming_edge = tasks
            .iter()
            .filter_map(|task| task.task_key.as_ref())
            .any(|key| self.dependents_by_key.contains_key(key));
        let has_outgoing_edge = tasks.iter().any(|task| !task.depends_on.is_empty());
        if !has_incoming_edge || !has_outgoing_edge {
            return Vec::new();
        }

        tasks.extend(self.nodes.values().map(|node| node.run.task()));
        find_cycles(&tasks)
    }

    /// Creates one run per admission, or none if there is a conflict.
    pub fn admit_runs(
        &mut self,
        admissions: Vec<Arc<Admission>>,
    ) -> Result<Vec<RunId>, Vec<Problem>> {
        let problems = self.find_conflicts(&admissions);
        if !problems.is_empty() {
            return Err(problems);
        }

        let run_ids: Vec<RunId> = admissions
            .into_iter()
            .map(|admission| self.create_run(admission))
            .collect();
        for run_id in &run_ids {
            self.schedule_deadlines(run_id.number, run_ids[0].number);
        }
        Ok(run_ids)
    }

    /// Allocates a run number, records `admission` and inserts the run.
    pub(super) fn create_run(&mut self, admission: Arc<Admission>) -> RunId {
        let run_number = self.last_run_number.fetch_add(1, Ordering::Relaxed) + 1;
        let run_id = self.session_id.to_run_id(run_number);
        let run = Run::from_admission(run_id, admission.clone(), self.timestamp);

        let record = run.build_record(self.timestamp, Change::Admitted(admission));
        self.plan.records.push(record);
        self.insert_run(run);
        run_id
    }

    fn find_duplicate_keys(&self, tasks: &[&Task]) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            if let Some(key) = &task.task_key
                && let Some(run_number) = self.run_by_key.get(key)
            {
                let run_id = self.session_id.to_run_id(*run_number);
                let message = format!(
                    "The key {key:?} belongs to run {run_id}. Use another key, or retry that run \
                     by its id."
                );
                problems.push(
                    Error::new(Code::DuplicateTaskKey, message).into_problem(index, "task_key"),
                );
            }
        }
        problems
    }

    fn insert_run(&mut self, run: Run) {
        let run_number = run.id.number;
        let has_ended = run.has_ended();
        self.register_snapshot(run.outcome());

        let dependency_keys: HashSet<&String> = run.task().depends_on.iter().collect();
        let unfinished_dependency_count = dependency_keys
            .iter()
            .filter(|key| !self.has_task_ended(key))
            .count();
        for key in dependency_keys {
            self.dependents_by_key
                .entry(key.clone())
                .or_default()
                .push(run_number);
        }

        if let Some(key) = &run.task().task_key {
            self.run_by_key.insert(key.clone(), run_number);
        }
        if let Some(group_number) = run.group_number() {
            let group = self.get_node_mut(group_number);
            group.members.push(run_number);
            group.unfinished_member_count += 1;
        }
        self.nodes
            .insert(run_number, Node::new(run, unfinished_dependency_count));

        if has_ended {
            self.unblock_successors(run_number);
        } else {
            self.plan.activated_runs.push(run_number);
            self.evaluation_queue.push_back(run_number);
        }
    }
}
