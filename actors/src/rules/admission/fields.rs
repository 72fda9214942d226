//! Validates the fields of one task, except for its templates and expressions.

use std::path::{Component, Path};

use super::reporter::ProblemReporter;
use crate::domain::{
    Code, CommandApproval, Isolation, MAX_PROMPT_BYTES, MAX_ROUNDS, Route, Task, TaskKind,
};
use crate::rules::{schema, template};
use crate::text::truncate_to_line;

const MAX_KEY_BYTES: usize = 160;
const MAX_NAME_BYTES: usize = 200;
const MAX_ROUTE_COUNT: usize = 32;

/// True if `text` is a valid `workflow_id` or `task_key`.
pub fn is_valid_key(text: &str) -> bool {
    let is_key_character =
        |character: char| character.is_ascii_alphanumeric() || "._:-".contains(character);

    (1..=MAX_KEY_BYTES).contains(&text.len())
        && text.starts_with(|character: char| character.is_ascii_alphanumeric())
        && text.chars().all(is_key_character)
}

pub(super) fn check_fields(task: &Task, reporter: &mut ProblemReporter) {
    check_kind(task, reporter);
    check_routes("fallback", &task.fallback, reporter);
    check_routes("consensus", &task.consensus, reporter);
    check_routes("best_of", &task.best_of, reporter);
    check_text_fields(task, reporter);
    check_limits(task, reporter);
    check_group_fields(task, reporter);
    check_artifacts(task, reporter);
    check_output_schema(task, reporter);
}

/// Reports each key that the kind of `task` does not take.
fn check_kind(task: &Task, reporter: &mut ProblemReporter) {
    if task.command_approval == CommandApproval::Gate {
        let message = "command_approval cannot be gate, which is reserved for depute.";
        reporter.report_invalid_field("command_approval", message);
    }

    let kind = task.get_kind();
    if kind == TaskKind::Prompt && !task.idempotent {
        return;
    }

    let fields = serde_json::json!(task);
    for field in fields.as_object().into_iter().flat_map(|map| map.keys()) {
        let key = match field.as_str() {
            "template" | "workflow_id" | "task_key" | "command_approval" => continue,
            "prompt" if task.prompt.is_empty() => continue,
            "result_template" => "template",
            key => key,
        };
        if !kind.accepts_key(key) {
            let message = format!(
                "`{key}` is not a key of {}. Remove it.",
                kind.describe_task()
            );
            reporter.report_invalid_field(key, message);
        }
    }
}

/// Checks the keys of a task that is not a member of a group.
pub(super) fn check_keys(task: &Task, reporter: &mut ProblemReporter) {
    if let Some(key) = &task.workflow_id {
        check_key_syntax("workflow_id", key, reporter);
    }
    if let Some(key) = &task.task_key {
        check_key_syntax("task_key", key, reporter);
    }
    for key in &task.depends_on {
        check_key_syntax("depends_on", key, reporter);
    }

    if task.workflow_id.is_none() && (task.task_key.is_some() || !task.depends_on.is_empty()) {
        let message = "task_key and depends_on require a workflow_id. \
                       Use the same workflow_id for related tasks.";
        reporter.report_problem("workflow_id", Code::InvalidDependencySpec, message);
    }
}

fn check_key_syntax(field: &str, key: &str, reporter: &mut ProblemReporter) {
    if !is_valid_key(key) {
        let key = truncate_to_line(key, 200);
        let message = format!(
            "{key:?} is not a key. Use 1 to {MAX_KEY_BYTES} characters of A-Za-z0-9._:- and start \
             with a letter or digit."
        );
        reporter.report_problem(field, Code::InvalidDependencySpec, message);
    }
}

fn check_routes(field: &str, routes: &[String], reporter: &mut ProblemReporter) {
    for route in routes {
        if let Err(error) = route.parse::<Route>() {
            reporter.report_problem(field, error.code, error.message);
        }
    }
}

