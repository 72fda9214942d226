//! `for_each`: one member per item, all created at once.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use super::{GroupStep, MemberBatch, MemberSpec, find_group_evidence, inherit_task};
use crate::domain::{Finding, Items, MemberResult, Outcome, Result, Role, Run, Status, Task};
use crate::rules::graph::Graph;
use crate::rules::graph::errors::build_template_error;
use crate::rules::graph::join::build_dependency_error;
use crate::rules::graph::work::build_group_work;
use crate::rules::template;

/// The members that a list of items requires.
pub(super) struct ItemAssignment {
    /// For each item, the index of its member among the existing members followed by the new ones.
    pub member_indices: Vec<usize>,
    pub new_members: MemberBatch,
}

/// Evaluates `items`, and assigns each to an existing member with an equal item, or to a new one.
/// The list differs from the previous attempt's if a dependency's result has changed.
pub(super) fn assign_items(graph: &Graph, group: &Run, items: &Items) -> Result<ItemAssignment> {
    let context = graph.build_context(group).into();
    let items = template::evaluate_items(items, &context)
        .map_err(|reason| build_template_error("for_each", reason))?;

    let existing_members = graph.list_members(group);
    let mut unassigned_indices = HashMap::<Value, VecDeque<usize>>::new();
    for (index, member) in existing_members.iter().enumerate() {
        if let Role::Member {
            item: Some(item), ..
        } = &member.admission.role
        {
            unassigned_indices
                .entry(item.clone())
                .or_default()
                .push_back(index);
        }
    }

    let mut member_indices = Vec::with_capacity(items.len());
    let mut new_members = Vec::new();
    for item in items {
        let index = take_member_index(&mut unassigned_indices, &item).unwrap_or_else(|| {
            new_members.push(MemberSpec::new(
                group.latest_attempt().route.clone(),
                Some(item),
            ));
            existing_members.len() + new_members.len() - 1
        });
        member_indices.push(index);
    }

    Ok(ItemAssignment {
        member_indices,
        new_members: MemberBatch::new(build_member_task(group.task()), new_members),
    })
}

/// Merges the outcomes of the items' members, which have ended.
pub(super) fn decide_step(graph: &Graph, group: &Run) -> GroupStep {
    let members: Vec<&Run> = graph.nodes[&group.id.number]
        .item_members
        .iter()
        .map(|member| graph.get_run(*member))
        .collect();
    GroupStep::End(merge_outcomes(&members))
}

/// Removes and returns the first of `unassigned_indices` whose member has `item`.
fn take_member_index(
    unassigned_indices: &mut HashMap<Value, VecDeque<usize>>,
    item: &Value,
) -> Option<usize> {
    if unassigned_indices.is_empty() {
        return None;
    }
    if let Some(index) = unassigned_indices
        .get_mut(item)
        .and_then(VecDeque::pop_front)
    {
        return Some(index);
    }

    // An item is stored as JSON text, and parsing that can change the last digit of a float.
    let stored_item: Value = serde_json::from_str(&item.to_string()).ok()?;
    unassigned_indices.get_mut(&stored_item)?.pop_front()
}

fn build_member_task(group_task: &Task) -> Task {
    Task {
        for_each: None,
        ..inherit_task(group_task)
    }
}

/// Builds the group's outcome, which refers to the result of each member.
fn merge_outcomes(members: &[&Run]) -> Outcome {
    let completed_outcomes: Vec<&Outcome> = members
        .iter()
        .map(|member| member.outcome())
        .filter(|outcome| outcome.status == Status::Completed)
        .collect();

    let status = if completed_outcomes.len() == members.len() {
        Status::Completed
    } else if completed_outcomes.is_empty() {
        Status::Failed
    } else {
        Status::Partial
    };
    let error = match status {
        Status::Completed => None,
        _ => Some(build_dependency_error(members)),
    };

    let findings = completed_outcomes
        .iter()
        .flat_map(|outcome| outcome.findings.iter())
        .filter(|finding| !matches!(finding, Finding::Warning(_)))
        .cloned()
        .collect();

    let member_results = members.iter().map(|member| MemberResult {
        attempt: member.attempt_id(),
        outcome: Some(member.latest_attempt().outcome.clone()),
    });

    let work = build_group_work(members, members);

    Outcome {
        members: Some(member_results.collect()),
        evidence: error
            .is_none()
            .then(|| find_group_evidence(members, work.as_deref())),
        work,
        error,
        findings,
        ..Outcome::from_status(status)
    }
}
