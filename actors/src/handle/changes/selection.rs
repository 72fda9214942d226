//! Selects the work that an id refers to, and decides whether it is complete.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::domain::{Code, Error, Join, Result, Run, Status, Work};

/// The work of some target runs.
pub(super) struct WorkSelection {
    /// Ordered by run number.
    pub work: Vec<Work>,
    /// A description of each run that makes the work incomplete.
    pub incomplete_runs: Vec<String>,
}

/// A run's `workflow_id` and `task_key`.
type RunKey<'a> = (Option<&'a str>, &'a str);

impl WorkSelection {
    /// Selects the work of the top-level runs that have no dependants.
    pub fn from_session(runs: &[Run]) -> Self {
        let dependency_keys: HashSet<RunKey> = runs.iter().flat_map(list_dependency_keys).collect();
        let is_final = |run: &&Run| {
            run.group_number().is_none()
                && get_key(run).is_none_or(|key| !dependency_keys.contains(&key))
        };

        Self::from_targets(runs, runs.iter().filter(is_final).collect())
    }

    /// Selects the work of `targets`, which are elements of `runs`.
    pub fn from_targets(runs: &[Run], targets: Vec<&Run>) -> Self {
        let runs_by_key: HashMap<RunKey, &Run> = runs
            .iter()
            .filter_map(|run| Some((get_key(run)?, run)))
            .collect();
        let has_work = |run: &Run| run.outcome().work.is_some();

        // A target that has not ended has no work yet, so its inputs stand for it.
        let nearest_runs = collect_upstream(&runs_by_key, &targets, |run| !has_work(run));
        let work = nearest_runs
            .values()
            .filter_map(|run| run.outcome().work.as_deref().cloned())
            .collect();

        let target_ids: HashSet<_> = targets.iter().map(|run| run.id).collect();
        let is_incomplete = |run: &&Run| {
            let work = run.outcome().work.as_ref();
            let has_own_changes = work.is_some_and(|work| !work.files.is_empty());
            let is_code_target = target_ids.contains(&run.id)
                && (work.is_some() || run.admission.snapshot.is_some());

            (has_own_changes && run.status() != Status::Completed)
                || (is_code_target && !run.status().is_success())
        };
        let incomplete_runs = collect_upstream(&runs_by_key, &targets, |_| true)
            .into_values()
            .filter(is_incomplete)
            .map(|run| format!("{} ({})", run.task().display_name(), run.status()))
            .collect();

        Self {
            work,
            incomplete_runs,
        }
    }

    pub fn check_has_work(&self) -> Result<()> {
        if self.work.iter().any(|work| !work.commits.is_empty()) {
            return Ok(());
        }

        let message = "There is no work to show or apply. Only a run with `isolation: worktree` \
                       has work, once it has ended.";
        Err(Error::new(Code::NotFound, message))
    }
}

/// Returns `targets` and the runs whose work flows into them, by run number. The search continues
/// only past the runs for which `should_expand` is true.
fn collect_upstream<'a>(
    runs_by_key: &HashMap<RunKey<'a>, &'a Run>,
    targets: &[&'a Run],
    should_expand: impl Fn(&Run) -> bool,
) -> BTreeMap<u32, &'a Run> {
    let mut visited_runs = BTreeMap::new();
    let mut pending_runs = targets.to_vec();

    while let Some(run) = pending_runs.pop() {
        if visited_runs.insert(run.id.number, run).is_some() || !should_expand(run) {
            continue;
        }

        let dependencies = list_dependency_keys(run).filter_map(|key| runs_by_key.get(&key));
        pending_runs.extend(
            dependencies
                .filter(|other| run.task().join != Join::Any || other.status().is_success()),
        );
    }
    visited_runs
}

fn get_key(run: &Run) -> Option<RunKey<'_>> {
    let task = run.task();
    Some((task.workflow_id.as_deref(), task.task_key.as_deref()?))
}

fn list_dependency_keys(run: &Run) -> impl Iterator<Item = RunKey<'_>> {
    let task = run.task();
    let keys = task.depends_on.iter();
    keys.map(|key| (task.workflow_id.as_deref(), key.as_str()))
}
