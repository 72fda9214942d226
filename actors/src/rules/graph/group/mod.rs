//! Groups: runs that expand into member runs and wait for them.
//!
//! Each group [`RunKind`] has a module whose `decide_step` reads the graph and returns the group's
//! next [`GroupStep`]. `lifecycle` has the rules that all kinds share.

mod best_of;
mod consensus;
mod for_each;
mod lifecycle;
mod repeat;
mod tasks;

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

pub(super) use self::lifecycle::MemberDecision;
use super::Graph;
use super::errors::{build_run_limit_error, build_template_error};
use crate::domain::{
    Admission, Change, Code, Error, Evidence, Join, MAX_WORKFLOW_RUNS, NO_MODEL_PROVIDER, Outcome,
    Progress, Result, Role, Route, Run, RunKind, Status, Task, TaskKind, Usage, Work,
};
use crate::rules::prompt::handoff::Handoff;

/// The maximum total size of the members' prompts. Each member has its own copy of the task.
const MAX_TOTAL_PROMPT_BYTES: usize = 512 << 20;

/// The next step of a group that has no unfinished member.
#[expect(
    clippy::large_enum_variant,
    reason = "each value is consumed immediately"
)]
enum GroupStep {
    /// Creates members and waits for them.
    AddMembers(MemberBatch),
    /// Executes the group's own run.
    Execute { prompt: Arc<str>, handoff: Handoff },
    /// Ends the group.
    End(Outcome),
}

/// Members to create together.
struct MemberBatch {
    /// The task of every member, except for `task_key`.
    task: Task,
    /// The group's `activity` while it waits for these members.
    activity: String,
    members: Vec<MemberSpec>,
}

struct MemberSpec {
    route: Route,
    /// The `for_each` item.
    item: Option<Value>,
    /// Replaces the batch's task. Its `task_key` is the last part of the member's key.
    task: Option<Box<Task>>,
}

impl MemberSpec {
    /// Creates a member that has the batch's task, and whose key ends in its index.
    fn new(route: Route, item: Option<Value>) -> Self {
        Self {
            route,
            item,
            task: None,
        }
    }

    /// Creates a member that has its own `task`.
    fn from_task(route: Route, task: Task) -> Self {
        Self {
            route,
            item: None,
            task: Some(Box::new(task)),
        }
    }

    fn format_key(&self, group: &Run, index: usize) -> String {
        match self.task.as_ref().and_then(|task| task.task_key.as_ref()) {
            Some(name) => format_member_key(group, name),
            None => format_member_key(group, index),
        }
    }
}

impl MemberBatch {
    /// Creates a batch whose activity states the number of `members`.
    fn new(task: Task, members: Vec<MemberSpec>) -> Self {
        Self {
            task,
            activity: format!("waiting for its {} runs", members.len()),
            members,
        }
    }
}

/// Copies `group_task` without the start conditions, which apply only to the group.
fn inherit_task(group_task: &Task) -> Task {
    Task {
        depends_on: Vec::new(),
        when: None,
        approval: None,
        join: Join::All,
        ..group_task.clone()
    }
}

/// Copies the outcome of `member` for its group, without the usage, which the member accounts for.
fn inherit_outcome(group: &Run, member: &Run) -> Outcome {
    let mut outcome = Outcome {
        usage: Usage::default(),
        ..member.outcome().clone()
    };
    // The model of another route must not be attributed to the group's provider.
    if member.latest_attempt().route != group.latest_attempt().route {
        outcome.effective_model = None;
    }
    outcome
}

/// Returns the evidence of a completed group that has `work`. No check has run on the merge of
/// several commits, even if each of them passed its own.
fn find_group_evidence(members: &[&Run], work: Option<&Work>) -> Evidence {
    let needs_merge = work.is_some_and(|work| work.commits.len() > 1);
    match find_weakest_evidence(members) {
        Evidence::Check if needs_merge => Evidence::None,
        evidence => evidence,
    }
}

/// Returns the weakest evidence among the completed `members`.
fn find_weakest_evidence(members: &[&Run]) -> Evidence {
    let has_evidence = |evidence| {
        members.iter().any(|member| {
            member.status() == Status::Completed
                && member.outcome().evidence.unwrap_or(Evidence::None) == evidence
        })
    };
    [
        Evidence::None,
        Evidence::Statement,
        Evidence::Schema,
        Evidence::Check,
    ]
    .into_iter()
    .find(|evidence| has_evidence(*evidence))
    .unwrap_or(Evidence::None)
}

