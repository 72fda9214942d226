//! The rules for adding an attempt to a run: retry, resume and fallback. All functions are pure.
//!
//! [`plan_retry`] validates a request and selects its targets, so that the caller can check their
//! routes before anything changes. The graph then extends the targets with [`plan_requeues`]. That
//! step reads the graph's current state, because runs may have changed during the route checks.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::Graph;
use crate::domain::{
    Cause, Code, Error, MAX_PROMPT_BYTES, Result, Role, Route, Run, RunKind, Status, TaskKind,
};

/// The runs that a retry or a resume applies to.
#[derive(Clone, Copy)]
pub(crate) enum RetryScope<'a> {
    /// One run.
    Run(&'a Run),
    /// The unsuccessful runs among all runs of a session.
    Session(&'a [Run]),
}

/// The parameters of a retry or a resume.
pub(crate) struct RetryRequest {
    /// [`Cause::Retry`] or [`Cause::Resume`].
    pub cause: Cause,
    /// The route override.
    pub route: Option<Route>,
    /// The prompt override.
    pub prompt: Option<Arc<str>>,
}

/// A run to requeue, with the overrides that apply to it.
#[derive(Clone)]
pub(crate) struct RetryTarget {
    pub run_number: u32,
    pub route: Option<Route>,
    pub prompt: Option<Arc<str>>,
}

impl RetryTarget {
    /// Returns the route of the new attempt of `run`. Without an override, a resume uses the latest
    /// route, which produced the conversation, and a retry uses the latest non-fallback route.
    pub fn resolve_route<'a>(&'a self, run: &'a Run, cause: Cause) -> &'a Route {
        match &self.route {
            _ if run.task().get_kind() != TaskKind::Prompt => &run.admission.route,
            Some(route) => route,
            None if cause == Cause::Resume => &run.latest_attempt().route,
            None => &run.attempts[find_last_requested_attempt(run)].route,
        }
    }
}

/// Validates `request`, and returns each run that it selects in `scope` with its overrides.
///
/// In a session, the route override applies only to runs that have started, to expanded groups, and
/// to the members that [`passes_route_to_member`] selects.
pub(crate) fn plan_retry<'a>(
    scope: RetryScope<'a>,
    request: &RetryRequest,
) -> Result<Vec<(&'a Run, RetryTarget)>> {
    let runs = match scope {
        RetryScope::Run(run) => {
            check_retryable(run)?;
            let target = RetryTarget {
                run_number: run.id.number,
                route: request.route.clone(),
                prompt: resolve_prompt_override(run, scope, request)?,
            };
            return Ok(vec![(run, target)]);
        }
        RetryScope::Session(runs) => runs,
    };

    let completed_runs = collect_run_numbers(runs, |run| run.status() == Status::Completed);
    let runs_by_number: HashMap<u32, &Run> = runs.iter().map(|run| (run.id.number, run)).collect();
    let expanded_groups: HashSet<u32> = runs.iter().filter_map(Run::group_number).collect();

    let mut targets = Vec::new();
    for run in runs {
        let has_completed_group = run
            .group_number()
            .is_some_and(|group| completed_runs.contains(&group));
        if !run.has_ended() || run.status().is_success() || has_completed_group {
            continue;
        }

        let has_started =
            run.latest_attempt().started_at.is_some() || expanded_groups.contains(&run.id.number);
        let group = run
            .group_number()
            .and_then(|group| runs_by_number.get(&group));
        let accepts_route_override = match group {
            Some(group) => passes_route_to_member(group, run, has_started),
            None => has_started,
        };
        let route = if accepts_route_override {
            request.route.clone()
        } else {
            None
        };
        let target = RetryTarget {
            run_number: run.id.number,
            route,
            prompt: resolve_prompt_override(run, scope, request)?,
        };
        targets.push((run, target));
    }

    if targets.is_empty() && runs.iter().all(Run::has_ended) {
        let message = "The session has no run to retry or resume.";
        return Err(Error::new(Code::LogicalRunAlreadyCompleted, message));
    }
    Ok(targets)
}

