//! Renders a workflow's dependency graph as text or as Mermaid.

use std::collections::HashMap;
use std::fmt::Write;

use depute_actors::text::truncate_to_line;
use depute_actors::{Items, Join, Task, TaskKind};
use petgraph::graph::DiGraph;

use super::Workflow;
use crate::document::escape_nonprintable_chars;

/// The maximum width of a column, in characters. Longer cells overflow the column.
const MAX_COLUMN_WIDTH: usize = 40;
const MAX_COMMAND_BYTES: usize = 80;

/// One line of the text form.
struct Row<'a> {
    /// The task's stage, after those of its groups, such as `3.1`.
    stage: String,
    /// The task's key, after those of its groups.
    key: String,
    task: &'a Task,
}

impl Workflow {
    /// Renders one line for each task, ordered by stage. A task's stage is one more than the
    /// highest stage of its dependencies. The members of a group follow it.
    pub fn render_text(&self) -> String {
        let mut rows = Vec::new();
        append_rows(&mut rows, &self.tasks, "", "");

        let stage_width = compute_column_width(rows.iter().map(|row| &*row.stage));
        let key_width = compute_column_width(rows.iter().map(|row| &*row.key));
        let route_width = compute_column_width(rows.iter().map(|row| get_route_label(row.task)));
        let has_members = rows.len() > self.tasks.len();

        let mut text = String::new();
        for Row { stage, key, task } in rows {
            let mut annotations = list_annotations(task);
            if !task.depends_on.is_empty() {
                annotations.insert(0, format!("<- {}", task.depends_on.join(", ")));
            }
            let stage = if has_members {
                format!("{stage:stage_width$}")
            } else {
                format!("{stage:>stage_width$}")
            };
            let line = format!(
                "{stage}  {key:key_width$}  {:route_width$}  {}",
                get_route_label(task),
                annotations.join("; ")
            );
            let _ = writeln!(text, "{}", escape_nonprintable_chars(line.trim_end()));
        }
        text
    }

    /// Renders the graph as a Mermaid flowchart, with a subgraph for each group.
    pub fn render_mermaid(&self) -> String {
        let mut text = String::from("flowchart TD\n");
        append_mermaid(&mut text, &self.tasks, "t", "  ");
        text
    }
}

fn append_rows<'a>(
    rows: &mut Vec<Row<'a>>,
    tasks: &'a [Task],
    stage_prefix: &str,
    key_prefix: &str,
) {
    let mut staged_tasks: Vec<_> = compute_stages(tasks).into_iter().zip(tasks).collect();
    staged_tasks.sort_by_key(|(stage, _)| *stage);

    for (stage, task) in staged_tasks {
        let stage = format!("{stage_prefix}{stage}");
        let key = format!("{key_prefix}{}", get_task_key(task));
        let (stage_prefix, key_prefix) = (format!("{stage}."), format!("{key}:"));

        rows.push(Row { stage, key, task });
        if !task.tasks.is_empty() {
            append_rows(rows, &task.tasks, &stage_prefix, &key_prefix);
        }
    }
}

/// Appends the nodes and edges of `tasks`. A node's id is `id_prefix` and its index.
fn append_mermaid(text: &mut String, tasks: &[Task], id_prefix: &str, indent: &str) {
    for (index, task) in tasks.iter().enumerate() {
        let mut lines = vec![
            get_task_key(task).to_owned(),
            get_route_label(task).to_owned(),
        ];
        lines.extend(list_annotations(task));
        let lines: Vec<String> = lines.iter().map(|line| escape_mermaid(line)).collect();
        let node = format!("{id_prefix}{index}[\"{}\"]", lines.join("<br>"));

        if task.tasks.is_empty() {
            let _ = writeln!(text, "{indent}{node}");
        } else {
            let _ = writeln!(text, "{indent}subgraph {node}");
            let member_prefix = format!("{id_prefix}{index}_");
            append_mermaid(text, &task.tasks, &member_prefix, &format!("{indent}  "));
            let _ = writeln!(text, "{indent}end");
        }
    }

    for (source, target) in list_edges(tasks) {
        let arrow = if tasks[target].join == Join::All {
            "-->"
        } else {
            "-.->"
        };
        let _ = writeln!(
            text,
            "{indent}{id_prefix}{source} {arrow} {id_prefix}{target}"
        );
    }
}

