//! The state transitions of runs: ending, cancelling and requeueing.

use std::sync::Arc;

use super::Graph;
use super::errors::build_cancelled_error;
use super::node::Stage;
use super::retry::{RetryTarget, find_fallback_route, plan_requeues};
use crate::domain::{Cause, Change, Finding, Outcome, RESULT_CAME_LATE, Result, Route, Status};
use crate::rules::attempt::AttemptReport;
use crate::text::format_truncated_list;

impl Graph {
    /// Ends a dispatched run as `report` describes, and requeues it if a fallback applies.
    pub fn finish_attempt(&mut self, report: AttemptReport) {
        let run_number = report.run_number;
        let Some(node) = self.nodes.get_mut(&run_number) else {
            return;
        };
        let Stage::Dispatched { is_cancelled } = node.stage else {
            return;
        };

        if let Some(start_record) = report.start_record {
            Arc::make_mut(&mut node.run).apply_record(start_record);
        }
        self.plan.records.extend(report.records);

        // A member of a consensus may have been retried during the comparison.
        if is_cancelled && node.unfinished_member_count > 0 {
            node.stage = Stage::Stopping(Box::new(report.outcome));
            return;
        }

        let is_provider_error = report
            .outcome
            .error
            .as_ref()
            .is_some_and(|error| error.from_provider);
        self.end_run(run_number, report.outcome);

        // The successors are queued but not yet evaluated, so they never observe the failure.
        let can_fall_back =
            is_provider_error && !report.had_side_effect && !is_cancelled && !self.is_frozen;
        if can_fall_back && let Some(route) = find_fallback_route(self.get_run(run_number)) {
            self.requeue_run(run_number, route, Cause::Fallback, None);
        }
    }

    /// Cancels an unfinished run and, recursively, its members. A group ends after its members.
    pub fn cancel_run(&mut self, run_number: u32) {
        let Some(node) = self.nodes.get(&run_number) else {
            return;
        };
        if node.stage == Stage::Ended {
            return;
        }
        for member in node.members.clone() {
            self.cancel_run(member);
        }

        let has_started = self
            .get_run(run_number)
            .latest_attempt()
            .started_at
            .is_some();
        match &mut self.get_node_mut(run_number).stage {
            Stage::Stopping(_) if has_started => {}
            Stage::Dispatched { is_cancelled: true } => {}
            Stage::Dispatched { is_cancelled } => {
                *is_cancelled = true;
                self.plan.aborted_runs.push(run_number);
            }
            _ => self.stop_run(run_number, build_cancelled_error().into()),
        }
    }

    /// Cancels every unfinished run, in admission order.
    pub fn cancel_all_runs(&mut self) {
        let mut run_numbers: Vec<u32> = self.nodes.keys().copied().collect();
        run_numbers.sort_unstable();
        for run_number in run_numbers {
            self.cancel_run(run_number);
        }
    }

    /// Disables the evaluation of waiting runs, and fallbacks, for shutdown.
    pub fn freeze_evaluation(&mut self) {
        self.is_frozen = true;
    }

    /// Requeues `targets` and the runs that ended because of them. Fails if no target is retryable.
    pub fn retry_runs(&mut self, targets: Vec<RetryTarget>, cause: Cause) -> Result<()> {
        for target in plan_requeues(self, targets)? {
            let run_number = target.run_number;
            let route = target
                .resolve_route(self.get_run(run_number), cause)
                .clone();

            self.requeue_run(run_number, route, cause, target.prompt);
            self.plan.activated_runs.push(run_number);
            self.schedule_deadlines(run_number, 0);
        }
        Ok(())
    }

    /// Applies `change` to the run, and adds its record to the plan.
    pub(super) fn record_change(&mut self, run_number: u32, change: Change) {
        let timestamp = self.timestamp;
        let run = Arc::make_mut(&mut self.get_node_mut(run_number).run);

        let mut record = run.build_record(timestamp, change);
        // This record belongs to the attempt that it creates.
        if matches!(record.change, Change::Requeued { .. }) {
            record.attempt.number += 1;
        }
        run.apply_record(record.clone());
        self.plan.records.push(record);
    }

