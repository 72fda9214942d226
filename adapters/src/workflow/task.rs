//! Reads the value of each task key.

use std::path::Path;

use depute_actors::{Budget, Code, Items, Limits, MAX_PROMPT_BYTES, Repeat, Task, Timeout};
use serde_json::Value;

use crate::agents::suggest_tool_name;
use crate::document::{
    Entry, ErrorReport, Node, NodeKind, parse_boolean, quote_name, read_text_file,
};

pub(super) const TASK_KEYS: &[&str] = &[
    "prompt",
    "prompt_file",
    "model",
    "fallback",
    "depends_on",
    "runtime",
    "agent",
    "agent_name",
    "system",
    "tools",
    "disallowed_tools",
    "permissions",
    "required_capabilities",
    "artifacts",
    "isolation",
    "limits",
    "output_schema",
    "when",
    "join",
    "for_each",
    "repeat",
    "approval",
    "consensus",
    "best_of",
    "check",
    "protected_paths",
    "fail_if",
    "require_outcome",
    "setup",
    "env",
    "stdin",
    "run",
    "idempotent",
    "template",
    "tasks",
];
pub(super) const BUDGET_KEYS: &[&str] = &[
    "max_tool_calls",
    "max_requests",
    "max_tokens",
    "max_cost_usd",
];
pub(super) const LIMIT_KEYS: &[&str] = &[
    "max_turns",
    "max_tool_calls",
    "max_requests",
    "max_tokens",
    "max_cost_usd",
    "request_retries",
    "max_checks",
    "idle_timeout",
    "tool_timeout",
    "hard_timeout",
    "approval_timeout",
    "dependency_timeout",
];

/// Replaces a prompt, command or template whose problem is already reported, to avoid a second
/// error.
pub(super) const PLACEHOLDER_TEXT: &str = "...";

/// Applies `fields` to `task`. An invalid key leaves `task` unchanged.
pub(super) fn apply_fields(
    report: &mut ErrorReport,
    fields: &[&Entry],
    mut task: Task,
    directory: &Path,
) -> Task {
    for &field in fields {
        apply_field(report, field, &mut task, directory);
    }

    let mut prompt_fields = fields
        .iter()
        .filter(|field| field.key.starts_with("prompt"));
    if let Some(second_field) = prompt_fields.nth(1) {
        report.add_problem(
            second_field.line,
            "Both `prompt` and `prompt_file` are set. Remove one.",
        );
    }
    task
}

