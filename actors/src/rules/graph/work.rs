//! Decides which commits flow along which edge.
//!
//! Every run that ends after some work has work itself: its own, or else that of its inputs. A
//! run's input is therefore the work of its direct dependencies.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::Graph;
use super::node::Node;
use crate::domain::{
    ArtifactKind, Change, Finding, Join, Outcome, Run, RunId, Status, Warning, Work,
};
use crate::text::take_prefix;

/// The maximum size of a group's `diff`.
const MAX_DIFF_BYTES: usize = 256 << 10;

impl Graph {
    /// Adds the `warnings` of a submission's snapshot to those of its runs that request a worktree.
    pub fn add_snapshot_warnings(&mut self, run_ids: &[RunId], warnings: &[Warning]) {
        for warning in warnings {
            for run_id in run_ids {
                if self.get_run(run_id.number).task().requests_worktree() {
                    let finding = Finding::Warning(warning.clone());
                    self.record_change(run_id.number, Change::Found(finding));
                }
            }
        }
    }

    /// Returns the work that `run` starts from, with one element for each snapshot and no `files`
    /// or `diff`.
    pub(super) fn collect_input_work(&self, run: &Run) -> Vec<Work> {
        if let Some(round) = self.find_preceding_round(run) {
            return match find_branch_without_work(round.run.outcome()) {
                Some(branch) => vec![Work::from_branch(branch.to_owned())],
                None => self.collect_work(vec![round]),
            };
        }
        if let Some(inputs) = &self.nodes[&run.id.number].inputs {
            return inputs.work.clone();
        }
        match self.find_input_group(run) {
            Some(group) => self.collect_input_work(group),
            None if self.snapshots.is_empty() => Vec::new(),
            None => self.collect_work(self.list_work_dependencies(run)),
        }
    }

    /// Gives `outcome` the input work of `run` if it has none of its own.
    pub(super) fn pass_work_on(&mut self, run_number: u32, outcome: &mut Outcome) {
        self.register_snapshot(outcome);
        if outcome.work.is_some() || self.snapshots.is_empty() {
            return;
        }

        if let Ok([work]) = <[Work; 1]>::try_from(self.collect_input_work(self.get_run(run_number)))
        {
            outcome.work = Some(Box::new(work));
        }
    }

    pub(super) fn register_snapshot(&mut self, outcome: &Outcome) {
        if let Some(work) = &outcome.work
            && !self.snapshots.contains(&work.snapshot)
        {
            self.snapshots.insert(work.snapshot.clone());
        }
    }

    /// Lists the dependencies whose work flows to `run`. `join: any` takes none from a failure.
    fn list_work_dependencies<'a>(&'a self, run: &'a Run) -> Vec<&'a Node> {
        self.iter_dependencies(run)
            .filter(|node| run.task().join != Join::Any || node.run.status().is_success())
            .collect()
    }

    /// Unites the work of `nodes`. One outcome cannot hold the work of several snapshots, so in a
    /// graph that has several, a node without work is replaced by its sources.
    fn collect_work<'a>(&'a self, mut nodes: Vec<&'a Node>) -> Vec<Work> {
        let mut works = Vec::new();
        let mut visited = HashSet::new();

        nodes.reverse();
        while let Some(node) = nodes.pop() {
            if !visited.insert(node.run.id.number) {
                continue;
            }
            if let Some(work) = &node.run.outcome().work {
                works.push(&**work);
            } else if self.snapshots.len() > 1 {
                nodes.extend(self.list_work_dependencies(&node.run));
                if !node.run.get_run_kind().is_best_of() && !node.run.get_run_kind().is_consensus()
                {
                    let members = node.members.iter().map(|member| &self.nodes[member]);
                    nodes.extend(members.filter(|member| member.run.status() == Status::Completed));
                }
            }
        }
        unite_commits(works)
    }
}

/// Builds the work of a group: the commits of `final_members`, and the changes of all
/// `contributing_members`. If some final members completed, the others are left out.
pub(super) fn build_group_work(
    final_members: &[&Run],
    contributing_members: &[&Run],
) -> Option<Box<Work>> {
    let has_result = final_members
        .iter()
        .any(|member| member.status() == Status::Completed);
    let is_included = |member: &&&Run| !has_result || member.status().is_success();

    let final_works = final_members
        .iter()
        .filter(is_included)
        .filter_map(|member| member.outcome().work.as_deref());
    let [mut work] = <[Work; 1]>::try_from(unite_commits(final_works)).ok()?;

    let mut files = IndexSet::new();
    for member in contributing_members.iter().filter(is_included) {
        if let Some(member_work) = &member.outcome().work {
            files.extend(&member_work.files);
            if work.diff.len() <= MAX_DIFF_BYTES {
                work.diff += &member_work.diff;
            }
        }
    }
    if work.diff.len() > MAX_DIFF_BYTES {
        work.diff = format!(
            "{}\n[The diff is truncated.]\n",
            take_prefix(&work.diff, MAX_DIFF_BYTES)
        );
    }
    work.files = files.into_iter().cloned().collect();
    Some(Box::new(work))
}

/// Returns the distinct commits of `works` for each snapshot. A branch names only a single commit.
fn unite_commits<'a>(works: impl IntoIterator<Item = &'a Work>) -> Vec<Work> {
    let mut commits_by_snapshot = IndexMap::<&str, IndexMap<&String, Option<&String>>>::new();
    for work in works {
        let commits = commits_by_snapshot.entry(&work.snapshot).or_default();
        for commit in &work.commits {
            let branch = commits.entry(commit).or_default();
            *branch = branch.or(work.branch.as_ref());
        }
    }

    commits_by_snapshot
        .into_iter()
        .map(|(snapshot, commits)| Work {
            snapshot: snapshot.to_owned(),
            branch: match commits.len() {
                1 => commits[0].cloned(),
                _ => None,
            },
            commits: commits.into_keys().cloned().collect(),
            ..Work::default()
        })
        .collect()
}

/// Returns the branch of a run that was stored before work was recorded, or whose host's
/// `Workspaces` records none.
fn find_branch_without_work(outcome: &Outcome) -> Option<&str> {
    if outcome.work.is_some() {
        return None;
    }
    let mut artifacts = outcome.findings.artifacts();
    let branch = artifacts.find(|artifact| artifact.kind == ArtifactKind::Branch)?;
    Some(&branch.path)
}
