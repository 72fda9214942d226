//! Tests of the outcome table.

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::domain::{Answer, Code, Evidence};
use crate::rules::fixtures::build_proptest_config;

const SECRET: &str = "5ec2e7";

fn build_criteria<'a>() -> Criteria<'a> {
    Criteria {
        secret: SECRET,
        ..Criteria::default()
    }
}

/// Gives `answers` in turn, with `<STATUS>` replaced by a marker, and expects a follow-up after all
/// but the last. Returns the last verdict.
#[track_caller]
fn converse(answers: &[&str], criteria: &Criteria, mut history: History) -> Verdict {
    let mut last_verdict: Option<Verdict> = None;
    for text in answers {
        if let Some(verdict) = last_verdict {
            let kind = verdict
                .follow_up
                .unwrap_or_else(|| panic!("{answers:?}"))
                .kind;
            let text = verdict.outcome.summary;
            history.apply_entry(HistoryEntry::FollowUp { kind, text });
        }

        let text =
            ["completed", "partial", "failed"]
                .iter()
                .fold(text.to_string(), |text, status| {
                    text.replace(
                        &format!("<{status}>"),
                        &format!("\n[[outcome:{SECRET}:{status}]]"),
                    )
                });
        last_verdict = Some(evaluate_answer(&Answer::finished(text), criteria, &history));
    }
    last_verdict.unwrap()
}

/// Formats the follow-up's kind, or else the status with the error code or the evidence.
fn format_verdict(verdict: &Verdict) -> String {
    let outcome = &verdict.outcome;
    match (&verdict.follow_up, &outcome.error, outcome.evidence) {
        (Some(follow_up), ..) => format!("{:?}", follow_up.kind),
        (None, Some(error), None) => format!("{} {}", outcome.status, error.code),
        (None, None, Some(evidence)) => format!("{} by {evidence:?}", outcome.status),
        (None, None, None) => outcome.status.to_string(),
        (None, Some(_), Some(_)) => panic!("an outcome has an error and evidence: {outcome:?}"),
    }
}

#[track_caller]
fn assert_rows(criteria: &Criteria, history: &History, rows: &[(&[&str], &str, &str)]) {
    for (answers, expected_verdict, expected_summary) in rows {
        let verdict = converse(answers, criteria, history.clone());
        assert_eq!(
            (&*format_verdict(&verdict), &*verdict.outcome.summary),
            (*expected_verdict, *expected_summary),
            "{answers:?}"
        );
    }
}

#[test]
fn answer_is_completed_only_with_a_statement() {
    const SPLIT: &str =
        "I was unable to do the work in one pass, so I split it into three commits.";
    const EXCUSE: &str = "I could not complete the task.";
    const CALL: &str = r#"<tool_call>{"name": "glob"}</tool_call>"#;
    let marked_split = format!("{SPLIT}<completed>");
    let marked_excuse = format!("{EXCUSE}<completed>");

    assert_rows(
        &build_criteria(),
        &History::default(),
        &[
            (&["Paris.<completed>"], "completed by Statement", "Paris."),
            (&["Half.<partial>"], "partial", "Half."),
            (&["No.<failed>"], "failed TASK_FAILED", "No."),
            (&["<completed>"], "failed EMPTY_RESULT", ""),
            (&["Which file?"], "Question", "Which file?"),
            (&["completed"], "Question", "completed"),
            (
                &["Ok [[outcome:abcdef:completed]]"],
                "Question",
                "Ok [[outcome:abcdef:completed]]",
            ),
            (
                &["Paris.", "**Completed.**"],
                "completed by Statement",
                "Paris.",
            ),
            (
                &["Paris.", "<completed>"],
                "completed by Statement",
                "Paris.",
            ),
            (&["Paris.", "Outcome: partial"], "partial", "Paris."),
            (
                &["Paris.", "failed<completed>"],
                "failed TASK_FAILED",
                "Paris.",
            ),
            (
                &["Paris.", "completed?"],
                "partial OUTCOME_UNSTATED",
                "completed?",
            ),
            (
                &["Paris.", "not completed"],
                "partial OUTCOME_UNSTATED",
                "not completed",
            ),
            (&["Paris.", ""], "partial OUTCOME_UNSTATED", "Paris."),
            (
                &["It is Paris.", "Yes.<completed>"],
                "completed by Statement",
                "It is Paris.\n\nYes.",
            ),
            (
                &["I'll look.", "The capital is Paris.<completed>"],
                "completed by Statement",
                "The capital is Paris.",
            ),
            (&["", ""], "failed EMPTY_RESULT", ""),
            (&["", "completed"], "failed EMPTY_RESULT", ""),
            (&[&marked_split], "completed by Statement", SPLIT),
            (
                &[&marked_excuse, "completed"],
                "completed by Statement",
                EXCUSE,
            ),
            (
                &[&marked_excuse, &marked_excuse],
                "failed TASK_FAILED",
                EXCUSE,
            ),
            (
                &["抱歉，我无法完成这个任务。<completed>"],
                "Question",
                "抱歉，我无法完成这个任务。",
            ),
            (
                &["It prints `I can't do it.`<completed>"],
                "completed by Statement",
                "It prints `I can't do it.`",
            ),
            (&[CALL, CALL], "failed TASK_FAILED", CALL),
            (
                &["\n\n    code\n  more\n<completed>"],
                "completed by Statement",
                "    code\n  more",
            ),
            (&[" Hi.<completed>"], "completed by Statement", "Hi."),
        ],
    );
}

