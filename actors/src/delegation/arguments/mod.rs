//! Parses a model's tool arguments. Malformed input is coerced if it has exactly one plausible
//! meaning, and is rejected otherwise.

mod coercion;
#[cfg(test)]
mod tests;

use std::mem;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

pub(super) use self::coercion::build_argument_error;
use self::coercion::{
    JsonObject, build_type_error, coerce_list, coerce_object, coerce_string, decode_nested_json,
    take_number, take_string,
};
use super::specs::{CANCEL_TOOL, LIST_TOOL, SPAWN_TOOL, WAIT_TOOL, build_task_properties};
use crate::domain::{Error, Problem, Result, Task, TaskKind};
use crate::rules::admission::{MAX_GROUP_DEPTH, ensure_no_problems};
use crate::text::{find_closest_match, truncate_to_line};

/// The argument names that are accepted for run ids.
const ID_ARGUMENT_NAMES: [&str; 6] = [
    "logical_run_ids",
    "logical_run_id",
    "run_ids",
    "run_id",
    "ids",
    "id",
];

/// A parsed call of a delegation tool. Run ids are not yet resolved.
#[derive(Debug, PartialEq)]
pub(super) enum DelegationCall {
    Spawn {
        entries: Vec<SpawnEntry>,
        timeout: Option<Duration>,
    },
    Wait {
        ids: Vec<String>,
        timeout: Option<Duration>,
    },
    Read {
        id: String,
        offset: usize,
    },
    List(ListQuery),
    Cancel {
        id: String,
    },
}

