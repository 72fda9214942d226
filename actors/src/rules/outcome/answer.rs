//! The table that decides on a model's answer, up to its checks. `docs/results.md` has the rows.

use serde_json::Value;

use super::contradiction::{admits_failure, is_unparsed_tool_call};
use super::history::History;
use super::marker::{parse_bare_status, strip_markers, trim_answer};
use super::verdict::{FollowUp, Verdict};
use crate::domain::{Answer, Code, Ending, Error, Evidence, Outcome, Status};
use crate::rules::schema;

/// What the absence of an outcome marker means.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum MarkerRule {
    /// The child has stated nothing, and is asked.
    #[default]
    Required,
    /// The task has `require_outcome: false`.
    Optional,
    /// A host's runtime states completion by returning the answer.
    Implied,
}

/// What a task requires of an answer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Criteria<'a> {
    pub secret: &'a str,
    pub output_schema: Option<&'a Value>,
    pub marker_rule: MarkerRule,
    /// True if `check` will verify a completed answer.
    pub has_check: bool,
    /// True if a file whose write was denied in an unattended session is still unchanged.
    pub has_missing_write: bool,
}

/// The parts of an answer that the table reads.
struct ParsedAnswer<'a> {
    /// The answer's own text, without a statement of its outcome.
    reply: &'a str,
    stated_status: Option<Status>,
    /// The result's text, which may be or include earlier text.
    summary: String,
    /// The value that fits the output schema, or the violations. `None` if there is no schema.
    output: Option<Result<Value, String>>,
}

/// Decides on `answer`. A completed outcome remains to be checked.
pub(crate) fn evaluate_answer(answer: &Answer, criteria: &Criteria, history: &History) -> Verdict {
    let (text, marked_status) = strip_markers(&answer.text, criteria.secret);
    let parsed_answer = parse_answer(trim_answer(&text), marked_status, criteria, history);

    let mut verdict = match answer.ending {
        Ending::Finished => classify_answer(&parsed_answer, criteria, history),
        Ending::Refused => end_with_error(
            Code::TaskFailed,
            "The model refused the task. Change the prompt, or use another route.",
        ),
        Ending::CutOff => end_with_error(
            Code::OutputTruncated,
            "The answer was truncated at the output token limit. Resume the run to continue.",
        ),
    };

    verdict.outcome.summary = parsed_answer.summary;
    if verdict.outcome.error.is_none() {
        verdict.outcome.output = parsed_answer.output.and_then(Result::ok);
    }
    verdict
}

fn parse_answer<'a>(
    text: &'a str,
    marked_status: Option<Status>,
    criteria: &Criteria,
    history: &History,
) -> ParsedAnswer<'a> {
    let bare_status = history
        .is_question_pending()
        .then(|| parse_bare_status(text))
        .flatten();
    let reply = if bare_status.is_some() { "" } else { text };
    let stated_status = match marked_status {
        Some(Status::Completed) | None => bare_status.or(marked_status),
        Some(_) => marked_status,
    };

    let (summary, output) = match criteria.output_schema {
        None => (history.build_result_text(reply), None),
        Some(output_schema) => {
            let (text, output) =
                select_structured_text(reply, &history.earlier_text, output_schema);
            (text.to_owned(), Some(output))
        }
    };
    ParsedAnswer {
        reply,
        stated_status,
        summary,
        output,
    }
}

/// Returns `reply` and its value, unless only `earlier_text` fits the schema or `reply` is empty.
/// A reply that is JSON always replaces the earlier value.
fn select_structured_text<'a>(
    reply: &'a str,
    earlier_text: &'a str,
    output_schema: &Value,
) -> (&'a str, Result<Value, String>) {
    let output = schema::parse_output(reply, output_schema);
    let is_json = || schema::parse_output(reply, &Value::Bool(true)).is_ok();
    if output.is_ok() || earlier_text.is_empty() || is_json() {
        return (reply, output);
    }

    let earlier_output = schema::parse_output(earlier_text, output_schema);
    if earlier_output.is_ok() || reply.is_empty() {
        (earlier_text, earlier_output)
    } else {
        (reply, output)
    }
}

/// Applies the rows for an answer that the model ended itself, in order of precedence.
fn classify_answer(answer: &ParsedAnswer, criteria: &Criteria, history: &History) -> Verdict {
    match answer.stated_status {
        Some(Status::Failed) => return end_as_failed(),
        Some(Status::Partial) => return Outcome::from_status(Status::Partial).into(),
        _ => {}
    }

    let violations = answer
        .output
        .as_ref()
        .and_then(|output| output.as_ref().err());
    let evidence = find_evidence(answer, criteria, history);
    let seems_failed = admits_failure(answer.reply);
    let has_unparsed_call = answer.stated_status.is_none()
        && is_unparsed_tool_call(answer.reply, criteria.output_schema.is_some());

    let is_doubtful =
        evidence.is_none() || seems_failed || has_unparsed_call || !history.denied_calls.is_empty();
    if is_doubtful && !history.was_asked {
        let question =
            FollowUp::build_question(&history.denied_calls, violations.map(|text| &**text));
        return Verdict {
            follow_up: Some(question),
            ..end_as_unstated()
        };
    }

    if seems_failed {
        return end_as_failed();
    }
    if has_unparsed_call {
        return end_with_error(
            Code::TaskFailed,
            "The answer ends in a tool call written as text. Enable the server's parsing of tool \
             calls, or use another route.",
        );
    }
    if answer.summary.is_empty() && !criteria.has_check {
        return end_with_error(
            Code::EmptyResult,
            "The child returned no text. Retry, or use another route.",
        );
    }
    if evidence.is_none() {
        return end_as_unstated();
    }
    if criteria.has_missing_write {
        return Outcome::from_status(Status::Partial).into();
    }

    if let Some(violations) = violations {
        let message = format!("The answer does not match the schema: {violations}.");
        let error = Error::new(Code::InvalidOutput, message);
        return Verdict {
            follow_up: (!history.was_repaired).then(|| FollowUp::build_repair(&error)),
            outcome: error.into(),
        };
    }
    Outcome {
        evidence,
        ..Outcome::from_status(Status::Completed)
    }
    .into()
}

/// Returns the strongest reason to call the answer completed, or `None` if the task requires one
/// and there is none.
fn find_evidence(
    answer: &ParsedAnswer,
    criteria: &Criteria,
    history: &History,
) -> Option<Evidence> {
    // A repair follows an answer that had evidence, and is asked to be only JSON.
    let is_stated = answer.stated_status.is_some()
        || criteria.marker_rule == MarkerRule::Implied
        || history.was_repaired;

    if criteria.has_check {
        Some(Evidence::Check)
    } else if matches!(answer.output, Some(Ok(_))) {
        Some(Evidence::Schema)
    } else if is_stated {
        Some(Evidence::Statement)
    } else if criteria.marker_rule == MarkerRule::Optional {
        Some(Evidence::None)
    } else {
        None
    }
}

fn end_with_error(code: Code, message: &str) -> Verdict {
    Outcome::from(Error::new(code, message)).into()
}

fn end_as_failed() -> Verdict {
    end_with_error(
        Code::TaskFailed,
        "The child reports that the task failed. Read its summary, then change the task or the \
         route.",
    )
}

fn end_as_unstated() -> Verdict {
    end_with_error(
        Code::OutcomeUnstated,
        "The child did not say whether it completed the task, even when asked. Read its summary. \
         Add a `check`, or accept such answers with --no-require-outcome (`require_outcome: \
         false`).",
    )
}
