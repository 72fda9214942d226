//! Task validation that runs before any record is written and needs no I/O.

mod agent;
pub(crate) mod command_gate;
mod commands;
mod cycles;
mod fields;
mod members;
pub(crate) mod prompt_lint;
mod reporter;
mod template_check;

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

pub(crate) use self::agent::apply_agent_template;
pub(crate) use self::commands::MAX_ARGUMENT_BYTES;
pub(crate) use self::cycles::find_cycles;
pub(crate) use self::members::MAX_GROUP_DEPTH;
pub(crate) use self::reporter::ProblemReporter;
use self::template_check::{Scope, SessionInputs, check_templates};
use crate::domain::{Code, Error, Problem, Result, Task};
use crate::text::truncate_to_line;

/// The maximum number of problems that an error's `message` lists.
const MAX_LISTED_PROBLEMS: usize = 20;

/// Returns every validation problem in a batch of `tasks`. Route availability is not checked.
pub fn validate_tasks(tasks: &[Task], inputs: &Map<String, Value>) -> Vec<Problem> {
    let inputs = SessionInputs::new(inputs);
    let groups: HashMap<_, _> = tasks
        .iter()
        .filter(|task| task.get_run_kind().is_group())
        .map(|task| ((&task.workflow_id, task.task_key.as_deref()), task))
        .collect();
    let mut used_keys = HashSet::new();
    let mut all_problems = Vec::new();

    for (index, task) in tasks.iter().enumerate() {
        let mut reporter = ProblemReporter::new(index, &mut all_problems);
        fields::check_keys(task, &mut reporter);
        check_task(task, &Scope::default(), &inputs, &mut reporter);

        let Some(key) = &task.task_key else {
            continue;
        };
        if !used_keys.insert((&task.workflow_id, key)) {
            let message = format!("Two tasks have the key {key:?}. Rename one.");
            reporter.report_problem("task_key", Code::DuplicateTaskKey, message);
        }
        if let Some((group_key, suffix)) = key.rsplit_once(':')
            && let Some(group) = groups.get(&(&task.workflow_id, Some(group_key)))
            && members::is_member_suffix(group, suffix)
        {
            let message = format!(
                "The key {key:?} is reserved for a member run of {group_key}. Use another key."
            );
            reporter.report_problem("task_key", Code::DuplicateTaskKey, message);
        }
    }

    let task_refs: Vec<&Task> = tasks.iter().collect();
    all_problems.extend(find_cycles(&task_refs));
    all_problems
}

/// Checks `task`, which sees the variables of `scope`, and its members.
fn check_task(task: &Task, scope: &Scope, inputs: &SessionInputs, reporter: &mut ProblemReporter) {
    fields::check_fields(task, reporter);
    commands::check_command_fields(task, reporter);
    check_templates(task, scope, inputs, reporter);

    if task.tasks.is_empty() || !members::check_members(task, scope.depth, reporter) {
        return;
    }
    let member_scope = scope.enter_group(task);
    for member in &task.tasks {
        let mut reporter = reporter.enter_member(member.task_key.as_deref().unwrap_or_default());
        check_task(member, &member_scope, inputs, &mut reporter);
    }
}

/// Combines the `problems` of `tasks` into one error. Returns `Ok` if `problems` is empty.
pub fn ensure_no_problems(mut problems: Vec<Problem>, tasks: &[Task]) -> Result<()> {
    problems.sort_by_key(|problem| problem.task);
    let Some(first_problem) = problems.first() else {
        return Ok(());
    };

    let mut lines: Vec<String> = problems
        .iter()
        .take(MAX_LISTED_PROBLEMS)
        .map(|problem| format_problem(problem, tasks))
        .collect();
    if problems.len() > MAX_LISTED_PROBLEMS {
        let omitted_count = problems.len() - MAX_LISTED_PROBLEMS;
        lines.push(format!("And {omitted_count} more problems."));
    }

    let error = Error::new(first_problem.code, lines.join("\n"));
    Err(Error { problems, ..error })
}

/// Returns the problem's message, prefixed with the task's key or number if there are several.
fn format_problem(problem: &Problem, tasks: &[Task]) -> String {
    let member_path: String = problem
        .field
        .split('/')
        .skip(1)
        .step_by(2)
        .map(|key| format!(":{}", truncate_to_line(key, 160)))
        .collect();
    if tasks.len() == 1 && member_path.is_empty() {
        return problem.message.clone();
    }

    let name = match &tasks[problem.task].task_key {
        Some(key) => truncate_to_line(key, 160),
        None => (problem.task + 1).to_string(),
    };
    format!("Task {name}{member_path}: {}", problem.message)
}