/// One element of the `tasks` argument.
#[derive(Debug, PartialEq)]
pub(super) struct SpawnEntry {
    /// The new task, or the overrides of a retry.
    pub task: Task,
    /// The `logical_run_id` of the run to retry.
    pub retry_id: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct ListQuery {
    /// The only list to return. `None` selects all lists.
    show: Option<String>,
    /// A lowercase substring that each row must contain.
    pub filter: String,
    /// The number of rows to skip.
    pub offset: usize,
}

impl ListQuery {
    pub fn includes_list(&self, list_name: &str) -> bool {
        self.show.as_ref().is_none_or(|show| show == list_name)
    }
}

pub(super) fn parse_call(tool: &str, arguments: Value) -> Result<DelegationCall> {
    let mut fields = if arguments.is_null() {
        JsonObject::new()
    } else {
        coerce_object("The arguments", arguments)?
    };

    match tool {
        SPAWN_TOOL => {
            let timeout = take_timeout(&mut fields)?;
            let entries = take_spawn_entries(&mut fields)?;
            reject_remaining_fields(&fields, &["tasks", "wait_seconds"])?;
            Ok(DelegationCall::Spawn { entries, timeout })
        }
        WAIT_TOOL => {
            let ids = take_ids(&mut fields)?;
            let timeout = take_timeout(&mut fields)?;
            reject_remaining_fields(&fields, &["logical_run_ids", "wait_seconds"])?;
            Ok(DelegationCall::Wait { ids, timeout })
        }
        LIST_TOOL => {
            let call = take_list_call(&mut fields)?;
            reject_remaining_fields(&fields, &["logical_run_id", "show", "filter", "offset"])?;
            Ok(call)
        }
        CANCEL_TOOL => {
            let Some(id) = take_single_id(&mut fields)? else {
                return Err(build_argument_error(
                    "Specify the logical_run_id of the run to cancel.",
                ));
            };
            reject_remaining_fields(&fields, &["logical_run_id"])?;
            Ok(DelegationCall::Cancel { id })
        }
        _ => Err(build_unknown_name_error(
            "tool",
            tool,
            &[SPAWN_TOOL, WAIT_TOOL, LIST_TOOL, CANCEL_TOOL],
        )),
    }
}

/// Fails if `fields` is not empty, and suggests one of `valid_names`.
fn reject_remaining_fields(fields: &JsonObject, valid_names: &[&str]) -> Result<()> {
    match fields.keys().next() {
        Some(name) => Err(build_unknown_name_error("argument", name, valid_names)),
        None => Ok(()),
    }
}

fn build_unknown_name_error(category: &str, name: &str, valid_names: &[&str]) -> Error {
    let hint = match find_closest_match(name, valid_names.iter().copied()) {
        Some(suggestion) => format!("Did you mean {suggestion}?"),
        None => format!("Valid names: {}.", valid_names.join(", ")),
    };
    let name = truncate_to_line(name, 60);
    build_argument_error(format!("There is no {category} {name:?}. {hint}"))
}

/// Removes `wait_seconds`. A value that overflows `Duration` means no timeout.
fn take_timeout(fields: &mut JsonObject) -> Result<Option<Duration>> {
    let seconds = take_number(fields, "wait_seconds")?;
    Ok(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
}

fn take_ids(fields: &mut JsonObject) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for name in ID_ARGUMENT_NAMES {
        let Some(value) = fields.shift_remove(name) else {
            continue;
        };
        for id in coerce_list(name, value)? {
            ids.push(coerce_string("A logical_run_id", id)?);
        }
    }
    Ok(ids)
}

fn take_single_id(fields: &mut JsonObject) -> Result<Option<String>> {
    let mut ids = take_ids(fields)?;
    if ids.len() > 1 {
        return Err(build_argument_error(format!(
            "Specify one logical_run_id per call, got {}.",
            ids.len()
        )));
    }
    Ok(ids.pop())
}

fn take_list_call(fields: &mut JsonObject) -> Result<DelegationCall> {
    let id = take_single_id(fields)?;
    let offset = take_number(fields, "offset")?.unwrap_or(0.0) as usize;
    let show = take_string(fields, "show")?;
    let filter = take_string(fields, "filter")?
        .unwrap_or_default()
        .to_lowercase();

    if let Some(id) = id {
        return Ok(DelegationCall::Read { id, offset });
    }
    match show.as_deref() {
        None if offset > 0 => Err(build_argument_error(
            "offset requires logical_run_id or show, to select what to page.",
        )),
        None | Some("runs" | "routes" | "agents") => Ok(DelegationCall::List(ListQuery {
            show,
            filter,
            offset,
        })),
        Some(other) => Err(build_type_error(
            "show",
            "runs, routes or agents",
            &other.into(),
        )),
    }
}

fn take_spawn_entries(fields: &mut JsonObject) -> Result<Vec<SpawnEntry>> {
    let values = match fields.shift_remove("tasks") {
        Some(value) => coerce_list("tasks", value)?,
        // The model has sent one task's fields as the top-level arguments.
        None if ["prompt", "run", "template", "logical_run_id"]
            .iter()
            .any(|name| fields.contains_key(*name)) =>
        {
            vec![mem::take(fields).into()]
        }
        None => Vec::new(),
    };
    if values.is_empty() {
        let example = r#"{"tasks": [{"prompt": "…", "model": "provider/model"}]}"#;
        return Err(build_argument_error(format!(
            "Specify at least one task: {example}."
        )));
    }

    let default_workflow_id = take_string(fields, "workflow_id")?;
    let properties = build_task_properties();
    let mut entries = Vec::new();
    let mut problems = Vec::new();
    for (index, value) in values.into_iter().enumerate() {
        let mut entry = parse_spawn_entry(index, 0, value, &properties, &mut problems)?;
        if entry.task.workflow_id.is_none() {
            entry.task.workflow_id = default_workflow_id.clone();
        }
        entries.push(entry);
    }

    let tasks: Vec<Task> = entries.iter().map(|entry| entry.task.clone()).collect();
    ensure_no_problems(problems, &tasks)?;
    Ok(entries)
}

/// Parses the valid fields of the task at `index`, and appends a problem for each invalid field.
/// `depth` is the number of groups that enclose `value`.
fn parse_spawn_entry(
    index: usize,
    depth: usize,
    value: Value,
    properties: &Value,
    problems: &mut Vec<Problem>,
) -> Result<SpawnEntry> {
    let fields = match coerce_object("A task", value) {
        Ok(fields) => fields,
        Err(error) => {
            problems.push(error.into_problem(index, "tasks"));
            JsonObject::new()
        }
    };

    let mut valid_fields = JsonObject::new();
    let mut retry_id = None;
    let mut members = Vec::new();
    for (name, value) in fields {
        match coerce_task_field(properties, &name, value, depth) {
            Ok(Value::Array(values)) if name == "tasks" => {
                for value in values {
                    let member = parse_spawn_entry(index, depth + 1, value, properties, problems)?;
                    members.push(member.task);
                }
            }
            Ok(text) if name == "template" => {
                valid_fields.insert("result_template".to_owned(), text);
            }
            Ok(Value::String(id)) if name == "logical_run_id" => retry_id = Some(id),
            Ok(value) => {
                valid_fields.insert(name, value);
            }
            Err(error) => problems.push(error.into_problem(index, &truncate_to_line(&name, 60))),
        }
    }

    let mut task =
        Task::deserialize(valid_fields).map_err(|error| build_argument_error(error.to_string()))?;
    task.tasks = members;
    // Admission rejects every other text in a task of this kind.
    task.template = task.get_kind() == TaskKind::Template;
    Ok(SpawnEntry { task, retry_id })
}

/// Coerces `value` to the type of the [`Task`] field `name`. Only the fields in `properties` are
/// accepted, so a model cannot set a start condition or a gate, or approve a command.
fn coerce_task_field(properties: &Value, name: &str, value: Value, depth: usize) -> Result<Value> {
    let Some(json_type) = properties[name]["type"].as_str() else {
        let valid_names: Vec<_> = properties
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
            .collect();
        return Err(build_unknown_name_error("task key", name, &valid_names));
    };

    let value = match json_type {
        "array" => coerce_list(name, value)?.into(),
        "object" => match decode_nested_json(value) {
            object @ Value::Object(_) => object,
            other => return Err(build_type_error(name, "a JSON object", &other)),
        },
        "boolean" => match value.as_str().map(str::parse) {
            Some(Ok(boolean)) => Value::Bool(boolean),
            _ => value,
        },
        _ if value.is_string() => value,
        _ => return Err(build_type_error(name, "a string", &value)),
    };
    match name {
        "logical_run_id" if depth > 0 => {
            return Err(build_argument_error(
                "A member of a new group cannot have a logical_run_id. Retry that run as a task of \
                 its own.",
            ));
        }
        "tasks" if depth == MAX_GROUP_DEPTH && value != Value::Array(Vec::new()) => {
            return Err(build_argument_error(format!(
                "Groups can be nested at most {MAX_GROUP_DEPTH} levels deep."
            )));
        }
        "logical_run_id" | "tasks" | "template" => return Ok(value),
        _ => {}
    }

    // Deserializing the field separately attributes an error to the field `name`.
    let single_field = JsonObject::from_iter([(name.to_owned(), value.clone())]);
    if let Err(error) = Task::deserialize(Value::Object(single_field)) {
        let reason = truncate_to_line(&error.to_string(), 400);
        return Err(build_argument_error(format!("In {name}: {reason}.")));
    }
    Ok(value)
}