impl Graph {
    /// Performs the next step of `group`, which either has no members yet or only ended ones.
    /// Returns the outcome if `group` ends.
    pub(super) fn advance_group(&mut self, group: &Run) -> Result<Option<Outcome>> {
        let step = match group.get_run_kind() {
            RunKind::ForEach(_) => for_each::decide_step(self, group),
            RunKind::Repeat(repeat) => repeat::decide_step(self, group, repeat)?,
            RunKind::Consensus(routes) => consensus::decide_step(self, group, routes)?,
            RunKind::BestOf(routes) => {
                let step = best_of::decide_step(self, group, routes)?;
                self.skip_failed_candidates(group.id.number, routes.len());
                step
            }
            RunKind::Tasks(tasks) => tasks::decide_step(self, group, tasks)?,
            RunKind::Single => unreachable!("run {} is not a group", group.id),
        };

        match step {
            GroupStep::AddMembers(batch) => self.add_members(group, batch)?,
            GroupStep::Execute { prompt, handoff } => {
                self.dispatch_run(group, Some(prompt), handoff)?
            }
            GroupStep::End(outcome) => return Ok(Some(outcome)),
        }
        Ok(None)
    }

    fn list_members(&self, group: &Run) -> Vec<&Run> {
        let members = &self.nodes[&group.id.number].members;
        members.iter().map(|member| self.get_run(*member)).collect()
    }

    fn add_members(&mut self, group: &Run, batch: MemberBatch) -> Result<()> {
        let first_index = self.nodes[&group.id.number].members.len();
        self.check_batch(group, &batch, first_index)?;
        self.record_change(
            group.id.number,
            Change::Progress(Progress::Activity(batch.activity)),
        );

        for (index, member) in (first_index..).zip(batch.members) {
            let task_key = Some(member.format_key(group, index));
            let task = member.task.map_or_else(|| batch.task.clone(), |task| *task);
            let runtime = match task.get_kind() {
                TaskKind::Prompt => task.runtime.as_deref().unwrap_or(&group.admission.runtime),
                _ => NO_MODEL_PROVIDER,
            };

            self.create_run(Arc::new(Admission {
                runtime: runtime.to_owned(),
                snapshot: group.admission.snapshot.clone(),
                task: Task {
                    task_key,
                    workflow_id: group.task().workflow_id.clone(),
                    ..task
                },
                route: member.route,
                secret: Admission::generate_secret(),
                role: Role::Member {
                    group: group.id.number,
                    position: index as u32,
                    item: member.item,
                },
            }));
        }
        Ok(())
    }

    /// Checks the run limit, the prompt size limit and the uniqueness of the members' keys.
    fn check_batch(&self, group: &Run, batch: &MemberBatch, first_index: usize) -> Result<()> {
        let member_count = batch.members.len();
        if self.nodes.len() + member_count > MAX_WORKFLOW_RUNS {
            return Err(build_run_limit_error());
        }

        let prompt_bytes = measure_texts(&batch.task);
        if prompt_bytes * member_count > MAX_TOTAL_PROMPT_BYTES {
            let reason = format!(
                "the total size of the members' prompts exceeds the limit of {} MiB \
                 ({member_count} members of {prompt_bytes} bytes)",
                MAX_TOTAL_PROMPT_BYTES >> 20
            );
            return Err(build_template_error("for_each", reason));
        }

        for (index, member) in (first_index..).zip(&batch.members) {
            let key = member.format_key(group, index);
            if self.run_by_key.contains_key(&key) {
                let message = format!("Another task has the key {key:?}. Rename that task.");
                return Err(Error::new(Code::DuplicateTaskKey, message));
            }
        }
        Ok(())
    }
}

/// Returns the total size of the long texts in `task` and its members.
fn measure_texts(task: &Task) -> usize {
    let texts = [&task.system, &task.result_template, &task.stdin, &task.run];
    task.prompt.len()
        + texts.into_iter().flatten().map(String::len).sum::<usize>()
        + task.tasks.iter().map(measure_texts).sum::<usize>()
}

fn format_member_key(group: &Run, suffix: impl Display) -> String {
    let group_key = group.task().task_key.as_deref().unwrap_or_default();
    format!("{group_key}:{suffix}")
}
