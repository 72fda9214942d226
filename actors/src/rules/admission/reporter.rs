//! Collects the validation problems of one task.

use crate::domain::{Code, Error, Problem};

/// Appends problems to a list, attributing them to the task at `task_index`.
pub(crate) struct ProblemReporter<'a> {
    task_index: usize,
    /// The path of a group's member, such as `tasks/review/`. Empty for any other task.
    field_prefix: String,
    problems: &'a mut Vec<Problem>,
}

impl<'a> ProblemReporter<'a> {
    pub fn new(task_index: usize, problems: &'a mut Vec<Problem>) -> Self {
        Self {
            task_index,
            field_prefix: String::new(),
            problems,
        }
    }

    /// Returns a reporter for the task's member `key`.
    pub fn enter_member(&mut self, key: &str) -> ProblemReporter<'_> {
        ProblemReporter {
            task_index: self.task_index,
            field_prefix: format!("{}tasks/{key}/", self.field_prefix),
            problems: self.problems,
        }
    }

    pub fn report_error(&mut self, field: &str, error: Error) {
        let field = format!("{}{field}", self.field_prefix);
        self.problems
            .push(error.into_problem(self.task_index, &field));
    }

    pub fn report_problem(&mut self, field: &str, code: Code, message: impl Into<String>) {
        self.report_error(field, Error::new(code, message));
    }

    /// Reports a problem with the code `INVALID_SUBAGENT_SPEC`.
    pub fn report_invalid_field(&mut self, field: &str, message: impl Into<String>) {
        self.report_problem(field, Code::InvalidSubagentSpec, message);
    }
}
