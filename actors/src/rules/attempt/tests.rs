//! Table tests and a property test of the attempt state machine.

use std::sync::Arc;

use proptest::prelude::*;
use tokio::time::Instant;

use super::state::{AttemptPhase, AttemptState};
use super::transitions::{AttemptEffect, AttemptEvent};
use crate::domain::{
    Answer, Cause, Change, Code, Ending, Error, Outcome, Record, Role, Run, Start, Status, Step,
    StepKey, Task,
};
use crate::rules::fixtures::{build_proptest_config, build_run};
use crate::rules::outcome::{FollowUp, Verdict};

const EVENT_NAMES: [&str; 10] = [
    "start_committed",
    "prepared",
    "journal_loaded",
    "answered",
    "evaluated_valid",
    "evaluated_invalid",
    "evaluated_follow_up",
    "work_finished",
    "halted",
    "finalized",
];

fn build_event(name: &str) -> AttemptEvent {
    let answer = Answer::finished("text");
    let completed_outcome = Box::new(Outcome::from_status(Status::Completed));
    let invalid_outcome = Outcome::from(Error::new(Code::InvalidOutput, ""));
    let repair_verdict = Verdict {
        follow_up: Some(FollowUp::build_resumption(&invalid_outcome)),
        outcome: invalid_outcome.clone(),
    };

    match name {
        "start_committed" => AttemptEvent::StartCommitted,
        "prepared" => AttemptEvent::Prepared,
        "journal_loaded" => AttemptEvent::JournalLoaded(Vec::new()),
        "answered" => AttemptEvent::Answered(answer),
        "evaluated_valid" => AttemptEvent::Evaluated(answer, Box::new((*completed_outcome).into())),
        "evaluated_invalid" => AttemptEvent::Evaluated(answer, Box::new(invalid_outcome.into())),
        "evaluated_follow_up" => AttemptEvent::Evaluated(answer, Box::new(repair_verdict)),
        "work_finished" => AttemptEvent::WorkFinished(Ok(completed_outcome)),
        "halted" => AttemptEvent::Halted(Error::new(Code::Cancelled, "")),
        "finalized" => AttemptEvent::Finalized(Vec::new(), None),
        _ => panic!("unknown event name {name:?}"),
    }
}

fn build_new_run() -> Run {
    build_run(1, Task::new("prompt"), Role::Child)
}

/// Builds a run whose first attempt journalled `steps` and failed with `code`, and is now resumed.
/// Also returns the records of `steps`.
fn build_resumed_run(code: Code, steps: Vec<Step>) -> (Run, Vec<Record>) {
    let mut run = build_new_run();
    let records = steps
        .into_iter()
        .map(|step| run.build_record(0, Change::Step(step)))
        .collect();

    let outcome = Outcome {
        effective_model: Some("large".to_owned()),
        ..Error::new(code, "").into()
    };
    let requeued = Change::Requeued {
        route: run.latest_attempt().route.clone(),
        cause: Cause::Resume,
        after: outcome.status,
        prompt: None,
    };
    for change in [
        Change::Started(Start::default()),
        Change::Ended(Arc::new(outcome)),
        requeued,
    ] {
        run.apply_record(run.build_record(0, change));
    }
    (run, records)
}

/// Creates the state of `run` and applies the events called `event_names`.
fn build_state(run: Run, event_names: &[&str]) -> AttemptState {
    let mut state = AttemptState::new(Arc::new(run), Instant::now());
    for name in event_names {
        state.apply_event(build_event(name), 0);
    }
    state
}

fn get_phase_name(state: &AttemptState) -> &'static str {
    match state.phase {
        AttemptPhase::Queued => "queued",
        AttemptPhase::Prepare => "prepare",
        AttemptPhase::Execute => "execute",
        AttemptPhase::Repair => "repair",
        AttemptPhase::Finalize(_) => "finalize",
        AttemptPhase::Terminal => "terminal",
    }
}

fn get_effect_name(effect: Option<&AttemptEffect>) -> &'static str {
    match effect {
        None => "none",
        Some(AttemptEffect::StartWork) => "start_work",
        Some(AttemptEffect::LoadJournal) => "load_journal",
        Some(AttemptEffect::FlushAndLoadJournal) => "flush_and_load",
        Some(AttemptEffect::RunRuntime) => "run_runtime",
        Some(AttemptEffect::Evaluate(_)) => "evaluate",
        Some(AttemptEffect::FinishWork(_)) => "finish_work",
        Some(AttemptEffect::Finalize) => "finalize",
        Some(AttemptEffect::Report(_)) => "report",
    }
}

/// Empties the outbox, and returns the kind of each journal step in it.
fn take_step_names(state: &mut AttemptState) -> Vec<&'static str> {
    let mut names = Vec::new();
    for record in state.take_records(0) {
        match record.change {
            Change::Step(Step::Answer(_)) => names.push("answer"),
            Change::Step(Step::Note(_)) => names.push("note"),
            Change::Step(_) => names.push("other"),
            _ => {}
        }
    }
    names
}

