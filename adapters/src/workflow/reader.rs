//! Builds tasks from their entries: determines each one's kind, applies `defaults` and reads the
//! members of groups.

use std::path::Path;

use depute_actors::text::find_closest_match;
use depute_actors::{Join, Result, Task, TaskKind};

use super::task::{PLACEHOLDER_TEXT, TASK_KEYS, apply_fields};
use crate::document::{Entry, ErrorReport, NodeKind, quote_name};

/// Maximum total size of the tasks, with `defaults` and prompt files copied into each.
const MAX_EXPANDED_BYTES: usize = 512 << 20;

pub(super) const INVALID_TASKS_MESSAGE: &str =
    "`tasks` must be a map of at least one task, like `NAME: { prompt: TEXT }`.";

const KINDS: [TaskKind; 4] = [
    TaskKind::Prompt,
    TaskKind::Run,
    TaskKind::Template,
    TaskKind::Group,
];

/// Reads the tasks of one file.
pub(super) struct TaskReader<'a> {
    report: &'a mut ErrorReport,
    directory: &'a Path,
    /// The keys and the defaults of each of [`KINDS`].
    kinds: [(Vec<&'static str>, Task); 4],
    /// The kind of a task that has no key which determines one.
    default_kind: TaskKind,
    default_bytes: usize,
    total_bytes: usize,
}

impl<'a> TaskReader<'a> {
    /// Creates a reader whose tasks start from `base_task` and the `defaults` of their kind.
    pub fn new(
        report: &'a mut ErrorReport,
        directory: &'a Path,
        base_task: &Task,
        defaults: Option<&Entry>,
    ) -> Self {
        let mut keys = TASK_KEYS.to_vec();
        keys.retain(|key| *key != "tasks");
        let fields =
            defaults.map_or_default(|entry| report.read_fields(entry, "`defaults`", &keys));

        // This reports each problem once. The passes below repeat them.
        apply_fields(report, &fields, Task::default(), directory);
        let mut discarded_report = report.clone();
        let kinds = KINDS.map(|kind| {
            let mut keys = TASK_KEYS.to_vec();
            keys.retain(|key| kind.accepts_key(key));
            let mut fields = fields.clone();
            fields.retain(|field| kind.accepts_key(&field.key));

            let task = apply_fields(&mut discarded_report, &fields, base_task.clone(), directory);
            (keys, task)
        });

        Self {
            report,
            directory,
            kinds,
            default_kind: defaults.and_then(find_kind).unwrap_or_default(),
            default_bytes: defaults.map_or(0, |entry| entry.value.expanded_bytes),
            total_bytes: 0,
        }
    }

    /// Reads a top-level task. Fails only if the tasks exceed their size limit.
    pub fn read_task(&mut self, entry: &Entry) -> Result<Task> {
        self.read_entry(entry, false)
    }

    fn read_entry(&mut self, entry: &Entry, is_member: bool) -> Result<Task> {
        let kind = find_kind(entry).unwrap_or(self.default_kind);
        let index = KINDS.iter().position(|other| *other == kind);
        let (keys, defaults) = &self.kinds[index.expect("`KINDS` has every kind")];

        let mut task = Task {
            task_key: Some(entry.key.to_string()),
            ..defaults.clone()
        };
        if is_member {
            task = remove_top_level_defaults(task);
        }

        if let NodeKind::Map(_) | NodeKind::Null = entry.value.kind {
            let fields = select_fields(self.report, entry, kind, keys);
            task = apply_fields(self.report, &fields, task, self.directory);
            if let Some(members) = fields.iter().find(|field| &*field.key == "tasks") {
                self.read_members(members, &mut task)?;
            }
        } else {
            let expected_type = "a map of task keys, like { prompt: TEXT }";
            self.report.add_type_error::<()>(entry, expected_type);
            if kind == TaskKind::Prompt {
                task.prompt = PLACEHOLDER_TEXT.into();
            }
        }

        if kind == TaskKind::Prompt && task.prompt.trim().is_empty() {
            self.report_missing_prompt(entry);
            task.prompt = PLACEHOLDER_TEXT.into();
        }
        self.count_bytes(entry, &task)?;
        Ok(task)
    }

    fn read_members(&mut self, field: &Entry, group: &mut Task) -> Result<()> {
        for entry in field.value.as_entries() {
            group.tasks.push(self.read_entry(entry, true)?);
        }
        if group.tasks.is_empty() {
            self.report.add_problem(field.line, INVALID_TASKS_MESSAGE);
            group.result_template = Some(PLACEHOLDER_TEXT.into());
        }
        Ok(())
    }

    fn report_missing_prompt(&mut self, entry: &Entry) {
        let has_misspelled_prompt_key = entry
            .value
            .as_entries()
            .iter()
            .filter(|field| !TASK_KEYS.contains(&&*field.key))
            .filter_map(|field| find_closest_match(&field.key, TASK_KEYS.iter().copied()))
            .any(|key| key.starts_with("prompt"));

        if !has_misspelled_prompt_key {
            let message = format!(
                "{} has no prompt. Add `prompt` or `prompt_file`, or else `run`, `template` or \
                 `tasks`.",
                quote_name(&entry.key)
            );
            self.report.add_problem(entry.line, message);
        }
    }

    fn count_bytes(&mut self, entry: &Entry, task: &Task) -> Result<()> {
        self.total_bytes += self.default_bytes.max(size_of::<Task>()) + task.prompt.len();
        if self.total_bytes <= MAX_EXPANDED_BYTES {
            return Ok(());
        }

        let message = format!(
            "The expanded size of `tasks` is at least {} bytes, over the limit of {} MiB. Pass \
             shared text as an input.",
            self.total_bytes,
            MAX_EXPANDED_BYTES >> 20
        );
        self.report.add_problem(entry.line, message);
        Err(self.report.to_error())
    }
}

/// Returns the kind that the first of the keys `prompt`, `run`, `template` and `tasks` determines.
fn find_kind(entry: &Entry) -> Option<TaskKind> {
    let fields = entry.value.as_entries().iter();
    fields
        .filter(|field| !field.value.is_null())
        .find_map(|field| match &*field.key {
            "prompt" | "prompt_file" => Some(TaskKind::Prompt),
            "run" => Some(TaskKind::Run),
            "template" => Some(TaskKind::Template),
            "tasks" => Some(TaskKind::Group),
            _ => None,
        })
}

/// Returns the fields of `entry` that have a value and one of `keys`, and reports all other keys.
fn select_fields<'a>(
    report: &mut ErrorReport,
    entry: &'a Entry,
    kind: TaskKind,
    keys: &[&str],
) -> Vec<&'a Entry> {
    let mut fields = Vec::new();
    for field in entry.value.as_entries() {
        let key = &*field.key;
        if !TASK_KEYS.contains(&key) {
            report.add_unknown_key(field, kind.describe_task(), keys);
        } else if field.value.is_null() {
            continue;
        } else if keys.contains(&key) {
            fields.push(field);
        } else {
            let message = format!(
                "`{key}` is not a key of {}. Remove it, or use one of: {}.",
                kind.describe_task(),
                keys.join(", ")
            );
            report.add_problem(field.line, message);
        }
    }
    fields
}

/// Removes the defaults that have already applied to a member's group.
fn remove_top_level_defaults(task: Task) -> Task {
    Task {
        workflow_id: None,
        depends_on: Vec::new(),
        when: None,
        join: Join::All,
        for_each: None,
        repeat: None,
        approval: None,
        ..task
    }
}
