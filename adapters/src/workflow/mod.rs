//! Workflow files, in YAML or JSON. `docs/workflows.md` describes the format.

mod inputs;
mod parse;
mod reader;
mod render;
mod schema;
mod source;
mod task;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use depute_actors::text::find_closest_match;
use depute_actors::validate_tasks;
use depute_actors::{
    Budget, Error, Handle, Problem, Result, RunId, Services, Session, SessionSpec, Task, TaskKind,
};
pub use inputs::Input;
use serde_json::{Map, Value};
pub use source::WorkflowSource;

use crate::document::{Entry, ErrorReport, quote_name};

/// Maximum size of a workflow file.
pub const MAX_WORKFLOW_BYTES: u64 = 64 << 20;

/// A workflow file, with the input values provided so far.
///
/// Parsing fails only on a syntax error or an exceeded limit. Other problems are deferred until the
/// workflow is checked or started, so that they are reported together with admission errors.
///
/// ```
/// # use depute_adapters::workflow::Workflow;
/// let text = "inputs: { topic: }\ntasks: { poem: { prompt: 'Praise {{ inputs.topic }}.' } }";
/// let workflow = Workflow::parse("poem.yaml", text, ".")?;
/// let message = workflow.tasks().unwrap_err().message;
/// assert!(message.starts_with("poem.yaml:1: The input `topic` is required."));
/// assert_eq!(workflow.input("topic", "tea").tasks()?.len(), 1);
/// # Ok::<(), depute_actors::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Workflow {
    name: String,
    description: Option<String>,
    inputs: Vec<Input>,
    provided_values: Map<String, Value>,
    budget: Budget,
    tasks: Vec<Task>,
    /// The source entries of `tasks`, for line numbers in errors.
    task_entries: Arc<[Entry]>,
    defaults_entry: Option<Entry>,
    report: ErrorReport,
}

