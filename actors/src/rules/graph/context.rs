//! Builds a run's inputs from the graph: its template context, its handoff and the values for its
//! commands.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::iter;
use std::sync::Arc;

use minijinja::Value;

use super::Graph;
use super::errors::build_template_error;
use super::node::{GroupInputs, Node, collect_handoff};
use super::plan::RunInputs;
use crate::domain::{CommandApproval, Result, Role, Run, Status};
use crate::rules::admission::MAX_ARGUMENT_BYTES;
use crate::rules::prompt::handoff::Handoff;
use crate::rules::template;

/// The variables of a run's templates and expressions.
pub(super) struct TemplateContext {
    /// The value of `tasks`: results by task key.
    tasks: BTreeMap<String, Value>,
    /// All other top-level variables.
    variables: BTreeMap<&'static str, Value>,
}

impl From<TemplateContext> for Value {
    fn from(mut context: TemplateContext) -> Self {
        context.variables.insert("tasks", Self::from(context.tasks));
        Self::from(context.variables)
    }
}

impl Graph {
    /// Renders `source`, the text of `field`. Returns `None` if the task is not a template or
    /// `source` has no tags.
    pub(super) fn render_field(
        &self,
        run: &Run,
        field: &str,
        source: &str,
    ) -> Result<Option<Arc<str>>> {
        if !run.task().template || !template::has_tags(source) {
            return Ok(None);
        }

        // The members of a `for_each` share one fuel counter.
        let for_each_group = self
            .iter_ancestors(run)
            .skip(1)
            .find(|group| group.get_run_kind().is_for_each());
        let consumed_fuel = match for_each_group {
            Some(group) => &self.nodes[&group.id.number].consumed_fuel,
            None => &Cell::new(0),
        };

        let context = self.build_context(run).into();
        let text = template::render_template(source, &context, consumed_fuel)
            .map_err(|reason| build_template_error(field, reason))?;
        Ok(Some(text.into()))
    }

    pub(super) fn build_context(&self, run: &Run) -> TemplateContext {
        let mut variables = BTreeMap::from([("inputs", self.inputs.clone())]);

        // The innermost group that defines a variable takes precedence.
        for ancestor in self.iter_ancestors(run) {
            let Role::Member {
                group,
                position,
                item,
            } = &ancestor.admission.role
            else {
                continue;
            };
            if let Some(item) = item {
                if !variables.contains_key("item") {
                    variables.insert("item", template::convert_to_jinja(item));
                    variables.insert("index", Value::from(*position));
                }
            } else if self.get_run(*group).get_run_kind().is_repeat()
                && !variables.contains_key("round")
            {
                let previous = self.find_preceding_round(ancestor);
                variables.insert(
                    "previous",
                    previous.map_or(Value::from(()), Node::get_result),
                );
                variables.insert("round", Value::from(position + 1));
            }
        }

        TemplateContext {
            tasks: self.collect_task_values(run),
            variables,
        }
    }

    /// Builds the context of `repeat.until`. It adds the result of `round` as `status`, `summary`,
    /// `output` and `tasks.OWN_KEY`, and the results of the round's tasks.
    pub(super) fn build_round_context(&self, round: &Node) -> TemplateContext {
        let mut context = self.build_context(&round.run);
        let result = round.get_result();
        for name in ["status", "summary", "output"] {
            context
                .variables
                .insert(name, result.get_attr(name).unwrap_or_default());
        }

        let is_declared = |run: &&Run| {
            run.group_number()
                .is_none_or(|group| self.get_run(group).get_run_kind().is_tasks())
        };
        if let Some(declared_run) = self.iter_ancestors(&round.run).find(is_declared) {
            let own_key = get_key_in_scope(declared_run, declared_run);
            context.tasks.insert(own_key, result);
        }
        if round.run.get_run_kind().is_tasks() {
            for member in round.members.iter().map(|member| &self.nodes[member]) {
                let key = get_key_in_scope(&member.run, &member.run);
                context.tasks.insert(key, member.get_result());
            }
        }
        context
    }

    /// Builds the handoff of `run` from the results of its dependencies. A member that has none
    /// receives its group's handoff, and in a `repeat` also the previous round.
    pub(super) fn build_handoff(&self, run: &Run) -> Handoff {
        if let Some(inputs) = &self.nodes[&run.id.number].inputs {
            return inputs.handoff.clone();
        }
        let Some(group) = self.find_input_group(run) else {
            return self.collect_dependency_results(run);
        };

        let handoff = self.build_handoff(group);
        match self.find_preceding_round(run).and_then(Node::to_upstream) {
            Some(previous_round) => handoff.with_previous_round(previous_round),
            None => handoff,
        }
    }