#[test]
fn transitions_match_table() {
    // The events that lead to each phase.
    let phases: [(&str, &[&str]); 6] = [
        ("queued", &[]),
        ("prepare", &["start_committed"]),
        ("execute", &["start_committed", "prepared"]),
        (
            "repair",
            &["start_committed", "prepared", "evaluated_follow_up"],
        ),
        ("finalize", &["start_committed", "halted"]),
        ("terminal", &["halted"]),
    ];
    // Phase, event, next phase, effect. Any other pair keeps its phase and has no effect.
    let transitions = [
        ("queued", "start_committed", "prepare", "start_work"),
        ("queued", "halted", "terminal", "report"),
        ("prepare", "prepared", "execute", "run_runtime"),
        ("prepare", "journal_loaded", "execute", "run_runtime"),
        ("prepare", "evaluated_valid", "execute", "flush_and_load"),
        ("prepare", "evaluated_invalid", "execute", "flush_and_load"),
        ("prepare", "work_finished", "terminal", "report"),
        ("prepare", "halted", "finalize", "finalize"),
        ("execute", "journal_loaded", "execute", "run_runtime"),
        ("execute", "answered", "execute", "evaluate"),
        ("execute", "evaluated_valid", "execute", "finish_work"),
        (
            "prepare",
            "evaluated_follow_up",
            "execute",
            "flush_and_load",
        ),
        ("execute", "evaluated_invalid", "execute", "finish_work"),
        ("execute", "evaluated_follow_up", "repair", "flush_and_load"),
        ("repair", "evaluated_follow_up", "repair", "flush_and_load"),
        ("execute", "work_finished", "terminal", "report"),
        ("execute", "halted", "finalize", "finalize"),
        ("repair", "journal_loaded", "repair", "run_runtime"),
        ("repair", "answered", "repair", "evaluate"),
        ("repair", "evaluated_valid", "repair", "finish_work"),
        ("repair", "evaluated_invalid", "repair", "finish_work"),
        ("repair", "work_finished", "terminal", "report"),
        ("repair", "halted", "finalize", "finalize"),
        ("finalize", "answered", "finalize", "evaluate"),
        ("finalize", "finalized", "terminal", "report"),
    ];

    for (phase, setup_events) in phases {
        for event in EVENT_NAMES {
            let mut state = build_state(build_new_run(), setup_events);
            assert_eq!(get_phase_name(&state), phase);

            let effect = state.apply_event(build_event(event), 0);

            let expected = transitions
                .iter()
                .find(|row| (row.0, row.1) == (phase, event))
                .map_or((phase, "none"), |row| (row.2, row.3));
            let actual = (get_phase_name(&state), get_effect_name(effect.as_ref()));
            assert_eq!(actual, expected, "{event} in {phase}");
        }
    }
}

#[test]
fn answer_is_journalled_unless_terminal_record_follows_immediately() {
    let cases: [(&[&str], bool, &[&str]); 5] = [
        (&["evaluated_valid"], false, &[]),
        (&["evaluated_valid"], true, &["answer"]),
        (
            &["evaluated_follow_up", "answered", "evaluated_valid"],
            false,
            &["answer", "other", "note"],
        ),
        (
            &["evaluated_follow_up", "answered", "evaluated_invalid"],
            false,
            &["answer", "other", "note", "answer"],
        ),
        (&["halted", "evaluated_valid"], true, &["answer"]),
    ];

    for (events, has_cleanup, expected_steps) in cases {
        let mut state = build_state(build_new_run(), &["start_committed", "prepared"]);
        state.has_cleanup = has_cleanup;

        for event in events {
            state.apply_event(build_event(event), 0);
        }

        assert_eq!(take_step_names(&mut state), expected_steps, "{events:?}");
    }
}

#[test]
fn resume_continues_from_last_journal_step() {
    let answer = Step::Answer(Answer::finished("text"));
    let note = Step::Note("note".to_owned());

    // Previous error, journal, next phase, effect, restored model.
    let cases = [
        (Code::Interrupted, vec![], "execute", "run_runtime", None),
        (
            Code::Interrupted,
            vec![answer.clone(), note],
            "execute",
            "run_runtime",
            None,
        ),
        (
            Code::Interrupted,
            vec![answer.clone()],
            "execute",
            "evaluate",
            Some("large"),
        ),
        (
            Code::Cancelled,
            vec![answer.clone()],
            "execute",
            "evaluate",
            Some("large"),
        ),
        (Code::TaskFailed, vec![answer], "prepare", "evaluate", None),
    ];

    for (code, steps, expected_phase, expected_effect, expected_model) in cases {
        let label = format!("{code} after {steps:?}");
        let (run, records) = build_resumed_run(code, steps);
        let mut state = build_state(run, &["start_committed"]);

        let effect = state.apply_event(AttemptEvent::Prepared, 0);
        assert_eq!(get_effect_name(effect.as_ref()), "load_journal", "{label}");

        let effect = state.apply_event(AttemptEvent::JournalLoaded(records), 0);
        assert_eq!(get_effect_name(effect.as_ref()), expected_effect, "{label}");
        assert_eq!(get_phase_name(&state), expected_phase, "{label}");
        assert_eq!(
            state.meter.effective_model.as_deref(),
            expected_model,
            "{label}"
        );
    }
}