    /// Ends a run that is not dispatched with `outcome`. The members that have not started end with
    /// the same outcome, and a group with executing members ends after them.
    pub(super) fn stop_run(&mut self, run_number: u32, outcome: Outcome) {
        let node = &self.nodes[&run_number];
        if node.unfinished_member_count > 0 {
            for member in node.members.clone() {
                if matches!(self.nodes[&member].stage, Stage::Waiting | Stage::Expanded) {
                    self.stop_run(member, outcome.clone());
                }
            }
        }

        let node = self.get_node_mut(run_number);
        if node.unfinished_member_count > 0 {
            node.stage = Stage::Stopping(Box::new(outcome));
            self.withdraw_gate(run_number);
        } else {
            self.end_run(run_number, outcome);
        }
    }

    pub(super) fn end_run(&mut self, run_number: u32, mut outcome: Outcome) {
        if outcome.status == Status::Completed
            && let Some(warning) = self.build_late_result_warning(run_number)
        {
            outcome.findings.add(warning);
        }

        // A run that never executed keeps the warnings of its snapshot.
        let attempt = self.get_run(run_number).latest_attempt();
        if attempt.started_at.is_none() {
            outcome
                .findings
                .extend(attempt.outcome.findings.iter().cloned());
        }
        self.pass_work_on(run_number, &mut outcome);

        self.record_change(run_number, Change::Ended(Arc::new(outcome)));
        self.get_node_mut(run_number).stage = Stage::Ended;
        self.ended_runs.push(run_number);
        self.unblock_successors(run_number);
    }

    /// Notifies the dependents and the group of `run_number` that it has ended.
    pub(super) fn unblock_successors(&mut self, run_number: u32) {
        for dependent in self.get_dependents(run_number).to_vec() {
            self.get_node_mut(dependent).unfinished_dependency_count -= 1;
            self.evaluation_queue.push_back(dependent);
        }
        if let Some(group_number) = self.get_run(run_number).group_number() {
            self.get_node_mut(group_number).unfinished_member_count -= 1;
            self.evaluation_queue.push_back(group_number);
        }
    }

    /// Notifies the dependents and the group of `run_number` that it is unfinished again.
    fn block_successors(&mut self, run_number: u32) {
        for dependent in self.get_dependents(run_number).to_vec() {
            let node = self.get_node_mut(dependent);
            node.unfinished_dependency_count += 1;
            if let Some(inputs) = &mut node.inputs {
                inputs.is_stale = true;
            }

            // A retry requeues skipped dependents, and this one has only not ended yet.
            if matches!(&node.stage, Stage::Stopping(outcome) if outcome.status == Status::Skipped)
            {
                node.reset_to_waiting();
            }
        }
        if let Some(group_number) = self.get_run(run_number).group_number() {
            self.get_node_mut(group_number).unfinished_member_count += 1;
        }
    }

    pub(super) fn requeue_run(
        &mut self,
        run_number: u32,
        route: Route,
        cause: Cause,
        prompt: Option<Arc<str>>,
    ) {
        let change = Change::Requeued {
            route,
            cause,
            after: self.get_run(run_number).status(),
            prompt,
        };
        self.record_change(run_number, change);
        self.get_node_mut(run_number).reset_to_waiting();
        self.ended_runs.retain(|ended_run| *ended_run != run_number);

        self.block_successors(run_number);
        self.evaluation_queue.push_back(run_number);
    }

    /// Builds a warning if dependents, or the comparison of a consensus, have used an earlier
    /// result of `run_number`.
    fn build_late_result_warning(&self, run_number: u32) -> Option<Finding> {
        let dependents = self
            .get_dependents(run_number)
            .iter()
            .copied()
            .filter(|dependent| self.has_consumed_inputs(*dependent));
        let group = self
            .get_run(run_number)
            .group_number()
            .filter(|group| self.is_dispatched_or_completed(*group));
        let keys = dependents.chain(group).map(|consumer| {
            let task = self.get_run(consumer).task();
            task.task_key.as_deref().unwrap_or_default()
        });
        let key_list = format_truncated_list(keys);
        if key_list.is_empty() {
            return None;
        }

        let message = format!(
            "{key_list} had already started without this result. To include it, start a new run."
        );
        Some(Finding::new_warning(RESULT_CAME_LATE, message))
    }

    /// True if the run or one of its members has inputs that can no longer change.
    fn has_consumed_inputs(&self, run_number: u32) -> bool {
        let node = &self.nodes[&run_number];
        node.stage == Stage::Expanded
            || self.is_dispatched_or_completed(run_number)
            || node
                .members
                .iter()
                .any(|member| self.has_consumed_inputs(*member))
    }

    fn is_dispatched_or_completed(&self, run_number: u32) -> bool {
        let node = &self.nodes[&run_number];
        matches!(node.stage, Stage::Dispatched { .. }) || node.run.status() == Status::Completed
    }
}
