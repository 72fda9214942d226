//! `best_of`: one candidate per route, and then a judge that picks one of those that completed.
//!
//! The judge is one more member, so that it has its own task, attempts and usage.

use std::borrow::Cow;

use serde_json::json;

use super::{GroupStep, MemberBatch, MemberSpec, inherit_outcome, inherit_task};
use crate::domain::{
    Cause, Finding, Isolation, Outcome, Permissions, Result, Run, RunKind, Status, Task,
};
use crate::rules::graph::Graph;
use crate::rules::graph::join::{build_dependency_error, is_interrupted};
use crate::rules::prompt::best_of;

/// Starts the candidates, starts the judge, or ends the group with the winner's result. Fails if no
/// candidate completed, any was interrupted, or the judge did not complete.
pub(super) fn decide_step(graph: &Graph, group: &Run, routes: &[String]) -> Result<GroupStep> {
    let members = graph.list_members(group);
    if members.is_empty() {
        return build_candidates_step(group, routes);
    }

    let (candidates, judges) = members.split_at(routes.len());
    if let [judge] = judges {
        let output = judge.outcome().get_output().unwrap_or_default();
        let winner = output["winner"]
            .as_f64()
            .filter(|_| judge.status() == Status::Completed)
            .and_then(|number| candidates.get(number as usize - 1))
            .ok_or_else(|| build_dependency_error(judges))?;
        return Ok(end_with_winner(group, winner, output["reason"].as_str()));
    }

    let survivors: Vec<(usize, &Outcome)> = (1..)
        .zip(candidates.iter().map(|candidate| candidate.outcome()))
        .filter(|(_, outcome)| outcome.status == Status::Completed)
        .collect();
    if survivors.is_empty() || candidates.iter().any(|run| is_interrupted(run)) {
        return Err(build_dependency_error(candidates));
    }
    match survivors[..] {
        [(number, _)] => Ok(end_with_winner(group, candidates[number - 1], None)),
        _ => build_judge_step(graph, group, &survivors),
    }
}

impl Graph {
    /// Returns the run number of the judge, if the run is a `best_of` that has one.
    pub(in crate::rules::graph) fn find_judge(&self, run_number: u32) -> Option<u32> {
        let node = &self.nodes[&run_number];
        match node.run.get_run_kind() {
            RunKind::BestOf(routes) => node.members.get(routes.len()).copied(),
            _ => None,
        }
    }

    /// Adds a skipped attempt to each candidate that failed while another completed. It then
    /// determines neither the session's status nor what a resume repeats.
    pub(super) fn skip_failed_candidates(&mut self, group_number: u32, candidate_count: usize) {
        let members = self.nodes[&group_number].members.clone();
        for candidate in members.into_iter().take(candidate_count) {
            let run = self.get_run(candidate);
            if run.status().is_success() {
                continue;
            }

            let route = run.latest_attempt().route.clone();
            let cause = run.outcome().error.as_ref();
            let message = format!(
                "{route} was not considered, because its run ended as {}.{}",
                run.status(),
                cause.map_or_default(|error| format!(" {error}"))
            );
            let mut outcome = Outcome::from_status(Status::Skipped);
            outcome
                .findings
                .add(Finding::new_warning("CANDIDATE_FAILED", message));

            self.requeue_run(candidate, route, Cause::Resume, None);
            self.plan.activated_runs.push(candidate);
            self.plan.requeued_members.push((candidate, group_number));
            self.end_run(candidate, outcome);
        }
    }
}

fn build_candidates_step(group: &Run, routes: &[String]) -> Result<GroupStep> {
    let members = routes
        .iter()
        .map(|route| Ok(MemberSpec::new(route.parse()?, None)))
        .collect::<Result<_>>()?;
    let task = Task {
        best_of: Vec::new(),
        // A fallback's result would be attributed to the wrong model.
        fallback: Vec::new(),
        isolation: Some(Isolation::Worktree),
        ..inherit_task(group.task())
    };
    Ok(GroupStep::AddMembers(MemberBatch::new(task, members)))
}

fn build_judge_step(
    graph: &Graph,
    group: &Run,
    survivors: &[(usize, &Outcome)],
) -> Result<GroupStep> {
    let group_task = group.task();
    let rendered_prompt = graph.render_prompt(group)?;
    let task_prompt = rendered_prompt.as_deref().unwrap_or(&group_task.prompt);

    let task = Task {
        task_key: Some("judge".to_owned()),
        output_schema: Some(best_of::build_judge_schema(survivors)),
        fallback: group_task.fallback.clone(),
        limits: group_task.limits.clone(),
        // With a tool, it could learn the routes from the repository.
        tools: Some(Vec::new()),
        permissions: Some(Permissions::ReadOnly),
        isolation: Some(Isolation::None),
        ..Task::new(best_of::build_judge_prompt(task_prompt, survivors))
    };
    Ok(GroupStep::AddMembers(MemberBatch {
        task: Task::default(),
        activity: format!("judging {} candidates", survivors.len()),
        members: vec![MemberSpec::from_task(
            group.latest_attempt().route.clone(),
            task,
        )],
    }))
}

fn end_with_winner(group: &Run, winner: &Run, reason: Option<&str>) -> GroupStep {
    let outcome = inherit_outcome(group, winner);
    let value = outcome
        .get_output()
        .map_or_else(|| (*outcome.get_summary()).into(), Cow::into_owned);
    let route = winner.latest_attempt().route.to_string();

    GroupStep::End(Outcome {
        output: Some(json!({ "winner": route, "value": value, "reason": reason })),
        ..outcome
    })
}