fn check_text_fields(task: &Task, reporter: &mut ProblemReporter) {
    if task.get_kind() == TaskKind::Prompt && task.prompt.trim().is_empty() {
        reporter.report_invalid_field("prompt", "The prompt is empty. Describe the child's task.");
    }

    let system = task.system.as_deref().unwrap_or_default();
    for (field, text) in [
        ("prompt", task.prompt.as_str()),
        ("system", system),
        (
            "template",
            task.result_template.as_deref().unwrap_or_default(),
        ),
        ("stdin", task.stdin.as_deref().unwrap_or_default()),
    ] {
        if text.len() > MAX_PROMPT_BYTES {
            let message = format!(
                "{field} exceeds the limit of {} MiB, got {} bytes. Move the data to a file for \
                 the child.",
                MAX_PROMPT_BYTES >> 20,
                text.len()
            );
            reporter.report_invalid_field(field, message);
        }
    }

    let name_bytes = task.display_name().len();
    if name_bytes > MAX_NAME_BYTES {
        let message = format!(
            "agent_name exceeds {MAX_NAME_BYTES} bytes, got {name_bytes}. Shorten the name."
        );
        reporter.report_invalid_field("agent_name", message);
    }
}

fn check_limits(task: &Task, reporter: &mut ProblemReporter) {
    if task.limits.max_turns == Some(0) {
        reporter.report_invalid_field("limits", "max_turns must be at least 1, got 0.");
    }
    if task.limits.max_checks == Some(0) {
        reporter.report_invalid_field("limits", "max_checks must be at least 1, got 0.");
    }
    if let Some(cost) = task.limits.max_cost_usd
        && (!cost.is_finite() || cost < 0.0)
    {
        let message = format!("max_cost_usd must be a finite number, 0 or more, got {cost}.");
        reporter.report_invalid_field("limits", message);
    }
}

/// Checks every group key, not only the one that determines the run's kind, since members inherit
/// the others.
fn check_group_fields(task: &Task, reporter: &mut ProblemReporter) {
    if let Some(repeat) = &task.repeat
        && !(1..=MAX_ROUNDS).contains(&repeat.max)
    {
        let message = format!(
            "repeat.max must be from 1 to {MAX_ROUNDS}, got {}.",
            repeat.max
        );
        reporter.report_invalid_field("repeat", message);
    }

    for (field, routes) in [("consensus", &task.consensus), ("best_of", &task.best_of)] {
        let route_count = routes.len();
        if route_count == 1 || route_count > MAX_ROUTE_COUNT {
            let message = format!(
                "{field} must have 2 to {MAX_ROUTE_COUNT} routes, got {route_count}. \
                 For a single route, use model."
            );
            reporter.report_invalid_field(field, message);
        }
    }

    if !task.best_of.is_empty() && !task.consensus.is_empty() {
        let message = "Both best_of and consensus are set. Remove one.";
        reporter.report_invalid_field("best_of", message);
    }
    if !task.best_of.is_empty() && task.isolation == Some(Isolation::None) {
        let message = "best_of gives each route a worktree. Remove `isolation: none`.";
        reporter.report_invalid_field("isolation", message);
    }
    if !task.consensus.is_empty() && task.output_schema.is_some() {
        let message = "A consensus has a fixed output schema (answer, agreements, disagreements). \
                       Remove output_schema.";
        reporter.report_invalid_field("output_schema", message);
    }
}

fn check_artifacts(task: &Task, reporter: &mut ProblemReporter) {
    for artifact in &task.artifacts {
        let path = Path::new(artifact);
        if task.template && template::has_tags(artifact) {
            let message = format!(
                "The artifact {path:?} is not rendered as a template. Use a literal path, such as \
                 its parent directory."
            );
            reporter.report_invalid_field("artifacts", message);
        }

        let has_parent_component = path
            .components()
            .any(|component| component == Component::ParentDir);
        if path.is_empty() || path.is_absolute() || has_parent_component {
            let message = format!(
                "The artifact {path:?} is not within the workspace. Use a relative path without \
                 `..`."
            );
            reporter.report_invalid_field("artifacts", message);
        }
    }
}

fn check_output_schema(task: &Task, reporter: &mut ProblemReporter) {
    if let Some(output_schema) = &task.output_schema
        && let Err(reason) = schema::compile_schema(output_schema)
    {
        let message = format!(
            "output_schema is not a valid JSON Schema: {reason}. A $ref may only point within \
             the schema."
        );
        reporter.report_invalid_field("output_schema", message);
    }
}