fn apply_field(
    report: &mut ErrorReport,
    field: &Entry,
    task: &mut Task,
    directory: &Path,
) -> Option<()> {
    match &*field.key {
        "prompt" => {
            task.prompt = report
                .read_string(field)
                .unwrap_or_else(|| PLACEHOLDER_TEXT.into())
        }
        "prompt_file" => {
            task.prompt = read_prompt_file(report, field, directory)
                .unwrap_or_else(|| PLACEHOLDER_TEXT.into())
        }
        "model" => task.model = Some(report.read_name(field)?),
        "fallback" => task.fallback = report.read_names(field)?,
        "depends_on" => task.depends_on = report.read_names(field)?,
        "runtime" => task.runtime = Some(report.read_name(field)?),
        "agent" => task.agent = Some(report.read_name(field)?),
        "agent_name" => task.agent_name = Some(report.read_name(field)?),
        "system" => task.system = Some(report.read_string(field)?),
        "tools" => task.tools = Some(read_tool_names(report, field)?),
        "disallowed_tools" => task.disallowed_tools = read_tool_names(report, field)?,
        "permissions" => task.permissions = Some(report.read_permissions(field)?),
        "required_capabilities" => {
            let names = ["read_workspace", "write_workspace", "network_search"];
            let items = field.value.as_items().iter();
            task.required_capabilities = items
                .filter_map(|item| report.read_enum(field, item, &names))
                .collect();
        }
        "artifacts" => task.artifacts = report.read_strings(field)?,
        "isolation" => {
            task.isolation = Some(report.read_enum(field, &field.value, &["worktree", "none"])?)
        }
        "limits" => read_limits(report, field, LIMIT_KEYS, &mut task.limits),
        "output_schema" => match field.value.kind {
            NodeKind::Map(_) => task.output_schema = Some(normalize_schema(field.value.to_json())),
            _ => {
                return report.add_type_error(
                    field,
                    "a JSON Schema, written as a map such as { type: object }",
                );
            }
        },
        "when" => task.when = Some(read_expression(report, field)?),
        "join" => task.join = report.read_enum(field, &field.value, &["all", "any", "settled"])?,
        "for_each" => {
            task.for_each = Some(match &field.value.kind {
                NodeKind::List(items) => {
                    Items::List(items.iter().map(Node::to_template_value).collect())
                }
                NodeKind::Map(_) => {
                    return report.add_type_error(
                        field,
                        "a list, or an expression that evaluates to a list",
                    );
                }
                _ => Items::Expression(read_expression(report, field)?),
            });
        }
        "repeat" => task.repeat = Some(read_repeat(report, field)?),
        "approval" => {
            let question = report.read_string(field)?;
            task.approval = match parse_boolean(&question) {
                Some(true) => Some("Start this task?".to_owned()),
                Some(false) => None,
                None => Some(question),
            };
        }
        "consensus" => task.consensus = report.read_names(field)?,
        "best_of" => task.best_of = report.read_names(field)?,
        "check" => task.check = report.read_strings(field)?,
        "protected_paths" => task.protected_paths = report.read_strings(field)?,
        "fail_if" => task.fail_if = Some(read_expression(report, field)?),
        "require_outcome" => task.require_outcome = Some(report.read_boolean(field)?),
        // An empty command cancels the one in `defaults`.
        "setup" => task.setup = Some(report.read_string(field)?).filter(|text| !text.is_empty()),
        "env" => {
            for variable in report.read_map(field) {
                if !variable.value.is_null()
                    && let Some(value) = report.read_string(variable)
                {
                    task.env.insert(variable.key.to_string(), value);
                }
            }
        }
        "stdin" => task.stdin = Some(report.read_string(field)?),
        "run" => {
            task.run = report
                .read_string(field)
                .or_else(|| Some(PLACEHOLDER_TEXT.into()))
        }
        "idempotent" => task.idempotent = report.read_boolean(field)?,
        "template" => {
            task.result_template = report
                .read_string(field)
                .or_else(|| Some(PLACEHOLDER_TEXT.into()))
        }
        // The caller reads the members of a group.
        _ => {}
    }
    Some(())
}

/// Reads a tool list. An unknown name is allowed, because hosts add tools. `Bash` or `shel` is an
/// error, because in `disallowed_tools` such a name would silently have no effect.
fn read_tool_names(report: &mut ErrorReport, field: &Entry) -> Option<Vec<String>> {
    let names = report.read_names(field)?;
    for name in &names {
        if name.contains([' ', '(']) || name.trim_end_matches('*').contains('*') {
            report.add_problem(
                field.line,
                format!(
                    "{} is not a tool. Use an unscoped tool name, with `*` only at the end.",
                    quote_name(name)
                ),
            );
        } else if let Some(suggestion) = suggest_tool_name(name) {
            report.add_problem(
                field.line,
                format!(
                    "{} is not a tool. Did you mean `{suggestion}`?",
                    quote_name(name)
                ),
            );
        }
    }
    Some(names)
}

pub(super) fn read_budget(report: &mut ErrorReport, entry: &Entry) -> Budget {
    let mut budget_limits = Limits::default();
    read_limits(report, entry, BUDGET_KEYS, &mut budget_limits);
    budget_limits.to_budget()
}