fn compute_column_width<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    let widths = cells.map(|cell| cell.chars().count());
    widths.max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
}

/// Lists the edges as indexes into `tasks`, from dependency to dependant.
fn list_edges(tasks: &[Task]) -> Vec<(usize, usize)> {
    let indexes_by_key: HashMap<&str, usize> = tasks.iter().map(get_task_key).zip(0..).collect();

    let mut edges = Vec::new();
    for (target, task) in tasks.iter().enumerate() {
        for key in &task.depends_on {
            if let Some(&source) = indexes_by_key.get(key.as_str()) {
                edges.push((source, target));
            }
        }
    }
    edges
}

/// Returns each task's stage. If the graph has a cycle, every stage is 1.
fn compute_stages(tasks: &[Task]) -> Vec<usize> {
    let graph = DiGraph::<(), (), usize>::from_edges(list_edges(tasks));
    let mut stages = vec![1; tasks.len()];
    for source in petgraph::algo::toposort(&graph, None).unwrap_or_default() {
        for target in graph.neighbors(source) {
            stages[target.index()] = stages[target.index()].max(stages[source.index()] + 1);
        }
    }
    stages
}

fn get_task_key(task: &Task) -> &str {
    task.task_key.as_deref().unwrap_or_default()
}

fn get_route_label(task: &Task) -> &str {
    match (task.get_kind(), &task.model) {
        (TaskKind::Run, _) => "(command)",
        (TaskKind::Template, _) => "(template)",
        (TaskKind::Group, _) => "(group)",
        (_, Some(route)) => route,
        _ if task.agent.is_some() => "(agent's model)",
        _ => task
            .best_of
            .first()
            .map_or("(default model)", String::as_str),
    }
}

fn list_annotations(task: &Task) -> Vec<String> {
    let mut annotations = Vec::new();
    if task.join != Join::All {
        annotations.push(format!("join {}", task.join));
    }
    if let Some(condition) = &task.when {
        annotations.push(format!("when {condition}"));
    }
    if task.approval.is_some() {
        annotations.push("needs approval".to_owned());
    }
    match &task.for_each {
        Some(Items::Expression(expression)) => {
            annotations.push(format!("for each of {expression}"))
        }
        Some(Items::List(items)) => annotations.push(format!("for each of {} items", items.len())),
        None => {}
    }
    if let Some(repeat) = &task.repeat {
        annotations.push(format!(
            "up to {} rounds, until {}",
            repeat.max, repeat.until
        ));
    }
    if !task.consensus.is_empty() {
        annotations.push(format!("consensus of {}", task.consensus.join(", ")));
    }
    if !task.best_of.is_empty() {
        annotations.push(format!("best of {}", task.best_of.join(", ")));
    }
    for (verb, commands) in [
        ("sets up with", task.setup.as_slice()),
        ("runs", task.run.as_slice()),
        ("checked by", task.check.as_slice()),
    ] {
        for command in commands {
            annotations.push(format!(
                "{verb} `{}`",
                truncate_to_line(command, MAX_COMMAND_BYTES)
            ));
        }
    }
    if !task.protected_paths.is_empty() {
        annotations.push(format!("protects {}", task.protected_paths.join(", ")));
    }
    if let Some(condition) = &task.fail_if {
        annotations.push(format!("fails if {condition}"));
    }
    if !task.fallback.is_empty() {
        annotations.push(format!("falls back to {}", task.fallback.join(", ")));
    }
    if let Some(agent) = &task.agent {
        annotations.push(format!("agent {agent}"));
    }
    if let Some(runtime) = &task.runtime {
        annotations.push(format!("on {runtime}"));
    }
    annotations
}

/// Replaces special characters with entities: Mermaid interprets quotes, HTML and Markdown in a
/// label.
fn escape_mermaid(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_alphanumeric() || " -_./,:()=".contains(character) {
            escaped.push(character);
        } else {
            let _ = write!(escaped, "#{};", character as u32);
        }
    }
    escaped
}
