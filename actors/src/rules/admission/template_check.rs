//! Validates a task's templates and expressions before anything runs.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use minijinja::context;
use serde_json::{Map, Value};

use super::reporter::ProblemReporter;
use crate::domain::{Items, Task};
use crate::rules::template;
use crate::text::{find_closest_match, format_truncated_list};

/// The attributes of a result that `repeat.until` also has as variables.
const RESULT_FIELDS: [&str; 3] = ["status", "summary", "output"];
/// With `RESULT_FIELDS`, the variables that are defined only at run time.
const RUNTIME_VARIABLES: [&str; 5] = ["tasks", "item", "index", "previous", "round"];
const BRACKET_HINT: &str = "write it in brackets";

/// The variables that the enclosing groups of a task define.
#[derive(Default)]
pub(super) struct Scope<'a> {
    /// The number of enclosing groups.
    pub depth: usize,
    task_keys: Vec<&'a str>,
    has_item: bool,
    has_round: bool,
    /// True if a group's `when` may guard its members against inputs on which they would fail.
    is_conditional: bool,
}

impl<'a> Scope<'a> {
    /// Returns the scope of the members of `group`, which is a task in this scope.
    pub fn enter_group(&self, group: &'a Task) -> Self {
        let mut task_keys = self.task_keys.clone();
        task_keys.extend(group.depends_on.iter().map(String::as_str));
        Self {
            depth: self.depth + 1,
            task_keys,
            has_item: self.has_item || group.for_each.is_some(),
            has_round: self.has_round || group.repeat.is_some(),
            is_conditional: self.is_conditional || group.when.is_some(),
        }
    }
}

/// The session's `inputs`, with a lazily built template context that contains only them.
pub(super) struct SessionInputs<'a> {
    values: &'a Map<String, Value>,
    context: OnceCell<minijinja::Value>,
}

impl<'a> SessionInputs<'a> {
    pub fn new(values: &'a Map<String, Value>) -> Self {
        Self {
            values,
            context: OnceCell::new(),
        }
    }

    fn context(&self) -> &minijinja::Value {
        self.context
            .get_or_init(|| context! { inputs => template::convert_to_jinja(self.values) })
    }
}

/// The template context of a dry run. Jinja's static analysis omits a variable that is only sliced,
/// so this context records whether a run-time variable was read.
#[derive(Debug)]
struct DryRunContext {
    variables: minijinja::Value,
    has_read_runtime_variable: AtomicBool,
}

impl minijinja::value::Object for DryRunContext {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        if let Some(name) = key.as_str()
            && (RUNTIME_VARIABLES.contains(&name) || RESULT_FIELDS.contains(&name))
        {
            self.has_read_runtime_variable
                .store(true, Ordering::Relaxed);
        }
        self.variables
            .get_item(key)
            .ok()
            .filter(|value| !value.is_undefined())
    }
}

/// Reports syntax errors, unknown variables and the evaluation errors that depend only on `inputs`.
pub(super) fn check_templates(
    task: &Task,
    scope: &Scope,
    inputs: &SessionInputs,
    reporter: &mut ProblemReporter,
) {
    let mut report_error = |field: &str, reason: String| {
        reporter.report_invalid_field(field, format!("In {field}, {reason}."));
    };

    if let Some(items @ Items::List(_)) = &task.for_each
        && let Err(reason) = template::evaluate_items(items, inputs.context())
    {
        report_error("for_each", reason);
    }

    let mut is_skipped = scope.is_conditional;
    for (field, source) in list_sources(task) {
        let paths = match template::find_references(source, is_template_field(field)) {
            Ok(paths) => paths,
            Err(reason) => {
                report_error(field, reason);
                continue;
            }
        };

        let mut path_errors: Vec<String> = paths
            .iter()
            .filter_map(|path| check_path(path, field, task, scope, inputs).err())
            .collect();
        // `tasks.my-key` parses as a subtraction, whose right operand causes a spurious error.
        if path_errors
            .iter()
            .any(|reason| reason.contains(BRACKET_HINT))
        {
            path_errors.retain(|reason| reason.contains(BRACKET_HINT));
        }

        // A source that reads only `inputs` is evaluated now, so that a task that would exceed the
        // fuel limit or the item limit never starts.
        let reads_only_inputs = paths.iter().all(|path| path[0] == "inputs");
        if path_errors.is_empty() && !is_skipped && reads_only_inputs {
            match evaluate_dry_run(field, source, task, inputs) {
                Some(Ok(false)) if field == "when" => is_skipped = true,
                Some(Err(reason)) => report_error(field, reason),
                Some(Ok(_)) | None => {}
            }
        }

        for reason in path_errors {
            report_error(field, reason);
        }
    }
}

fn is_template_field(field: &str) -> bool {
    matches!(
        field,
        "prompt" | "system" | "approval" | "template" | "env" | "stdin"
    )
}

