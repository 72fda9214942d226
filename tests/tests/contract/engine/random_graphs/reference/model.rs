//! A sequential model of a workflow. It has no groups: every task obeys the rules of a plain task,
//! and its kind determines only its units of work.

use std::collections::HashSet;

use depute::{Join, Status};

use super::strategies::{Kind, TaskSpec};

/// The state of a task that the engine and the model must agree on.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskState {
    pub status: Status,
    pub pending_gate_text: Option<String>,
    pub has_late_result_warning: bool,
    /// The names of all units of work that have executed, sorted and with repetitions.
    pub executed_units: Vec<String>,
    /// The names of the units in the `output` of a completed `for_each`.
    pub output_units: Vec<String>,
}

struct ModelTask {
    spec: TaskSpec,
    state: TaskState,
    /// True if the task was skipped or failed its join, so that a dependency requeues it.
    is_blocked: bool,
    approved_text: Option<String>,
    completed_units: HashSet<String>,
}

pub struct Model {
    tasks: Vec<ModelTask>,
}

impl Model {
    pub fn new(specs: &[TaskSpec]) -> Self {
        let build_task = |spec: &TaskSpec| ModelTask {
            spec: spec.clone(),
            state: TaskState {
                status: Status::Running,
                pending_gate_text: None,
                has_late_result_warning: false,
                executed_units: Vec::new(),
                output_units: Vec::new(),
            },
            is_blocked: false,
            approved_text: None,
            completed_units: HashSet::new(),
        };
        Self {
            tasks: specs.iter().map(build_task).collect(),
        }
    }

    /// Evaluates every unfinished task in dependency order, and returns the states of all tasks.
    pub fn run_until_quiescent(&mut self) -> Vec<TaskState> {
        for index in 0..self.tasks.len() {
            if self.tasks[index].state.status == Status::Running {
                self.evaluate_task(index);
            }
        }
        self.tasks.iter().map(|task| task.state.clone()).collect()
    }

    /// Requeues a task that ended without completing, and its blocked dependants.
    pub fn requeue_task(&mut self, index: usize, keeps_approval: bool) {
        let task = &mut self.tasks[index];
        if matches!(task.state.status, Status::Running | Status::Completed) {
            return;
        }
        task.state.status = Status::Running;
        task.is_blocked = false;
        if !keeps_approval {
            task.approved_text = None;
        }

        for dependant_index in index + 1..self.tasks.len() {
            let dependant = &self.tasks[dependant_index];
            if dependant.is_blocked && dependant.spec.dependencies.contains(&index) {
                self.requeue_task(dependant_index, keeps_approval);
            }
        }
    }

    pub fn requeue_unsuccessful_tasks(&mut self, keeps_approval: bool) {
        for index in 0..self.tasks.len() {
            if !self.tasks[index].state.status.is_success() {
                self.requeue_task(index, keeps_approval);
            }
        }
    }

    pub fn cancel_task(&mut self, index: usize) {
        let task = &mut self.tasks[index];
        if task.state.status == Status::Running {
            task.end_attempt(Status::Cancelled);
        }
    }

    pub fn answer_gate(&mut self, index: usize, approved: bool) {
        let task = &mut self.tasks[index];
        if approved {
            task.approved_text = task.state.pending_gate_text.take();
        } else {
            task.end_attempt(Status::Cancelled);
        }
    }

    fn evaluate_task(&mut self, index: usize) {
        let statuses: Vec<Status> = self.tasks[index]
            .spec
            .dependencies
            .iter()
            .map(|dependency| self.tasks[*dependency].state.status)
            .collect();
        if statuses.contains(&Status::Running) {
            return;
        }
        let has_consumer = self.tasks.iter().any(|other| {
            other.spec.dependencies.contains(&index) && !other.completed_units.is_empty()
        });

        let task = &mut self.tasks[index];
        let first_status = statuses.first().copied().unwrap_or(Status::Completed);
        if let Some(status) = find_blocked_status(&task.spec, &statuses, first_status) {
            task.end_attempt(status);
            task.is_blocked = true;
            return;
        }

        let text = first_status.to_string();
        if task.spec.has_gate && task.approved_text.as_ref() != Some(&text) {
            task.approved_text = None;
            task.state.pending_gate_text = Some(text);
            return;
        }

        task.execute_units(&text);
        task.state.has_late_result_warning = has_consumer && task.state.status == Status::Completed;
    }
}

impl ModelTask {
    /// Executes the units of work that have not completed, and ends the attempt.
    fn execute_units(&mut self, dependency_status: &str) {
        let is_for_each = matches!(self.spec.kind, Kind::ForEach | Kind::NestedForEach);
        let units = match self.spec.kind {
            Kind::Plain => vec!["last"],
            Kind::ForEach | Kind::NestedForEach => vec!["first", dependency_status],
            Kind::Repeat => vec!["first", "last"],
            Kind::Consensus => vec!["first", "second", "last"],
        };

        let mut status = Status::Completed;
        for unit in &units {
            if self.completed_units.contains(*unit) {
                continue;
            }
            if should_fail(&self.spec, &self.state.executed_units, unit) {
                status = if is_for_each {
                    Status::Partial
                } else {
                    Status::Failed
                };
            } else {
                self.completed_units.insert(unit.to_string());
            }
            self.state.executed_units.push(unit.to_string());
        }
        self.state.executed_units.sort();

        if is_for_each && status == Status::Completed {
            self.state.output_units = units.into_iter().map(String::from).collect();
        }
        self.end_attempt(status);
    }

    fn end_attempt(&mut self, status: Status) {
        self.state.status = status;
        self.state.pending_gate_text = None;
    }
}

/// True if `unit` fails when the task has executed `executed_units`. Only last units fail, so the
/// result does not depend on the order of concurrent members.
pub fn should_fail(spec: &TaskSpec, executed_units: &[String], unit: &str) -> bool {
    let is_last = |unit: &str| !matches!(unit, "first" | "second");
    let execution_count = executed_units.iter().filter(|unit| is_last(unit)).count();
    is_last(unit) && execution_count < spec.failure_count as usize
}

/// Returns the final status of a task that its `join` or its `when` does not allow to start.
fn find_blocked_status(
    spec: &TaskSpec,
    statuses: &[Status],
    first_status: Status,
) -> Option<Status> {
    let is_joined = match spec.join {
        Join::All => statuses.iter().all(|status| *status == Status::Completed),
        Join::Any => statuses.is_empty() || statuses.contains(&Status::Completed),
        Join::Settled => true,
    };
    let is_condition_true = spec
        .condition
        .is_none_or(|expected| expected == (first_status == Status::Completed));

    if !is_joined && !statuses.iter().all(|status| status.is_success()) {
        Some(Status::Failed)
    } else if !is_joined || !is_condition_true {
        Some(Status::Skipped)
    } else {
        None
    }
}