/// True if a route override for `group` applies to `member`. It never replaces the routes that
/// define a `consensus` or a `best_of`, nor that of a group's task which has not started.
fn passes_route_to_member(group: &Run, member: &Run, has_started: bool) -> bool {
    match group.get_run_kind() {
        RunKind::Consensus(_) => false,
        // The judge follows the candidates.
        RunKind::BestOf(routes) => match member.admission.role {
            Role::Member { position, .. } => position as usize == routes.len(),
            Role::Child | Role::Parent => false,
        },
        RunKind::Tasks(_) => has_started,
        RunKind::Single | RunKind::ForEach(_) | RunKind::Repeat(_) => true,
    }
}

/// Fails if `run` is still running or has completed.
pub(crate) fn check_retryable(run: &Run) -> Result<()> {
    let run_id = run.id;
    match run.status() {
        Status::Running => Err(Error::new(
            Code::LogicalRunStillRunning,
            format!("Run {run_id} is still running. Wait for it, or cancel it first."),
        )),
        Status::Completed => Err(Error::new(
            Code::LogicalRunAlreadyCompleted,
            format!("Run {run_id} has completed. Use its result, or start a new run."),
        )),
        _ => Ok(()),
    }
}

/// True if `run` was skipped, or failed before starting with `DEPENDENCY_FAILED` or `INTERRUPTED`.
/// Such a run is requeued whenever one of its dependencies is requeued.
pub(crate) fn is_blocked_by_dependency(run: &Run) -> bool {
    let attempt = run.latest_attempt();
    let has_external_cause = matches!(
        attempt.error_code(),
        Some(Code::DependencyFailed | Code::Interrupted)
    );
    let has_started = attempt.started_at.is_some() || may_have_executed_command(run);
    run.status() == Status::Skipped || (has_external_cause && !has_started)
}

/// True if `run` has a command that must not be repeated, and an attempt of its journal has started. The
/// retry of a dependency would discard the journal that records this.
fn may_have_executed_command(run: &Run) -> bool {
    let task = run.task();
    let journal_attempts = &run.attempts[run.find_journal_start() as usize - 1..];
    task.run.is_some()
        && !task.idempotent
        && journal_attempts
            .iter()
            .any(|attempt| attempt.started_at.is_some())
}

/// Extends [`is_blocked_by_dependency`] to groups. A group has no start record, so it counts as
/// started if one of its unsuccessful members does.
fn is_blocked_with_members(graph: &Graph, run_number: u32) -> bool {
    let node = &graph.nodes[&run_number];
    let is_member_blocked = |member: &u32| {
        graph.get_run(*member).status() == Status::Completed
            || is_blocked_with_members(graph, *member)
    };

    node.run.status() == Status::Skipped
        || (is_blocked_by_dependency(&node.run) && node.members.iter().all(is_member_blocked))
}