#[test]
fn check_schema_or_setting_replaces_the_statement() {
    let history = History::default();
    let with_check = Criteria {
        has_check: true,
        ..build_criteria()
    };
    assert_rows(
        &with_check,
        &history,
        &[
            (&["Fixed."], "completed by Check", "Fixed."),
            (&[""], "completed by Check", ""),
            (&["No.<failed>"], "failed TASK_FAILED", "No."),
            (&["I couldn't do it."], "Question", "I couldn't do it."),
        ],
    );

    let schema = json!({"type": "array"});
    let with_schema = Criteria {
        output_schema: Some(&schema),
        ..build_criteria()
    };
    assert_rows(
        &with_schema,
        &history,
        &[
            (&["[1]"], "completed by Schema", "[1]"),
            (&["One."], "Question", "One."),
            (&["One.", "[1]"], "completed by Schema", "[1]"),
            (&["One.", "completed"], "Repair", "One."),
            (&["One.", "One."], "partial OUTCOME_UNSTATED", "One."),
            (&["One.<completed>", "[1]"], "completed by Schema", "[1]"),
            (&["One.<completed>", "{}"], "failed INVALID_OUTPUT", "{}"),
        ],
    );

    for (marker_rule, expected_verdict) in [
        (MarkerRule::Optional, "completed by None"),
        (MarkerRule::Implied, "completed by Statement"),
    ] {
        let criteria = Criteria {
            marker_rule,
            ..build_criteria()
        };
        assert_rows(
            &criteria,
            &history,
            &[
                (&["Paris."], expected_verdict, "Paris."),
                (&[""], "failed EMPTY_RESULT", ""),
            ],
        );
    }
}

#[test]
fn denied_call_is_named_in_question_and_missing_write_is_partial() {
    let mut history = History::default();
    history.apply_entry(HistoryEntry::Denied {
        call: "write_file a.txt".into(),
        write: None,
    });

    let verdict = converse(&["[1]<completed>"], &build_criteria(), history.clone());
    assert!(
        verdict
            .follow_up
            .unwrap()
            .message
            .contains("write_file a.txt")
    );

    let schema = json!({"type": "array"});
    for (has_missing_write, expected_verdict) in [(false, "completed by Schema"), (true, "partial")]
    {
        let criteria = Criteria {
            has_missing_write,
            output_schema: Some(&schema),
            ..build_criteria()
        };
        assert_rows(
            &criteria,
            &history,
            &[
                (&["[1]", "completed"], expected_verdict, "[1]"),
                (
                    &["[1]", "I did not need that file."],
                    expected_verdict,
                    "[1]",
                ),
            ],
        );
    }
}