impl Workflow {
    /// Reads and parses the file at `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        WorkflowSource::load(path, &[])?.parse()
    }

    /// Parses `text`. Errors name `file`, and each `prompt_file` is relative to `directory`.
    pub fn parse(file: &str, text: &str, directory: impl AsRef<Path>) -> Result<Self> {
        parse::parse_workflow(file, text, directory.as_ref())
    }

    /// The `name` in the file, or the file stem.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The `description` in the file.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// The inputs that the file declares.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// Sets the input `name`. A string `value` is parsed as the type of the input's default, and is
    /// never evaluated as a template.
    pub fn input(mut self, name: &str, value: impl Into<Value>) -> Self {
        let quoted_name = quote_name(name);
        let Some(input) = self.inputs.iter().find(|input| input.name == name) else {
            let names: Vec<_> = self
                .inputs
                .iter()
                .map(|input| input.name.as_str())
                .collect();
            let remedy = match find_closest_match(name, names.iter().copied()) {
                Some(suggestion) => format!("Did you mean {}?", quote_name(suggestion)),
                None if names.is_empty() => "The workflow declares no inputs.".to_owned(),
                None => format!("The declared inputs are: {}.", names.join(", ")),
            };
            self.report.add_problem(
                0,
                format!("{quoted_name} is not an input of this workflow. {remedy}"),
            );
            return self;
        };

        let value: Value = value.into();
        let value = input
            .convert_value(value.clone())
            .unwrap_or_else(|expected| {
                let actual = quote_name(&value.to_string());
                self.report.add_problem(
                    input.line,
                    format!("The value {actual} of the input {quoted_name} must be {expected}."),
                );
                input.get_fallback_value()
            });
        if self
            .provided_values
            .insert(name.to_owned(), value)
            .is_some()
        {
            self.report.add_problem(
                input.line,
                format!("The input {quoted_name} is set twice. Remove the duplicate."),
            );
        }
        self
    }

    /// Sets each missing required input to a placeholder, to validate a file without running it.
    pub fn with_placeholder_inputs(mut self) -> Self {
        for input in self.inputs.iter().filter(|input| input.required) {
            self.provided_values
                .entry(&input.name)
                .or_insert_with(|| input.get_fallback_value());
        }
        self
    }

    /// Sets `require_outcome: false` on each `prompt` task that does not set the key.
    pub fn accept_unstated_outcomes(mut self) -> Self {
        let mut pending_tasks: Vec<&mut Task> = self.tasks.iter_mut().collect();
        while let Some(task) = pending_tasks.pop() {
            if task.get_kind() == TaskKind::Prompt {
                task.require_outcome.get_or_insert(false);
            }
            pending_tasks.extend(&mut task.tasks);
        }
        self
    }

    /// The session settings: the file's name, inputs and budget, and defaults for all other fields.
    pub fn session_spec(&self) -> SessionSpec {
        SessionSpec {
            name: Some(self.name.clone()),
            inputs: self.resolve_inputs(),
            budget: self.budget,
            ..Default::default()
        }
    }

    /// Lists the keys of the tasks with no dependants, in file order. Their results are the
    /// workflow's result.
    pub fn list_final_keys(&self) -> Vec<&str> {
        let dependency_keys: HashSet<&str> = self
            .tasks
            .iter()
            .flat_map(|task| &task.depends_on)
            .map(String::as_str)
            .collect();
        self.task_entries
            .iter()
            .map(|entry| &*entry.key)
            .filter(|key| !dependency_keys.contains(key))
            .collect()
    }

    /// The tasks in file order, or an error with every problem detectable without a provider.
    pub fn tasks(&self) -> Result<Vec<Task>> {
        self.build_report(validate_tasks(&self.tasks, &self.resolve_inputs()))
            .to_result()?;
        Ok(self.tasks.clone())
    }

    /// Runs all validation of [`Self::start`], including routes and agent files, without starting
    /// anything. `spec` is [`Self::session_spec`], optionally modified.
    pub async fn check(&self, services: &Services, spec: &SessionSpec) -> Result<()> {
        services
            .check_tasks(spec.clone(), self.tasks.clone())
            .await
            .map_err(|error| self.add_line_numbers(error))?;
        self.build_report(Vec::new()).to_result()
    }

    /// Validates the whole workflow, and starts it in a new session.
    pub async fn start(&self, handle: &Handle) -> Result<Session> {
        Ok(self.start_with(handle, self.session_spec()).await?.0)
    }

    /// Like [`Self::start`], with the session settings `spec`. The run ids are in file order.
    pub async fn start_with(
        &self,
        handle: &Handle,
        spec: SessionSpec,
    ) -> Result<(Session, Vec<RunId>)> {
        if !self.build_report(Vec::new()).is_empty() {
            self.check(handle.services(), &spec).await?;
        }
        let session = handle.session(spec).await?;
        let runs = session
            .spawn(self.tasks.clone())
            .await
            .map_err(|error| self.add_line_numbers(error))?;
        Ok((session, runs))
    }

    /// Converts an admission `error` for these tasks to a report with line numbers, which includes
    /// the file's parse problems. Other errors are returned unchanged.
    pub fn add_line_numbers(&self, error: Error) -> Error {
        if error.problems.is_empty() {
            error
        } else {
            self.build_report(error.problems).to_error()
        }
    }

    fn resolve_inputs(&self) -> Map<String, Value> {
        let resolve_value = |input: &Input| {
            self.provided_values
                .get(&input.name)
                .cloned()
                .unwrap_or_else(|| input.get_fallback_value())
        };
        self.inputs
            .iter()
            .map(|input| (input.name.clone(), resolve_value(input)))
            .collect()
    }

    fn build_report(&self, problems: Vec<Problem>) -> ErrorReport {
        let mut report = self.report.clone();
        for input in self
            .inputs
            .iter()
            .filter(|input| input.required && !self.provided_values.contains_key(&input.name))
        {
            let description = input
                .description
                .as_ref()
                .map_or_default(|text| format!(" ({})", text.trim()));
            let name = &input.name;
            let quoted_name = quote_name(name);
            let remedy = format!("Set it with --input {name}=TEXT or --input {name}=@FILE.");
            report.add_problem(
                input.line,
                format!("The input {quoted_name}{description} is required. {remedy}"),
            );
        }

        // A problem in `defaults` occurs once for each task, and is reported only once.
        let mut reported_problems = HashSet::new();
        for Problem {
            task,
            field,
            code,
            message,
        } in &problems
        {
            let line = self.find_key_line(*task, field);
            if reported_problems.insert((line, message)) {
                report.add_problem_with(*code, line, || message.clone());
            }
        }
        report
    }
}
