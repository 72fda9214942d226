//! Converts a value tree to a [`Workflow`], and collects all problems in its report.

use std::collections::HashSet;
use std::path::Path;

use depute_actors::text::find_closest_match;
use depute_actors::{Code, MAX_WORKFLOW_RUNS, Result, Task};

use super::reader::{INVALID_TASKS_MESSAGE, TaskReader};
use super::task::{self, TASK_KEYS};
use super::{Input, Workflow};
use crate::document::{Entry, ErrorReport, Node, NodeKind, quote_name};

pub(super) const TOP_LEVEL_KEYS: &[&str] = &[
    "name",
    "description",
    "inputs",
    "defaults",
    "budget",
    "tasks",
];

const MAX_WORKFLOW_ID_LENGTH: usize = 160;

pub(super) fn parse_workflow(file: &str, text: &str, directory: &Path) -> Result<Workflow> {
    let mut report = ErrorReport::new(file, Code::InvalidSubagentSpec);
    let root = report.parse_yaml(text)?;
    let NodeKind::Map(fields) = &root.value.kind else {
        report.add_problem(
            root.line,
            "A workflow must be a map. Write `tasks:`, followed by `NAME: { prompt: TEXT }`.",
        );
        return Err(report.to_error());
    };

    let mut workflow = Workflow {
        name: Path::new(file)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        description: None,
        inputs: Vec::new(),
        provided_values: Default::default(),
        budget: Default::default(),
        tasks: Vec::new(),
        task_entries: Default::default(),
        defaults_entry: None,
        report,
    };

    let report = &mut workflow.report;
    let mut tasks = Entry::from_root(Node::new(root.line, NodeKind::Null));
    for field in fields.iter() {
        match &*field.key {
            // `$schema` is for editors, and `x-` keys contain YAML anchors.
            key if key == "$schema" || key.starts_with("x-") => {}
            key if key != "tasks" && TASK_KEYS.contains(&key) => {
                report.add_problem(
                    field.line,
                    format!("`{key}` is a task key. Move it into a task, or into `defaults`."),
                );
            }
            key if !TOP_LEVEL_KEYS.contains(&key) => {
                report.add_unknown_key(field, "a workflow", TOP_LEVEL_KEYS)
            }
            _ if field.value.is_null() => {}
            "name" => workflow.name = report.read_name(field).unwrap_or_default(),
            "description" => workflow.description = report.read_string(field),
            "inputs" => {
                workflow.inputs = report
                    .read_map(field)
                    .iter()
                    .map(|input| Input::from_entry(report, input))
                    .collect()
            }
            "defaults" => workflow.defaults_entry = Some(field.clone()),
            "budget" => workflow.budget = task::read_budget(report, field),
            _ => tasks = field.clone(),
        }
    }

    workflow.read_tasks(&tasks, directory)?;
    workflow.check_dependencies();
    Ok(workflow)
}

impl Workflow {
    fn read_tasks(&mut self, tasks: &Entry, directory: &Path) -> Result<()> {
        let report = &mut self.report;
        let base_task = Task {
            template: true,
            workflow_id: Some(derive_workflow_id(&self.name)),
            ..Task::default()
        };

        self.task_entries = match &tasks.value.kind {
            NodeKind::Map(entries) if entries.len() > MAX_WORKFLOW_RUNS => {
                let task_count = entries.len();
                report.add_problem(
                    tasks.line,
                    format!(
                        "{task_count} tasks exceed the limit of {MAX_WORKFLOW_RUNS}. \
                         Split the file."
                    ),
                );
                return Err(report.to_error());
            }
            NodeKind::Map(entries) if !entries.is_empty() => entries.clone(),
            _ => {
                report.add_problem(tasks.line, INVALID_TASKS_MESSAGE);
                Default::default()
            }
        };

        let mut reader =
            TaskReader::new(report, directory, &base_task, self.defaults_entry.as_ref());
        self.tasks.reserve_exact(self.task_entries.len());
        for entry in self.task_entries.iter() {
            self.tasks.push(reader.read_task(entry)?);
        }
        Ok(())
    }

    /// Reports dependencies on keys that are not in the file. Admission allows such
    /// dependencies, because a later call may add the task, but a file must be complete.
    fn check_dependencies(&mut self) {
        let iterate_keys = || self.task_entries.iter().map(|entry| &*entry.key);
        let known_keys: HashSet<&str> = iterate_keys().collect();
        for (index, task) in self.tasks.iter().enumerate() {
            for dependency in task
                .depends_on
                .iter()
                .filter(|key| !known_keys.contains(key.as_str()))
            {
                let line = self.find_key_line(index, "depends_on");
                self.report
                    .add_problem_with(Code::InvalidDependencySpec, line, || {
                        // Only 2,000 keys around `index` are compared with `dependency`, because
                        // comparing all keys of a large file would take seconds.
                        let remedy = find_closest_match(
                            dependency,
                            iterate_keys().skip(index.saturating_sub(1000)).take(2000),
                        )
                        .map_or("Add that task, or remove the name.".into(), |key| {
                            format!("Did you mean {}?", quote_name(key))
                        });
                        format!(
                            "`depends_on` names {}, which is not a task of this file. {remedy}",
                            quote_name(dependency)
                        )
                    });
            }
        }
    }

    /// Returns the line that defines `key` for the task at `task_index`: in the task, else in
    /// `defaults`, else the task's first line. The key of a member is written `tasks/MEMBER/KEY`.
    pub(super) fn find_key_line(&self, task_index: usize, mut key: &str) -> usize {
        let Some(mut entry) = self.task_entries.get(task_index) else {
            return 0;
        };
        while let Some((name, remainder)) = key
            .strip_prefix("tasks/")
            .and_then(|path| path.split_once('/'))
        {
            let member = find_entry(entry, "tasks").and_then(|tasks| find_entry(tasks, name));
            entry = member.unwrap_or(entry);
            key = remainder;
        }

        let defines_key = |field: &&Entry| {
            *field.key == *key || (key == "prompt" && &*field.key == "prompt_file")
        };
        let fields = std::iter::once(entry)
            .chain(&self.defaults_entry)
            .flat_map(|entry| entry.value.as_entries());
        fields
            .filter(|field| !field.value.is_null())
            .find(defines_key)
            .map_or(entry.line, |field| field.line)
    }
}

fn find_entry<'a>(map: &'a Entry, key: &str) -> Option<&'a Entry> {
    map.value
        .as_entries()
        .iter()
        .find(|entry| *entry.key == *key)
}

/// Converts `name`, which may be any text, to a valid workflow id.
fn derive_workflow_id(name: &str) -> String {
    let words = name
        .split(|character: char| !character.is_ascii_alphanumeric() && !"._:-".contains(character));
    let joined_words = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    match joined_words.trim_start_matches(|character: char| !character.is_ascii_alphanumeric()) {
        "" => "workflow".to_owned(),
        id => id[..id.len().min(MAX_WORKFLOW_ID_LENGTH)].to_owned(),
    }
}
