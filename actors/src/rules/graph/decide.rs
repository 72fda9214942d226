//! Evaluates a run that is not executing, after a change to its dependencies, group or members.

use std::sync::Arc;

use super::Graph;
use super::errors::build_template_error;
use super::group::MemberDecision;
use super::join::evaluate_join;
use super::node::Stage;
use super::plan::ReadyRun;
use crate::domain::{Outcome, Result, Run, Start, Status, TaskKind};
use crate::rules::prompt::handoff::Handoff;
use crate::rules::{outcome, template};

impl Graph {
    /// Takes the run's next step, unless it is still waiting for other runs.
    pub(super) fn evaluate_run(&mut self, run_number: u32) {
        let node = &self.nodes[&run_number];
        let is_expanded = match &node.stage {
            Stage::Waiting if node.unfinished_dependency_count == 0 => false,
            Stage::Expanded if node.unfinished_member_count == 0 => true,
            Stage::Stopping(outcome) if node.unfinished_member_count == 0 => {
                return self.end_run(run_number, Outcome::clone(outcome));
            }
            _ => return,
        };

        let run = node.run.clone();
        let result = match self.check_enclosing_groups(&run) {
            MemberDecision::Proceed if is_expanded => self.advance_group(&run),
            MemberDecision::Proceed => self.activate_run(&run),
            MemberDecision::Wait => return,
            MemberDecision::Reevaluate(group_number) => return self.reevaluate_group(group_number),
            MemberDecision::Stop(outcome) => Ok(Some(*outcome)),
        };
        // `stop_run` would otherwise copy the run in `Arc::make_mut`.
        drop(run);

        match result {
            Ok(None) => {}
            Ok(Some(outcome)) => self.stop_run(run_number, outcome),
            Err(error) => self.stop_run(run_number, error.into()),
        }
    }

    /// Checks `join`, `when` and the gate, then expands or dispatches `run`. Returns the outcome if
    /// `run` ends immediately.
    fn activate_run(&mut self, run: &Run) -> Result<Option<Outcome>> {
        let task = run.task();
        self.check_command_gate(run)?;

        let dependencies: Vec<&Run> = self.iter_dependencies(run).map(|node| &*node.run).collect();
        if !evaluate_join(task.join, &dependencies)? || !self.evaluate_condition(run)? {
            return Ok(Some(Outcome::from_status(Status::Skipped)));
        }

        if !self.evaluate_gate(run)? {
            return Ok(None);
        }

        if run.get_run_kind().is_group() {
            return self.expand_group(run);
        }

        if let Some(source) = &task.result_template {
            return self.render_result(run, source).map(Some);
        }

        let prompt = self.render_prompt(run)?;
        let handoff = match task.get_kind() {
            TaskKind::Run => Handoff::default(),
            _ => self.build_handoff(run),
        };
        self.dispatch_run(run, prompt, handoff)?;
        Ok(None)
    }

    /// Returns the outcome of a `template` task, which needs no slot.
    fn render_result(&self, run: &Run, source: &str) -> Result<Outcome> {
        let rendered_text = self.render_field(run, "template", source)?;
        let text = rendered_text.as_deref().unwrap_or(source);

        let outcome = outcome::evaluate_template(text, run.task());
        let variables = self.build_context(run).into();
        Ok(outcome::apply_assertion(outcome, run.task(), &variables))
    }

    /// Evaluates `when`, which defaults to true.
    fn evaluate_condition(&self, run: &Run) -> Result<bool> {
        let Some(condition) = &run.task().when else {
            return Ok(true);
        };
        let context = self.build_context(run).into();
        template::evaluate_condition(condition, &context)
            .map_err(|reason| build_template_error("when", reason))
    }

    /// Returns the retry's prompt override or the rendered prompt. `None` means that the task's
    /// literal `prompt` applies.
    pub(super) fn render_prompt(&self, run: &Run) -> Result<Option<Arc<str>>> {
        match &run.latest_attempt().prompt_override {
            Some(prompt) => Ok(Some(prompt.clone())),
            None => self.render_field(run, "prompt", &run.task().prompt),
        }
    }

    /// Passes `run` to the scheduler. `prompt` overrides the task's literal `prompt`.
    pub(super) fn dispatch_run(
        &mut self,
        run: &Run,
        prompt: Option<Arc<str>>,
        handoff: Handoff,
    ) -> Result<()> {
        let system = match &run.task().system {
            Some(system) => self.render_field(run, "system", system)?,
            None => None,
        };

        let inputs = self.build_run_inputs(run)?;

        let node = self.get_node_mut(run.id.number);
        node.stage = Stage::Dispatched {
            is_cancelled: false,
        };
        let ready_run = ReadyRun {
            run: node.run.clone(),
            start: Start {
                prompt,
                system,
                upstream: handoff.attempts.clone(),
            },
            handoff,
            inputs,
        };
        self.plan.ready_runs.push(ready_run);
        Ok(())
    }
}
