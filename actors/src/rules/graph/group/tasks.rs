//! `tasks`: one member per task, all created at once and ordered by their own dependencies.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{
    GroupStep, MemberBatch, MemberSpec, find_group_evidence, format_member_key, inherit_outcome,
};
use crate::domain::{Finding, Outcome, Result, Run, Status, Task, TaskKind};
use crate::rules::graph::Graph;
use crate::rules::graph::join::build_dependency_error;
use crate::rules::graph::work::build_group_work;

/// Expands `tasks` into members, or ends the group with the result of its final tasks, which are
/// those that no sibling depends on.
pub(super) fn decide_step(graph: &Graph, group: &Run, tasks: &[Task]) -> Result<GroupStep> {
    let members = graph.list_members(group);
    if members.is_empty() {
        let members = tasks.iter().map(|task| build_member(group, task));
        let batch = MemberBatch::new(Task::default(), members.collect::<Result<_>>()?);
        return Ok(GroupStep::AddMembers(batch));
    }

    let dependency_keys: HashSet<&String> =
        tasks.iter().flat_map(|task| &task.depends_on).collect();
    let (final_keys, final_members): (Vec<&String>, Vec<&Run>) = tasks
        .iter()
        .zip(&members)
        .filter_map(|(task, member)| Some((task.task_key.as_ref()?, *member)))
        .filter(|(key, _)| !dependency_keys.contains(key))
        .unzip();

    let mut outcome = match final_members[..] {
        [member] => inherit_outcome(group, member),
        _ => merge_results(&final_keys, &final_members),
    };
    outcome.work = build_group_work(&final_members, &members);

    let decisive_members = list_decisive_members(tasks, &members);
    if decisive_members
        .iter()
        .all(|member| member.status().is_success())
    {
        outcome.status = Status::Completed;
        outcome.evidence = Some(find_group_evidence(
            &decisive_members,
            outcome.work.as_deref(),
        ));
    } else {
        let has_result = final_members
            .iter()
            .any(|member| matches!(member.status(), Status::Completed | Status::Partial));
        outcome.status = if has_result {
            Status::Partial
        } else {
            Status::Failed
        };
        outcome.error = Some(build_dependency_error(&members));
    }
    Ok(GroupStep::End(outcome))
}

/// Lists the `members` that determine the group's status and evidence: those that no completed
/// sibling depends on, directly or transitively. A skipped final task passes its input work on, so
/// it must not hide that this work failed or is unverified.
fn list_decisive_members<'a>(tasks: &[Task], members: &[&'a Run]) -> Vec<&'a Run> {
    let mut uncovered_tasks: HashMap<Option<&String>, &Task> = tasks
        .iter()
        .map(|task| (task.task_key.as_ref(), task))
        .collect();
    let mut pending_keys: Vec<&String> = tasks
        .iter()
        .zip(members)
        .filter(|(_, member)| member.status() == Status::Completed)
        .flat_map(|(task, _)| &task.depends_on)
        .collect();

    while let Some(key) = pending_keys.pop() {
        if let Some(task) = uncovered_tasks.remove(&Some(key)) {
            pending_keys.extend(&task.depends_on);
        }
    }

    tasks
        .iter()
        .zip(members)
        .filter(|(task, _)| uncovered_tasks.contains_key(&task.task_key.as_ref()))
        .map(|(_, member)| *member)
        .collect()
}

fn build_member(group: &Run, task: &Task) -> Result<MemberSpec> {
    let route = match task.get_kind() {
        // Admission has set the `model` of each member.
        TaskKind::Prompt => task.model.as_deref().unwrap_or_default().parse()?,
        kind => kind.build_placeholder_route(),
    };
    let depends_on = task
        .depends_on
        .iter()
        .map(|key| format_member_key(group, key))
        .collect();

    let task = Task {
        depends_on,
        ..task.clone()
    };
    Ok(MemberSpec::from_task(route, task))
}

/// Joins the texts of several final `members`. `output` maps each of `keys` to the member's output,
/// else its text, or to null if it did not complete.
fn merge_results(keys: &[&String], members: &[&Run]) -> Outcome {
    let mut merged_outcome = Outcome::from_status(Status::Completed);
    let mut summaries = Vec::new();
    let mut outputs = Map::new();

    for (key, member) in keys.iter().zip(members) {
        let outcome = member.outcome();
        let mut output = Value::Null;
        if outcome.status == Status::Completed {
            let summary = outcome.get_summary();
            output = outcome
                .get_output()
                .map_or_else(|| (*summary).into(), |output| output.into_owned());
            summaries.push(summary);

            let findings = outcome.findings.iter();
            let findings = findings.filter(|finding| !matches!(finding, Finding::Warning(_)));
            merged_outcome.findings.extend(findings.cloned());
        }
        outputs.insert((*key).clone(), output);
    }

    Outcome {
        summary: summaries.join("\n\n"),
        output: Some(outputs.into()),
        ..merged_outcome
    }
}
