//! The outcomes that involve no model: those of `run` and `template` tasks, and `fail_if`.

use minijinja::context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::marker::trim_answer;
use super::verdict::reject_outcome;
use crate::domain::{Code, Error, Evidence, Outcome, Status, Task};
use crate::rules::{schema, template};
use crate::text::truncate_to_line;

/// The result of a `run` command. The journal stores it as the text of an answer.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct CommandReport {
    /// How the command failed, such as "exited with code 1".
    pub failure: Option<String>,
    pub exit_code: Option<i32>,
    /// Both streams, in the order of arrival.
    pub text: String,
    pub stdout: String,
    pub stderr: String,
}

/// Builds the outcome of the `run` task `task`.
pub(crate) fn evaluate_command(report: CommandReport, task: &Task) -> Outcome {
    let mut outcome = Outcome {
        summary: trim_answer(&report.text).to_owned(),
        evidence: Some(Evidence::Check),
        ..Outcome::from_status(Status::Completed)
    };

    match &task.output_schema {
        Some(output_schema) => {
            outcome = parse_output(outcome, &report.stdout, output_schema, "Standard output");
        }
        None => {
            outcome.output = Some(json!({
                "exit_code": report.exit_code,
                "stdout": report.stdout,
                "stderr": report.stderr,
            }));
        }
    }

    let Some(failure) = report.failure else {
        return outcome;
    };
    let command = truncate_to_line(task.run.as_deref().unwrap_or_default(), 200);
    let verb = if task.idempotent { "Resume" } else { "Retry" };
    let message = format!("`{command}` {failure}. {verb} the run to execute it again.");
    reject_outcome(outcome, Error::new(Code::CommandFailed, message))
}

/// Builds the outcome of the `template` task `task`, whose rendered text is `text`.
pub(crate) fn evaluate_template(text: &str, task: &Task) -> Outcome {
    let outcome = Outcome {
        summary: text.trim_end().to_owned(),
        evidence: Some(Evidence::None),
        ..Outcome::from_status(Status::Completed)
    };

    match &task.output_schema {
        Some(output_schema) => {
            let outcome = Outcome {
                evidence: Some(Evidence::Schema),
                ..outcome
            };
            parse_output(outcome, text, output_schema, "The rendered text")
        }
        None => outcome,
    }
}

/// Fails a completed `outcome` if the `fail_if` of `task` is true. `variables` are those of the
/// task's templates.
pub(crate) fn apply_assertion(
    outcome: Outcome,
    task: &Task,
    variables: &minijinja::Value,
) -> Outcome {
    let Some(expression) = &task.fail_if else {
        return outcome;
    };
    if outcome.status != Status::Completed {
        return outcome;
    }

    let summary = minijinja::Value::from(outcome.summary.as_str());
    let output = match &outcome.output {
        Some(output) => template::convert_to_jinja(output),
        None => summary.clone(),
    };
    let context = context! { summary, output, ..variables.clone() };

    let error = match template::evaluate_condition(expression, &context) {
        Ok(false) => return outcome,
        Ok(true) => Error::new(
            Code::AssertionFailed,
            format!("fail_if (`{}`) is true.", truncate_to_line(expression, 200)),
        ),
        Err(reason) => Error::new(
            Code::InvalidSubagentSpec,
            format!("In fail_if, {reason}. Correct the task and run it again."),
        ),
    };
    reject_outcome(outcome, error)
}

/// Sets the `output` of `outcome` to the value in `text`, or fails it. `subject` names `text`.
fn parse_output(outcome: Outcome, text: &str, output_schema: &Value, subject: &str) -> Outcome {
    match schema::parse_output(text, output_schema) {
        Ok(output) => Outcome {
            output: Some(output),
            ..outcome
        },
        Err(violations) => {
            let message = format!("{subject} does not match output_schema: {violations}.");
            reject_outcome(outcome, Error::new(Code::InvalidOutput, message))
        }
    }
}
