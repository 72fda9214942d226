//! `repeat`: one member per round, until the condition is true or `max` rounds have run.

use super::{GroupStep, MemberBatch, MemberSpec, inherit_outcome, inherit_task};
use crate::domain::{Code, Error, Outcome, Repeat, Result, Run, Status, Task};
use crate::rules::graph::Graph;
use crate::rules::graph::errors::build_template_error;
use crate::rules::graph::work::build_group_work;
use crate::rules::template;

/// Starts the next round, or ends the group with the outcome of its last round.
pub(super) fn decide_step(graph: &Graph, group: &Run, repeat: &Repeat) -> Result<GroupStep> {
    let rounds = &graph.nodes[&group.id.number].members;
    let Some(last_round) = rounds.last().map(|round| &graph.nodes[round]) else {
        return Ok(build_round_step(group, 1));
    };

    let outcome = Outcome {
        work: build_group_work(&[&last_round.run], &graph.list_members(group)),
        ..inherit_outcome(group, &last_round.run)
    };
    if outcome.status != Status::Completed {
        return Ok(GroupStep::End(outcome));
    }

    let context = graph.build_round_context(last_round).into();
    let is_done = template::evaluate_condition(&repeat.until, &context)
        .map_err(|reason| build_template_error("repeat", reason))?;
    if is_done {
        return Ok(GroupStep::End(outcome));
    }

    let round_count = rounds.len();
    if round_count < compute_round_limit(group, repeat) {
        return Ok(build_round_step(group, round_count + 1));
    }

    let message = format!(
        "repeat.until (`{}`) was still false after {round_count} rounds. Resume the run for up to \
         repeat.max ({}) more rounds.",
        repeat.until.trim(),
        repeat.max
    );
    Ok(GroupStep::End(Outcome {
        status: Status::Partial,
        evidence: None,
        error: Some(Error::new(Code::MaxRounds, message)),
        ..outcome
    }))
}

fn build_member_task(group_task: &Task) -> Task {
    Task {
        repeat: None,
        ..inherit_task(group_task)
    }
}

/// Builds the step that starts the round with the 1-based `round_number`.
fn build_round_step(group: &Run, round_number: usize) -> GroupStep {
    GroupStep::AddMembers(MemberBatch {
        task: build_member_task(group.task()),
        activity: format!("round {round_number}"),
        members: vec![MemberSpec::new(group.latest_attempt().route.clone(), None)],
    })
}

/// Returns `repeat.max`, plus `repeat.max` for each attempt that ended with `MAX_ROUNDS`.
fn compute_round_limit(group: &Run, repeat: &Repeat) -> usize {
    let exhausted_count = group
        .attempts
        .iter()
        .filter(|attempt| attempt.error_code() == Some(Code::MaxRounds))
        .count();
    repeat.max as usize * (exhausted_count + 1)
}
