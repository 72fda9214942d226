//! Gates. An approval applies only to the text that its request showed.

use std::collections::HashSet;

use super::Graph;
use super::join::build_dependency_error;
use super::node::Stage;
use crate::domain::{
    AttemptId, Cause, Change, Code, CommandApproval, Error, GATE_REQUEST_NUMBER, Request,
    RequestId, Result, Run, Status,
};
use crate::text::truncate_to_line;

impl Graph {
    /// Approves or denies the gate of `attempt_id`. Returns false if no such gate is pending.
    pub fn resolve_gate(&mut self, attempt_id: AttemptId, approved: bool) -> bool {
        if !self.is_gate_pending(attempt_id) {
            return false;
        }

        let run_number = attempt_id.run.number;
        self.record_change(
            run_number,
            Change::Answered {
                request: GATE_REQUEST_NUMBER,
                approved,
            },
        );
        if approved {
            self.evaluation_queue.push_back(run_number);
        } else {
            let message = "The run's approval was denied. Retry the run to request approval again.";
            self.stop_run(run_number, Error::new(Code::ApprovalDenied, message).into());
        }
        true
    }

    /// Returns the run of `attempt_id` and, transitively, its waiting members, groups and
    /// dependents, or nothing if its gate is not pending. It omits a run that requires its own
    /// approval, and that run's members.
    pub fn list_gated_runs(&self, attempt_id: AttemptId) -> Vec<u32> {
        let mut gated_runs = Vec::new();
        if !self.is_gate_pending(attempt_id) {
            return gated_runs;
        }

        let mut visited = HashSet::new();
        let mut stack = vec![attempt_id.run.number];
        while let Some(run_number) = stack.pop() {
            let node = &self.nodes[&run_number];
            if node.stage != Stage::Waiting || !visited.insert(run_number) {
                continue;
            }
            stack.extend(self.get_dependents(run_number));

            let needs_approval =
                node.run.task().approval.is_some() && !node.run.latest_attempt().is_gate_approved;
            if run_number == attempt_id.run.number || !needs_approval {
                gated_runs.push(run_number);
                stack.extend(node.run.group_number());
                stack.extend(&node.members);
            }
        }
        gated_runs
    }

    fn is_gate_pending(&self, attempt_id: AttemptId) -> bool {
        self.find_waiting_node(attempt_id)
            .is_some_and(|node| !node.run.latest_attempt().requests.is_empty())
    }

    /// Returns true if `run` has no gate, or the gate's current text is approved. Otherwise it
    /// requests approval of that text, unless the request is already pending.
    pub(super) fn evaluate_gate(&mut self, run: &Run) -> Result<bool> {
        let Some(source) = &run.task().approval else {
            return Ok(true);
        };
        let rendered_text = self.render_field(run, "approval", source)?;
        let text = rendered_text.as_deref().unwrap_or(source);

        let attempt = run.latest_attempt();
        let is_unchanged = run.find_gate_text() == Some(text);
        if is_unchanged && attempt.is_gate_approved {
            return Ok(true);
        }

        if attempt.gate_text.is_none() {
            self.request_gate_approval(run, text);
        } else if !is_unchanged || attempt.requests.is_empty() {
            self.replace_attempt(run);
        }
        Ok(false)
    }

    /// Fails if `run` depends on the gate of its workflow's commands, and that was not approved.
    /// No `join` overrides this.
    pub(super) fn check_command_gate(&self, run: &Run) -> Result<()> {
        let last_key = run.task().depends_on.last();
        let Some(gate_number) = last_key.and_then(|key| self.run_by_key.get(key)) else {
            return Ok(());
        };

        let gate = self.get_run(*gate_number);
        if gate.task().command_approval == CommandApproval::Gate
            && gate.status() != Status::Completed
        {
            return Err(build_dependency_error(&[gate]));
        }
        Ok(())
    }

    /// Withdraws the pending gate request of a group that is stopping, if it has one.
    pub(super) fn withdraw_gate(&mut self, run_number: u32) {
        if !self
            .get_run(run_number)
            .latest_attempt()
            .requests
            .is_empty()
        {
            let change = Change::Answered {
                request: GATE_REQUEST_NUMBER,
                approved: false,
            };
            self.record_change(run_number, change);
        }
    }

    fn request_gate_approval(&mut self, run: &Run, text: &str) {
        let request = Request {
            id: RequestId {
                attempt: run.attempt_id(),
                number: GATE_REQUEST_NUMBER,
            },
            agent_name: run.task().display_name().to_owned(),
            tool: None,
            summary: truncate_to_line(text, 200),
            detail: text.to_owned(),
        };
        self.record_change(run.id.number, Change::Asked(request));
    }

    /// Cancels the unstarted attempt of `run` and queues an equivalent one. The next request then
    /// has a new id, so that a decision on the outdated text cannot apply to it.
    fn replace_attempt(&mut self, run: &Run) {
        let attempt = run.latest_attempt();
        let cause = match attempt.cause {
            Cause::First => Cause::Retry,
            cause => cause,
        };

        let message = "A dependency's new result changed the text of `approval`. The next attempt \
                       requests approval again.";
        self.end_run(run.id.number, Error::new(Code::Cancelled, message).into());
        self.requeue_run(run.id.number, attempt.route.clone(), cause, None);
    }
}