/// Returns the field name and source text of each expression and template in `task`. `when` is
/// first, because it may guard the others against inputs on which they would fail.
fn list_sources(task: &Task) -> Vec<(&'static str, &str)> {
    let mut sources = Vec::new();
    if let Some(source) = &task.when {
        sources.push(("when", source.as_str()));
    }
    if let Some(Items::Expression(source)) = &task.for_each {
        sources.push(("for_each", source));
    }
    if let Some(repeat) = &task.repeat {
        sources.push(("repeat", &repeat.until));
    }
    if let Some(source) = &task.fail_if {
        sources.push(("fail_if", source));
    }

    if task.template {
        let variables = task.env.values().map(|value| ("env", Some(value)));
        for (field, text) in [
            ("prompt", Some(&task.prompt)),
            ("system", task.system.as_ref()),
            ("approval", task.approval.as_ref()),
            ("template", task.result_template.as_ref()),
            ("stdin", task.stdin.as_ref()),
        ]
        .into_iter()
        .chain(variables)
        {
            if let Some(source) = text
                && template::has_tags(source)
            {
                sources.push((field, source));
            }
        }
    }
    sources
}

/// Evaluates `source` with only `inputs` defined. The value is a condition's result, or true for a
/// template or a list. Returns `None` if the evaluation read a run-time variable.
fn evaluate_dry_run(
    field: &str,
    source: &str,
    task: &Task,
    inputs: &SessionInputs,
) -> Option<Result<bool, String>> {
    let dry_run = Arc::new(DryRunContext {
        variables: inputs.context().clone(),
        has_read_runtime_variable: AtomicBool::new(false),
    });
    let context = minijinja::Value::from_dyn_object(dry_run.clone());

    let result = if field == "for_each"
        && let Some(items) = &task.for_each
    {
        template::evaluate_items(items, &context).map(|_| true)
    } else if is_template_field(field) {
        template::render_template(source, &context, &Cell::default()).map(|_| true)
    } else {
        template::evaluate_condition(source, &context)
    };

    if dry_run.has_read_runtime_variable.load(Ordering::Relaxed) {
        None
    } else {
        Some(result)
    }
}

/// Checks that the variable `path` will be defined when `field` is evaluated.
fn check_path(
    path: &[String],
    field: &str,
    task: &Task,
    scope: &Scope,
    inputs: &SessionInputs,
) -> Result<(), String> {
    check_segment(
        path,
        0,
        &list_variables(field, task, scope),
        "a variable that is defined here",
    )?;

    match path.first().map(String::as_str) {
        Some("inputs") => {
            let input_names: Vec<&str> = inputs.values.keys().map(String::as_str).collect();
            check_segment(path, 1, &input_names, "one of the inputs")
        }
        Some("tasks") => {
            let mut task_keys: Vec<&str> = task.depends_on.iter().map(String::as_str).collect();
            task_keys.extend(&scope.task_keys);
            if field == "repeat" {
                let round_tasks = std::iter::once(task).chain(&task.tasks);
                task_keys.extend(round_tasks.filter_map(|task| task.task_key.as_deref()));
            }
            check_segment(path, 1, &task_keys, "listed in depends_on")?;
            check_segment(path, 2, template::RESULT_ATTRIBUTES, "a field of a result")
        }
        Some("previous") => {
            check_segment(path, 1, template::RESULT_ATTRIBUTES, "a field of a result")
        }
        _ => Ok(()),
    }
}

/// Returns the top-level variables that are defined in `field`.
fn list_variables(field: &str, task: &Task, scope: &Scope) -> Vec<&'static str> {
    let is_evaluated_per_member = !matches!(field, "when" | "for_each" | "approval");
    let mut variables = vec!["inputs", "tasks"];
    if scope.has_item || (is_evaluated_per_member && task.for_each.is_some()) {
        variables.extend(["item", "index"]);
    }
    if scope.has_round || (is_evaluated_per_member && task.repeat.is_some()) {
        variables.extend(["previous", "round"]);
    }
    match field {
        "repeat" => variables.extend(RESULT_FIELDS),
        "fail_if" => variables.extend(["summary", "output"]),
        _ => {}
    }
    variables
}

/// Checks that `path[index]`, if it exists, is in `valid_names`, which `description` describes.
fn check_segment(
    path: &[String],
    index: usize,
    valid_names: &[&str],
    description: &str,
) -> Result<(), String> {
    let Some(segment) = path.get(index) else {
        return Ok(());
    };
    if valid_names.contains(&segment.as_str()) {
        return Ok(());
    }

    let hint = match find_closest_match(segment, valid_names.iter().copied()) {
        Some(suggestion) if suggestion.contains(['-', '.', ':']) => {
            format!("{BRACKET_HINT}, as ['{suggestion}']")
        }
        Some(suggestion) => format!("did you mean `{suggestion}`"),
        None if valid_names.is_empty() => "no names are defined".to_owned(),
        None => format!("valid names: {}", format_truncated_list(valid_names)),
    };
    let full_path = path.join(".");
    Err(format!(
        "`{full_path}` is unknown: `{segment}` is not {description} ({hint})"
    ))
}