    /// Renders `env` and `stdin`, and collects the other inputs that a plain task does not have.
    pub(super) fn build_run_inputs(&self, run: &Run) -> Result<Option<Box<RunInputs>>> {
        let task = run.task();
        let work = self.collect_input_work(run);
        let has_commands = task.iter_commands().next().is_some();
        if work.is_empty() && !has_commands && task.fail_if.is_none() {
            return Ok(None);
        }

        let mut inputs = RunInputs {
            work,
            ..RunInputs::default()
        };
        if task.fail_if.is_some() {
            inputs.template_variables = self.build_context(run).into();
        }
        if has_commands {
            for (name, source) in &task.env {
                let rendered_value = self.render_field(run, "env", source)?;
                let value = rendered_value.as_deref().unwrap_or(source);
                check_variable(name, value)
                    .map_err(|reason| build_template_error("env", reason))?;
                inputs.variables.push((name.clone(), value.to_owned()));
            }
            if let Some(source) = &task.stdin {
                let rendered_text = self.render_field(run, "stdin", source)?;
                inputs.stdin = Some(rendered_text.unwrap_or_else(|| source.as_str().into()));
            }
        }
        Ok(Some(Box::new(inputs)))
    }

    /// Copies the current results of the dependencies of `group`.
    pub(super) fn capture_group_inputs(&self, group: &Run) -> GroupInputs {
        GroupInputs {
            tasks: self.collect_task_values(group),
            handoff: self.collect_dependency_results(group),
            work: self.collect_input_work(group),
            is_stale: false,
        }
    }

    /// Returns the group whose inputs `run` receives, if it is a member with no dependency.
    pub(super) fn find_input_group(&self, run: &Run) -> Option<&Run> {
        let group = self.get_run(run.group_number()?);
        run.task().depends_on.is_empty().then_some(group)
    }

    /// Iterates over the existing dependencies of `run` in declaration order, without duplicates
    /// and without the gate of its commands.
    pub(super) fn iter_dependencies<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Node> {
        let mut visited = HashSet::new();
        run.task()
            .depends_on
            .iter()
            .filter_map(|key| self.run_by_key.get(key))
            .filter(move |run_number| visited.insert(**run_number))
            .map(|run_number| &self.nodes[run_number])
            .filter(|node| node.run.task().command_approval != CommandApproval::Gate)
    }

    /// Collects the value of `tasks`: the results of the dependencies of `run` and of its groups.
    fn collect_task_values(&self, run: &Run) -> BTreeMap<String, Value> {
        if let Some(inputs) = &self.nodes[&run.id.number].inputs {
            return inputs.tasks.clone();
        }

        let mut values = run
            .group_number()
            .map_or_default(|group| self.collect_task_values(self.get_run(group)));
        for node in self.iter_dependencies(run) {
            values.insert(get_key_in_scope(&node.run, run), node.get_result());
        }
        values
    }

    /// Collects the results of the dependencies of `run`, replacing a `for_each` with the members
    /// of its items, or with all its members if it ended without a result.
    fn collect_dependency_results(&self, run: &Run) -> Handoff {
        let mut nodes = Vec::new();
        for node in self.iter_dependencies(run) {
            let has_member_results =
                !node.members.is_empty() && node.run.status() != Status::Skipped;
            if let Some(items) = &node.run.outcome().members
                && !items.is_empty()
            {
                nodes.extend(
                    items
                        .iter()
                        .map(|item| &self.nodes[&item.attempt.run.number]),
                );
            } else if node.run.get_run_kind().is_for_each() && has_member_results {
                nodes.extend(node.members.iter().map(|member| &self.nodes[member]));
            } else {
                nodes.push(node);
            }
        }
        collect_handoff(nodes)
    }

    /// Iterates over `run` and then its enclosing groups, innermost first.
    fn iter_ancestors<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Run> {
        iter::successors(Some(run), |run| {
            run.group_number().map(|group| self.get_run(group))
        })
    }

    /// Returns the round before `run`, if `run` is a round of a `repeat`.
    pub(super) fn find_preceding_round(&self, run: &Run) -> Option<&Node> {
        let Role::Member {
            group,
            position: position @ 1..,
            ..
        } = run.admission.role
        else {
            return None;
        };

        let group = &self.nodes[&group];
        let is_round = group.run.get_run_kind().is_repeat();
        is_round.then(|| &self.nodes[&group.members[position as usize - 1]])
    }
}

/// Returns the name by which the templates of `reader` refer to `run`. The members of a group refer
/// to each other without the group's key.
fn get_key_in_scope(run: &Run, reader: &Run) -> String {
    let key = run.task().task_key.as_deref().unwrap_or_default();
    match key.rsplit_once(':') {
        Some((_, member_key)) if reader.group_number().is_some() => member_key.to_owned(),
        _ => key.to_owned(),
    }
}

/// Fails if the operating system cannot pass `value` as the environment variable `name`.
fn check_variable(name: &str, value: &str) -> Result<(), String> {
    let max_bytes = MAX_ARGUMENT_BYTES.saturating_sub(name.len() + 1);
    if value.len() > max_bytes {
        return Err(format!(
            "{name} has {} bytes, over the limit of {max_bytes}; pass the value in `stdin`",
            value.len()
        ));
    }
    if value.contains('\0') {
        return Err(format!(
            "{name} contains a NUL character; pass the value in `stdin`"
        ));
    }
    Ok(())
}