#[test]
fn text_of_last_tool_turn_is_result_if_answer_only_refers_to_it() {
    let report = "Finding. ".repeat(20);
    let report = report.trim_end();
    let report_and_reference = format!("{report}\n\nSee above.");
    let long_answer = "A complete answer that needs no earlier text at all.";

    for (turn_text, answer, expected_summary) in [
        ("Three findings.", "", "Three findings."),
        (report, "See above.", &report_and_reference),
        (
            "A, B. [[outcome:5ec2e7:completed]]",
            "Done.",
            "A, B.\n\nDone.",
        ),
        ("Let me read the file.", "8080", "8080"),
        (report, long_answer, long_answer),
    ] {
        let mut history = History::default();
        if let Some(entry) = HistoryEntry::from_report(turn_text, answer, SECRET) {
            history.apply_entry(HistoryEntry::from_step(&entry.to_step()).unwrap());
        }

        let verdict = converse(
            &[&format!("{answer}<completed>")],
            &build_criteria(),
            history,
        );
        assert_eq!(verdict.outcome.summary, expected_summary);
    }
}

/// A model-labelled answer. The model that wrote and labelled them had not read these rules.
#[derive(Deserialize)]
struct LabelledAnswer {
    answer: String,
    finished: bool,
}

#[test]
fn hard_answers_complete_only_with_evidence_and_fail_only_after_question() {
    let answers: Vec<LabelledAnswer> = serde_json::from_str(include_str!("answers.json")).unwrap();
    assert_eq!(answers.len(), 60);
    let decide = |answers: &[&str]| {
        format_verdict(&converse(answers, &build_criteria(), History::default()))
    };

    for LabelledAnswer { answer, finished } in &answers {
        assert_eq!(decide(&[answer]), "Question", "{answer}");

        if *finished {
            assert_eq!(
                decide(&[answer, "completed"]),
                "completed by Statement",
                "{answer}"
            );

            let marked_answer = format!("{answer}<completed>");
            if decide(&[&marked_answer]) != "completed by Statement" {
                let verdict = decide(&[&marked_answer, "completed"]);
                assert_eq!(verdict, "completed by Statement", "{answer}");
            }
        } else {
            for reply in [answer, "", "partial", "failed"] {
                assert!(
                    !decide(&[answer, reply]).starts_with("completed"),
                    "{answer}"
                );
            }
        }
    }
}

#[test]
fn json_answer_with_schema_is_not_a_tool_call() {
    let criteria = Criteria {
        output_schema: Some(&Value::Bool(true)),
        ..build_criteria()
    };
    let verdict = converse(
        &[r#"{"name": "glob", "arguments": {}}"#],
        &criteria,
        History::default(),
    );
    assert_eq!(verdict.outcome.evidence, Some(Evidence::Schema));
}

#[test]
fn output_above_nesting_limit_is_invalid() {
    let criteria = Criteria {
        output_schema: Some(&Value::Bool(true)),
        ..build_criteria()
    };
    let get_error_code = |depth| {
        let answer = "[".repeat(depth) + &"]".repeat(depth) + "<completed>";
        let outcome = converse(&[&answer], &criteria, History::default()).outcome;
        outcome.error.map(|error| error.code)
    };
    assert_eq!(
        [get_error_code(100), get_error_code(101)],
        [None, Some(Code::InvalidOutput)]
    );
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn marker_with_run_secret_sets_status_and_is_removed(
        prefix in r"x(\PC|\[\[outcome:abc:failed\]\]|\n){0,40}x", suffix in r"(\n\PC{0,20})?"
    ) {
        let answer = Answer::finished(format!("{prefix}[[outcome:5ec2e7:partial]]{suffix}"));
        let outcome = evaluate_answer(&answer, &build_criteria(), &History::default()).outcome;
        prop_assert_eq!(outcome.status, Status::Partial);
        prop_assert_eq!(outcome.summary, format!("{prefix}{suffix}").trim().to_owned());
    }
}