fn read_limits(report: &mut ErrorReport, entry: &Entry, known_keys: &[&str], limits: &mut Limits) {
    for field in report.read_fields(entry, &quote_name(&entry.key), known_keys) {
        match &*field.key {
            "max_turns" => limits.max_turns = report.read_integer(field, 1),
            "max_tool_calls" => limits.max_tool_calls = report.read_integer(field, 0),
            "max_requests" => limits.max_requests = report.read_integer(field, 1),
            "max_tokens" => limits.max_tokens = report.read_integer(field, 1),
            "max_cost_usd" => limits.max_cost_usd = report.read_usd_amount(field),
            "request_retries" => limits.request_retries = report.read_integer(field, 0),
            "max_checks" => limits.max_checks = report.read_integer(field, 1),
            "idle_timeout" => limits.idle_timeout = read_timeout(report, field),
            "tool_timeout" => limits.tool_timeout = read_timeout(report, field),
            "hard_timeout" => limits.hard_timeout = read_timeout(report, field),
            "approval_timeout" => limits.approval_timeout = read_timeout(report, field),
            _ => limits.dependency_timeout = read_timeout(report, field),
        }
    }
}

fn read_timeout(report: &mut ErrorReport, field: &Entry) -> Option<Timeout> {
    // The text is lowercased because humantime parses `5M` as five months.
    let text = field
        .value
        .as_str()
        .map(|text| text.trim().to_lowercase())
        .unwrap_or_default();
    let value = text.parse().map_or(Value::String(text), Value::Number);
    let expected = "a positive duration of at most one year, like 90s or 5m";
    serde_json::from_value(value)
        .ok()
        .or_else(|| report.add_type_error(field, expected))
}

fn read_repeat(report: &mut ErrorReport, entry: &Entry) -> Option<Repeat> {
    let expected_type = "like { until: EXPRESSION, max: 3 }, with both keys";
    if !matches!(entry.value.kind, NodeKind::Map(_)) {
        return report.add_type_error(entry, expected_type);
    }

    let mut until = None;
    let mut max = None;
    for field in report.read_fields(entry, "`repeat`", &["until", "max"]) {
        match &*field.key {
            "until" => until = Some(read_expression(report, field)),
            _ => max = Some(report.read_integer(field, 1)),
        }
    }
    let (until, max) = until
        .zip(max)
        .or_else(|| report.add_type_error(entry, expected_type))?;
    // An invalid `until` or `max` is already reported. A placeholder value keeps the template
    // variable `previous` defined for the prompt.
    Some(Repeat {
        until: until.unwrap_or_else(|| "true".into()),
        max: max.unwrap_or(1),
    })
}

/// Reads an expression, and converts a boolean word such as `yes` to `true` or `false`.
fn read_expression(report: &mut ErrorReport, field: &Entry) -> Option<String> {
    let text = report.read_name(field)?;
    Some(parse_boolean(&text).map_or(text, |constant| constant.to_string()))
}

/// Converts null under `type`, as in `type: [string, null]`, to the JSON Schema type `"null"`.
fn normalize_schema(mut value: Value) -> Value {
    fn replace_null_types(value: &mut Value, is_type: bool) {
        match value {
            Value::Null if is_type => *value = "null".into(),
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| replace_null_types(item, is_type)),
            Value::Object(members) => members
                .iter_mut()
                .filter(|(key, _)| !matches!(key.as_str(), "const" | "enum"))
                .for_each(|(key, member)| replace_null_types(member, key == "type")),
            _ => {}
        }
    }
    replace_null_types(&mut value, false);
    value
}

/// Reads a prompt file, which must be a non-hidden file below `directory`. A workflow may be
/// untrusted, and must not send the user's other files to a provider.
fn read_prompt_file(report: &mut ErrorReport, field: &Entry, directory: &Path) -> Option<String> {
    let path = directory.join(report.read_name(field)?);
    if let (Ok(canonical_path), Ok(directory)) = (path.canonicalize(), directory.canonicalize()) {
        let is_hidden = |relative_path: &Path| {
            relative_path
                .iter()
                .any(|component| component.as_encoded_bytes().starts_with(b"."))
        };
        if canonical_path
            .strip_prefix(directory)
            .map_or(true, is_hidden)
            || !canonical_path.is_file()
        {
            let remedy = "Pass any other file as an input: --input NAME=@FILE";
            return report.add_type_error(
                field,
                &format!("a file in or below the workflow's directory, not hidden. {remedy}"),
            );
        }
    }

    let text = read_text_file(&path, MAX_PROMPT_BYTES as u64, Code::InvalidSubagentSpec);
    text.map_err(|error| report.add_problem(field.line, error.message))
        .ok()
}
