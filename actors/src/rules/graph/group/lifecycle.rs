//! Makes a group obey the start conditions of a plain task.
//!
//! Each attempt of a group passes `join`, `when` and its gate, and then expands. Expanding is the
//! equivalent of a plain task's dispatch: it fixes the group's inputs. No member starts unless all
//! of its enclosing groups are expanded.

use super::for_each;
use crate::domain::{Cause, Outcome, Result, Run, RunKind, Status};
use crate::rules::graph::Graph;
use crate::rules::graph::node::Stage;
use crate::rules::graph::retry::RetryTarget;

/// What the enclosing groups of a run allow it to do.
pub(in crate::rules::graph) enum MemberDecision {
    Proceed,
    /// Wait until an enclosing group has passed its start conditions.
    Wait,
    /// Return the enclosing group with this run number to its start conditions.
    Reevaluate(u32),
    /// End with this outcome, without starting.
    Stop(Box<Outcome>),
}

impl Graph {
    /// Decides whether `run` may take its next step. A run outside a group always may.
    pub(in crate::rules::graph) fn check_enclosing_groups(&self, run: &Run) -> MemberDecision {
        let skip = || MemberDecision::Stop(Box::new(Outcome::from_status(Status::Skipped)));
        let member = &self.nodes[&run.id.number];
        let is_requeued = member.stage == Stage::Waiting && run.attempts.len() > 1;

        let mut node = member;
        while let Some(group_number) = node.run.group_number() {
            let group = &self.nodes[&group_number];
            match &group.stage {
                Stage::Waiting => return MemberDecision::Wait,
                Stage::Stopping(outcome) => {
                    return MemberDecision::Stop(Box::new(Outcome {
                        error: outcome.error.clone(),
                        ..Outcome::from_status(outcome.status)
                    }));
                }
                Stage::Expanded if node.is_obsolete => return skip(),
                Stage::Expanded => {}
                // These groups can proceed without a failed member, which remains retryable.
                Stage::Dispatched { .. } | Stage::Ended
                    if matches!(
                        group.run.get_run_kind(),
                        RunKind::Consensus(_) | RunKind::Tasks(_)
                    ) =>
                {
                    return MemberDecision::Proceed;
                }
                // A completed `for_each` or `best_of` has no use for another member's result.
                Stage::Dispatched { .. } | Stage::Ended => return skip(),
            }

            if is_requeued && group.inputs.as_ref().is_some_and(|inputs| inputs.is_stale) {
                return MemberDecision::Reevaluate(group_number);
            }
            node = group;
        }
        MemberDecision::Proceed
    }

    /// Returns an expanded group to `Waiting`. Its executing members continue.
    pub(in crate::rules::graph) fn reevaluate_group(&mut self, group_number: u32) {
        self.get_node_mut(group_number).reset_to_waiting();
        self.evaluation_queue.push_back(group_number);
    }

    /// Expands `group`, which has passed its start conditions. Returns its outcome if it ends.
    pub(in crate::rules::graph) fn expand_group(&mut self, group: &Run) -> Result<Option<Outcome>> {
        let group_number = group.id.number;
        if self.find_input_group(group).is_none() {
            let inputs = self.capture_group_inputs(group);
            self.get_node_mut(group_number).inputs = Some(Box::new(inputs));
        }
        self.get_node_mut(group_number).stage = Stage::Expanded;
        self.enqueue_unfinished_members(group_number);

        if let RunKind::ForEach(items) = group.get_run_kind() {
            let assignment = for_each::assign_items(self, group, items)?;
            if !assignment.new_members.members.is_empty() {
                self.add_members(group, assignment.new_members)?;
            }
            self.select_members(group_number, &assignment.member_indices);
        }
        if self.find_judge(group_number).is_none() {
            self.requeue_outdated_members(group_number)?;
        }

        if self.nodes[&group_number].unfinished_member_count > 0 {
            return Ok(None);
        }
        self.advance_group(group)
    }

    /// Queues the unfinished members of a group for evaluation, recursively.
    fn enqueue_unfinished_members(&mut self, group_number: u32) {
        for member in self.nodes[&group_number].members.clone() {
            if self.nodes[&member].stage != Stage::Ended {
                self.evaluation_queue.push_back(member);
                self.enqueue_unfinished_members(member);
            }
        }
    }

    /// Makes the members at `member_indices` those of the group's items, and the others obsolete.
    fn select_members(&mut self, group_number: u32, member_indices: &[usize]) {
        let members = self.nodes[&group_number].members.clone();
        let item_members: Vec<u32> = member_indices.iter().map(|index| members[*index]).collect();

        for member in members {
            self.get_node_mut(member).is_obsolete = true;
        }
        for member in &item_members {
            self.get_node_mut(*member).is_obsolete = false;
        }
        self.get_node_mut(group_number).item_members = item_members;
    }

    /// Requeues the skipped members that the group now requires. It also requeues the unsuccessful
    /// obsolete ones, which are then skipped and no longer determine the session's status.
    fn requeue_outdated_members(&mut self, group_number: u32) -> Result<()> {
        let is_outdated = |member: &&u32| {
            let node = &self.nodes[*member];
            if node.is_obsolete {
                node.stage == Stage::Ended && !node.run.status().is_success()
            } else {
                node.run.status() == Status::Skipped
            }
        };
        let targets = self.nodes[&group_number]
            .members
            .iter()
            .filter(is_outdated)
            .map(|member| RetryTarget {
                run_number: *member,
                route: None,
                prompt: None,
            })
            .collect();

        let first_index = self.plan.activated_runs.len();
        // A resume never repeats a side effect.
        self.retry_runs(targets, Cause::Resume)?;

        for member in &self.plan.activated_runs[first_index..] {
            self.plan.requeued_members.push((*member, group_number));
        }
        Ok(())
    }
}