#[test]
fn replay_restores_turn_number_and_side_effect() {
    let key = StepKey {
        turn: 3,
        position: 0,
    };
    let tool = "shell".to_owned();
    let (run, records) =
        build_resumed_run(Code::Interrupted, vec![Step::ToolStarted { key, tool }]);
    let mut state = build_state(run, &["start_committed", "prepared"]);

    state.apply_event(AttemptEvent::JournalLoaded(records), 0);

    assert_eq!(state.begin_turn(), Ok(4));
    assert!(state.tool_calls.had_side_effect);
    let result = state.journal().replay_call(key).unwrap();
    assert!(result.is_error && result.text.starts_with("Outcome unknown"));
}

#[test]
fn resume_that_fails_to_prepare_reports_side_effect_unless_journal_has_none() {
    let side_effect = Step::ToolStarted {
        key: StepKey {
            turn: 1,
            position: 0,
        },
        tool: "shell".to_owned(),
    };

    // Journal, whether it is read, expected flag.
    for (steps, is_read, expected) in [
        (vec![], false, true),
        (vec![], true, false),
        (vec![side_effect], true, true),
    ] {
        let (run, records) = build_resumed_run(Code::Interrupted, steps);
        let mut state = build_state(run, &["start_committed"]);
        if is_read {
            state.replay_records(records);
        }

        let error = Error::new(Code::AuthForbidden, "");
        let effect = state.apply_event(AttemptEvent::WorkFinished(Err(error)), 0);

        let Some(AttemptEffect::Report(report)) = effect else {
            panic!("expected the `Report` effect");
        };
        assert_eq!(report.had_side_effect, expected);
    }
}

#[test]
fn answer_is_appended_to_truncated_answer() {
    let truncated_answer = Answer {
        text: "first half, ".to_owned(),
        ending: Ending::CutOff,
    };
    let steps = vec![
        Step::Answer(truncated_answer),
        Step::Note("note".to_owned()),
    ];
    let (run, records) = build_resumed_run(Code::OutputTruncated, steps);
    let mut state = build_state(run, &["start_committed", "prepared"]);
    state.apply_event(AttemptEvent::JournalLoaded(records), 0);

    let effect = state.apply_event(AttemptEvent::Answered(Answer::finished("second half")), 0);

    let Some(AttemptEffect::Evaluate(answer)) = effect else {
        panic!("expected the `Evaluate` effect");
    };
    assert_eq!(answer, Answer::finished("first half, second half"));
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn any_event_sequence_starts_after_commit_and_reports_first_outcome_once(
        event_names in prop::collection::vec(prop::sample::select(&EVENT_NAMES[..]), 0..16),
        is_resume: bool,
        has_cleanup: bool,
    ) {
        let run = if is_resume {
            build_resumed_run(Code::Interrupted, Vec::new()).0
        } else {
            build_new_run()
        };
        let mut state = build_state(run, &[]);
        state.has_cleanup = has_cleanup;

        let mut start_count = 0;
        let mut report_count = 0;
        let mut repair_count = 0;
        let mut expected_status = None;

        for name in event_names.into_iter().chain(EVENT_NAMES) {
            if name == "halted" {
                expected_status.get_or_insert(Status::Cancelled);
            } else if name == "work_finished" && start_count == 1 {
                expected_status.get_or_insert(Status::Completed);
            }

            let previous_phase = get_phase_name(&state);
            match state.apply_event(build_event(name), 0) {
                Some(AttemptEffect::StartWork) => {
                    prop_assert_eq!((name, expected_status), ("start_committed", None));
                    start_count += 1;
                }
                Some(AttemptEffect::RunRuntime) => {
                    prop_assert_eq!((start_count, expected_status), (1, None));
                }
                Some(AttemptEffect::Report(report)) => {
                    prop_assert_eq!(Some(report.outcome.status), expected_status);
                    report_count += 1;
                }
                _ => {}
            }

            if previous_phase != "repair" && get_phase_name(&state) == "repair" {
                repair_count += 1;
            }
            if report_count > 0 {
                state.record_step(Step::Note("late".to_owned()), 0);
                prop_assert_eq!(state.take_records(0), Vec::new());
            }
        }

        prop_assert!(start_count <= 1 && repair_count <= 1);
        prop_assert_eq!((report_count, get_phase_name(&state)), (1, "terminal"));
    }
}
