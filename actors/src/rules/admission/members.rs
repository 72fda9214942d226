//! Validates the keys and dependencies of a group's tasks.

use std::collections::HashSet;

use super::cycles::find_cycles;
use super::fields::is_valid_key;
use super::reporter::ProblemReporter;
use crate::domain::{Code, Task};
use crate::text::{format_truncated_list, truncate_to_line};

pub(crate) const MAX_GROUP_DEPTH: usize = 8;

/// True if `GROUP:suffix` can be the key of a member of `group`.
pub(super) fn is_member_suffix(group: &Task, suffix: &str) -> bool {
    suffix.parse::<u32>().is_ok()
        || (suffix == "judge" && !group.best_of.is_empty())
        || group
            .tasks
            .iter()
            .any(|member| member.task_key.as_deref() == Some(suffix))
}

/// Checks the members of `group`, which is inside `depth` other groups. Returns false if they are
/// nested too deeply to be checked further.
pub(super) fn check_members(group: &Task, depth: usize, reporter: &mut ProblemReporter) -> bool {
    if depth == MAX_GROUP_DEPTH {
        let message = format!("Groups can be nested at most {MAX_GROUP_DEPTH} levels deep.");
        reporter.report_invalid_field("tasks", message);
        return false;
    }

    let keys: Vec<&str> = group
        .tasks
        .iter()
        .map(|member| member.task_key.as_deref().unwrap_or_default())
        .collect();
    let mut known_keys = HashSet::new();
    for key in &keys {
        let mut reporter = reporter.enter_member(key);
        if !is_valid_key(key) || key.contains(':') {
            let message = format!(
                "{:?} is not a key for a member of a group. Use characters of A-Za-z0-9._- and \
                 start with a letter or digit.",
                truncate_to_line(key, 200)
            );
            reporter.report_problem("task_key", Code::InvalidDependencySpec, message);
        } else if !known_keys.insert(*key) {
            let message = format!("Two members of the group have the key {key:?}. Rename one.");
            reporter.report_problem("task_key", Code::DuplicateTaskKey, message);
        }
    }

    for (member, key) in group.tasks.iter().zip(&keys) {
        for dependency in &member.depends_on {
            if !known_keys.contains(dependency.as_str()) {
                let message = format!(
                    "depends_on names {:?}, which is not in this group ({}). To use a task outside \
                     the group, list it in the group's depends_on.",
                    truncate_to_line(dependency, 200),
                    format_truncated_list(&keys)
                );
                let mut reporter = reporter.enter_member(key);
                reporter.report_problem("depends_on", Code::InvalidDependencySpec, message);
            }
        }
    }

    // A member's own `workflow_id` has no effect.
    let edges: Vec<Task> = group
        .tasks
        .iter()
        .map(|member| Task {
            task_key: member.task_key.clone(),
            depends_on: member.depends_on.clone(),
            ..Task::default()
        })
        .collect();
    for cycle in find_cycles(&edges.iter().collect::<Vec<_>>()) {
        let mut reporter = reporter.enter_member(keys[cycle.task]);
        reporter.report_problem(&cycle.field, cycle.code, cycle.message);
    }
    true
}
