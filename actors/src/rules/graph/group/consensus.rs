//! `consensus`: one member per route, after which the group's own run compares their results.

use super::{GroupStep, MemberBatch, MemberSpec, inherit_task};
use crate::domain::{Result, Run, Status, Task};
use crate::rules::graph::Graph;
use crate::rules::graph::join::{build_dependency_error, is_interrupted};
use crate::rules::graph::node::collect_handoff;
use crate::rules::prompt::consensus;

/// Expands `routes` into members, and executes the comparison after they have ended. Fails if no
/// member completed or any was interrupted.
pub(super) fn decide_step(graph: &Graph, group: &Run, routes: &[String]) -> Result<GroupStep> {
    let members = graph.list_members(group);
    if members.is_empty() {
        return build_expansion_step(group, routes);
    }

    let has_result = members
        .iter()
        .any(|member| member.status() == Status::Completed);
    if !has_result || members.iter().any(|member| is_interrupted(member)) {
        return Err(build_dependency_error(&members));
    }

    let rendered_prompt = graph.render_prompt(group)?;
    let question = rendered_prompt.as_deref().unwrap_or(&group.task().prompt);
    let member_nodes = members.iter().map(|member| &graph.nodes[&member.id.number]);
    Ok(GroupStep::Execute {
        prompt: consensus::build_judge_prompt(question).into(),
        handoff: collect_handoff(member_nodes),
    })
}

fn build_expansion_step(group: &Run, routes: &[String]) -> Result<GroupStep> {
    let mut members = Vec::with_capacity(routes.len());
    for route in routes {
        members.push(MemberSpec::new(route.parse()?, None));
    }

    let task = build_member_task(group.task());
    Ok(GroupStep::AddMembers(MemberBatch::new(task, members)))
}

fn build_member_task(group_task: &Task) -> Task {
    Task {
        consensus: Vec::new(),
        // A fallback's result would be attributed to the wrong model.
        fallback: Vec::new(),
        artifacts: Vec::new(),
        check: Vec::new(),
        fail_if: None,
        ..inherit_task(group_task)
    }
}