/// Returns every run to requeue, in breadth-first order: the retryable `targets`, their members,
/// their groups and their blocked dependents, transitively. Fails if no target is retryable.
pub(super) fn plan_requeues(graph: &Graph, targets: Vec<RetryTarget>) -> Result<Vec<RetryTarget>> {
    let check_target = |target: &RetryTarget| check_retryable(graph.get_run(target.run_number));
    if let Some(first_target) = targets.first()
        && targets.iter().all(|target| check_target(target).is_err())
    {
        check_target(first_target)?;
    }

    let mut queue: VecDeque<_> = targets
        .into_iter()
        .map(|target| (target, MemberSelection::Include))
        .collect();
    let mut visited = HashSet::new();
    let mut requeues = Vec::new();

    while let Some((target, member_selection)) = queue.pop_front() {
        let node = &graph.nodes[&target.run_number];
        if check_target(&target).is_err() || !visited.insert(target.run_number) {
            continue;
        }

        if member_selection == MemberSelection::Include {
            // Once a `best_of` has a judge, only the judging is repeated.
            let judge = graph.find_judge(target.run_number);
            let members = if judge.is_some() {
                judge.as_slice()
            } else {
                &node.members
            };
            for member in members {
                let member_node = &graph.nodes[member];
                let has_started = member_node.run.latest_attempt().started_at.is_some()
                    || !member_node.members.is_empty();
                let member_route =
                    if passes_route_to_member(&node.run, &member_node.run, has_started) {
                        target.route.as_ref()
                    } else {
                        None
                    };
                queue.push_back((
                    build_indirect_target(*member, member_route),
                    MemberSelection::Include,
                ));
            }
        }

        for dependent in graph.get_dependents(target.run_number) {
            if is_blocked_with_members(graph, *dependent) {
                queue.push_back((
                    build_indirect_target(*dependent, None),
                    MemberSelection::Include,
                ));
            }
        }

        if let Some(group) = node.run.group_number() {
            // The later rounds of a `repeat` use the route override of the retried round.
            let group_route = if graph.get_run(group).get_run_kind().is_repeat() {
                target.route.as_ref()
            } else {
                None
            };
            queue.push_back((
                build_indirect_target(group, group_route),
                MemberSelection::Exclude,
            ));
        }

        requeues.push(target);
    }
    Ok(requeues)
}

/// Returns the first `fallback` route that `run` has not used since it was admitted, retried or
/// resumed.
pub(super) fn find_fallback_route(run: &Run) -> Option<Route> {
    let recent_attempts = &run.attempts[find_last_requested_attempt(run)..];
    run.task()
        .fallback
        .iter()
        .filter_map(|route| route.parse::<Route>().ok())
        .find(|route| {
            recent_attempts
                .iter()
                .all(|attempt| attempt.route != *route)
        })
}

/// Whether requeueing a group also requeues its members. A group that is requeued only because of
/// one member excludes the others.
#[derive(Clone, Copy, PartialEq)]
enum MemberSelection {
    Include,
    Exclude,
}

fn build_indirect_target(run_number: u32, route: Option<&Route>) -> RetryTarget {
    RetryTarget {
        run_number,
        route: route.cloned(),
        prompt: None,
    }
}

/// Returns the index of the latest attempt whose cause is not `Fallback`.
fn find_last_requested_attempt(run: &Run) -> usize {
    run.attempts
        .iter()
        .rposition(|attempt| attempt.cause != Cause::Fallback)
        .unwrap_or(0)
}

fn collect_run_numbers(runs: &[Run], predicate: impl Fn(&Run) -> bool) -> HashSet<u32> {
    runs.iter()
        .filter(|run| predicate(run))
        .map(|run| run.id.number)
        .collect()
}

/// Validates the prompt of `request` for `run`. The task's own prompt is not an override.
fn resolve_prompt_override(
    run: &Run,
    scope: RetryScope,
    request: &RetryRequest,
) -> Result<Option<Arc<str>>> {
    let Some(prompt) = &request.prompt else {
        return Ok(None);
    };
    if **prompt == *run.task().prompt {
        return Ok(None);
    }

    let is_allowed = matches!(scope, RetryScope::Run(_))
        && request.cause != Cause::Resume
        && run.task().get_kind() == TaskKind::Prompt
        && !run.get_run_kind().is_group();
    let is_valid = !prompt.trim().is_empty() && prompt.len() <= MAX_PROMPT_BYTES;
    if !is_allowed || !is_valid {
        let message = format!(
            "A new prompt requires a retry of one `prompt` run without for_each, repeat, \
             consensus or best_of, and must be non-empty and at most {} MiB. Got {} bytes for \
             run {}.",
            MAX_PROMPT_BYTES >> 20,
            prompt.len(),
            run.id
        );
        return Err(Error::new(Code::InvalidSubagentSpec, message));
    }
    Ok(Some(prompt.clone()))
}
