//! Groups and gates under retry, resume and cancellation.

use serde_json::json;

use super::test_support::{admit_tasks, build_task, create_graph, find_run, finish_run};
use super::{Graph, RetryTarget, Stage};
use crate::domain::{Cause, Items, Join, Outcome, Repeat, Status, Task};

/// An input of the graph. Each names a run by its task key.
#[derive(Clone, Copy, Debug)]
enum Input {
    Complete(&'static str),
    Fail(&'static str),
    Resume(&'static str),
    Retry(&'static str),
    Cancel(&'static str),
    Approve(&'static str),
    Deny(&'static str),
}
use Input::{Approve, Cancel, Complete, Deny, Fail, Resume, Retry};

fn apply_input(graph: &mut Graph, input: Input) {
    match input {
        Complete(key) | Fail(key) => {
            let stage = &graph.nodes[&graph.run_by_key[key]].stage;
            assert!(matches!(stage, Stage::Dispatched { .. }), "{input:?}");
            let status = match input {
                Complete(_) => Status::Completed,
                _ => Status::Failed,
            };
            let outcome = Outcome {
                summary: key.to_owned(),
                ..Outcome::from_status(status)
            };
            finish_run(graph, key, outcome);
        }
        Resume(key) | Retry(key) => {
            let cause = match input {
                Resume(_) => Cause::Resume,
                _ => Cause::Retry,
            };
            let target = RetryTarget {
                run_number: graph.run_by_key[key],
                route: None,
                prompt: None,
            };
            let (result, _) = graph.apply_update(0, |graph| graph.retry_runs(vec![target], cause));
            result.unwrap();
        }
        Cancel(key) => {
            graph.apply_update(0, |graph| graph.cancel_run(graph.run_by_key[key]));
        }
        Approve(key) | Deny(key) => {
            let attempt_id = find_run(graph, key).attempt_id();
            let approved = matches!(input, Approve(_));
            let (was_pending, _) =
                graph.apply_update(0, |graph| graph.resolve_gate(attempt_id, approved));
            assert!(was_pending, "{input:?}");
        }
    }
}

/// Formats the stage, the pending gate text or the final status of `b` and each of its members.
fn format_states(graph: &Graph) -> String {
    let mut keys: Vec<&String> = graph.run_by_key.keys().filter(|key| *key != "a").collect();
    keys.sort();

    let states: Vec<String> = keys
        .into_iter()
        .map(|key| {
            let node = &graph.nodes[&graph.run_by_key[key]];
            match (&node.stage, node.run.latest_attempt().requests.first()) {
                (Stage::Waiting, Some(request)) => request.detail.clone(),
                (Stage::Waiting, None) => "waiting".to_owned(),
                (Stage::Expanded, _) => "expanded".to_owned(),
                (Stage::Stopping(_), _) => "stopping".to_owned(),
                (Stage::Dispatched { .. }, _) => "dispatched".to_owned(),
                (Stage::Ended, _) => node.run.status().to_string(),
            }
        })
        .collect();
    states.join(" ")
}

/// Fails `a`, on which `task` depends, then applies `steps` and checks the states after each.
#[track_caller]
fn run_steps(task: Task, steps: &[(Input, &str)]) -> Graph {
    let mut graph = create_graph();
    admit_tasks(&mut graph, vec![build_task("a"), task]);
    apply_input(&mut graph, Fail("a"));

    for (index, (input, expected)) in steps.iter().enumerate() {
        apply_input(&mut graph, *input);
        assert_eq!(format_states(&graph), *expected, "step {index}: {input:?}");
    }
    graph
}

fn build_dependent() -> Task {
    Task {
        join: Join::Settled,
        template: true,
        ..build_task("b").after(["a"])
    }
}

fn build_for_each(expression: &str) -> Task {
    Task {
        for_each: Some(Items::Expression(expression.into())),
        ..build_dependent()
    }
}

fn build_rollback() -> Task {
    Task {
        when: Some("tasks.a.status == 'failed'".into()),
        ..build_for_each("[0, 1]")
    }
}

fn count_warnings(graph: &Graph, task_key: &str) -> usize {
    find_run(graph, task_key)
        .outcome()
        .findings
        .warnings()
        .count()
}

#[test]
fn requeued_members_wait_for_dependencies_and_condition() {
    run_steps(
        build_rollback(),
        &[
            (Fail("b:0"), "expanded failed dispatched"),
            (Fail("b:1"), "failed failed failed"),
            // The group failed after it started, so its dependency does not requeue it.
            (Retry("a"), "failed failed failed"),
            (Resume("b"), "waiting waiting waiting"),
            (Fail("a"), "expanded dispatched dispatched"),
            (Complete("b:0"), "expanded completed dispatched"),
            (Fail("b:1"), "partial completed failed"),
            (Resume("a"), "partial completed failed"),
            (Resume("b:1"), "waiting completed waiting"),
            (Complete("a"), "skipped completed skipped"),
        ],
    );
}

#[test]
fn member_requeued_after_dependency_reevaluates_running_group() {
    run_steps(
        build_rollback(),
        &[
            (Fail("b:0"), "expanded failed dispatched"),
            (Resume("a"), "expanded failed dispatched"),
            (Resume("b:0"), "waiting waiting dispatched"),
            (Complete("a"), "stopping skipped dispatched"),
            (Complete("b:1"), "skipped skipped completed"),
        ],
    );
}

#[test]
fn skipped_members_start_when_condition_is_true_again() {
    let task = Task {
        when: Some("tasks.a.summary == 'a'".into()),
        ..build_rollback()
    };
    let mut graph = run_steps(
        task,
        &[
            (Fail("b:0"), "expanded failed dispatched"),
            (Resume("a"), "expanded failed dispatched"),
            (Resume("b:0"), "waiting waiting dispatched"),
        ],
    );
    finish_run(&mut graph, "a", Outcome::from_status(Status::Failed));
    assert_eq!(format_states(&graph), "stopping skipped dispatched");

    apply_input(&mut graph, Resume("a"));
    let outcome = Outcome {
        summary: "a".into(),
        ..Outcome::from_status(Status::Completed)
    };
    let plan = finish_run(&mut graph, "a", outcome);

    assert_eq!(format_states(&graph), "expanded dispatched dispatched");
    assert_eq!(plan.requeued_members, [(3, 2)]);
}

#[test]
fn running_loop_keeps_its_inputs_and_late_result_has_warning() {
    let task = Task {
        for_each: None,
        repeat: Some(Repeat {
            until: "round == 2 and tasks.a.status == 'failed'".into(),
            max: 2,
        }),
        ..build_rollback()
    };

    let graph = run_steps(
        task,
        &[
            (Resume("a"), "expanded dispatched"),
            (Complete("a"), "expanded dispatched"),
            (Complete("b:0"), "expanded completed dispatched"),
            (Complete("b:1"), "completed completed completed"),
        ],
    );

    assert_eq!(count_warnings(&graph, "a"), 1);
}

#[test]
fn changed_items_reuse_equal_members_and_skip_obsolete_ones() {
    let expression = "['x', 'y', 'z'] if tasks.a.status == 'failed' else ['new', 'x', 'x']";

    let graph = run_steps(
        build_for_each(expression),
        &[
            (Complete("b:0"), "expanded completed dispatched dispatched"),
            (Complete("b:1"), "expanded completed completed dispatched"),
            (Fail("b:2"), "partial completed completed failed"),
            (Resume("a"), "partial completed completed failed"),
            (Resume("b"), "waiting completed completed waiting"),
            (
                Complete("a"),
                "expanded completed completed skipped dispatched dispatched",
            ),
            (
                Complete("b:3"),
                "expanded completed completed skipped completed dispatched",
            ),
            (
                Complete("b:4"),
                "completed completed completed skipped completed completed",
            ),
            (
                Retry("b:2"),
                "completed completed completed skipped completed completed",
            ),
        ],
    );

    let output = &find_run(&graph, "b")
        .outcome()
        .get_output()
        .map(std::borrow::Cow::into_owned);
    assert_eq!(*output, Some(json!(["b:3", "b:0", "b:4"])));
}

#[test]
fn gate_of_group_applies_to_requeued_members() {
    let task = Task {
        approval: Some("{{ tasks.a.status }}?".into()),
        ..build_for_each("[0]")
    };

    run_steps(
        task,
        &[
            (Approve("b"), "expanded dispatched"),
            (Fail("b:0"), "failed failed"),
            (Resume("b"), "expanded dispatched"),
            (Fail("b:0"), "failed failed"),
            (Retry("b:0"), "failed? waiting"),
            (Deny("b"), "cancelled cancelled"),
            (Resume("b"), "failed? waiting"),
            (Resume("a"), "failed? waiting"),
            (Complete("a"), "completed? waiting"),
            (Approve("b"), "expanded dispatched"),
        ],
    );
}

#[test]
fn gate_is_requested_again_only_if_its_text_changed() {
    let task = Task {
        approval: Some("{{ tasks.a.status }}?".into()),
        ..build_dependent()
    };

    run_steps(
        task,
        &[
            (Resume("a"), "failed?"),
            (Approve("b"), "waiting"),
            (Fail("a"), "dispatched"),
            (Fail("b"), "failed"),
            (Resume("a"), "failed"),
            (Resume("b"), "waiting"),
            (Complete("a"), "completed?"),
            (Approve("b"), "dispatched"),
        ],
    );
}

#[test]
fn cancelled_groups_end_after_their_executing_members() {
    let task = Task {
        consensus: vec!["acme/first".into(), "acme/second".into()],
        ..build_for_each("[0]")
    };

    run_steps(
        task,
        &[
            (Cancel("b"), "stopping stopping dispatched dispatched"),
            (Fail("b:0:0"), "stopping stopping failed dispatched"),
            (Fail("b:0:1"), "cancelled cancelled failed failed"),
            (Resume("b"), "expanded expanded dispatched dispatched"),
        ],
    );
}

#[test]
fn consensus_member_completing_after_comparison_started_has_warning() {
    let task = Task {
        consensus: vec!["acme/first".into(), "acme/second".into()],
        ..build_dependent()
    };

    let graph = run_steps(
        task,
        &[
            (Complete("b:0"), "expanded completed dispatched"),
            (Fail("b:1"), "dispatched completed failed"),
            (Retry("b:1"), "dispatched completed dispatched"),
            (Complete("b:1"), "dispatched completed completed"),
        ],
    );

    assert_eq!(count_warnings(&graph, "b:0"), 0);
    assert_eq!(count_warnings(&graph, "b:1"), 1);
}

#[test]
fn cancelled_comparison_ends_after_member_that_was_retried_separately() {
    let mut graph = create_graph();
    let task = Task {
        consensus: vec!["acme/a".into(), "acme/b".into()],
        ..build_task("b")
    };
    admit_tasks(&mut graph, vec![task]);

    for input in [
        Complete("b:0"),
        Fail("b:1"),
        Retry("b:1"),
        Cancel("b"),
        Fail("b"),
        Cancel("b"),
    ] {
        apply_input(&mut graph, input);
    }
    assert!(!find_run(&graph, "b").has_ended());

    apply_input(&mut graph, Fail("b:1"));
    assert_eq!(find_run(&graph, "b").outcome().summary, "b");
    assert!(find_run(&graph, "b").has_ended());
}

#[test]
fn stopping_group_withdraws_its_pending_gate() {
    let mut graph = create_graph();
    let task = Task {
        template: true,
        join: Join::Settled,
        approval: Some("After {{ tasks.a.status }}?".into()),
        for_each: Some(Items::List(vec![json!(0), json!(1)])),
        ..build_task("b").after(["a"])
    };
    admit_tasks(&mut graph, vec![build_task("a"), task]);
    let count_requests = |graph: &Graph| find_run(graph, "b").latest_attempt().requests.len();

    for input in [
        Fail("a"),
        Approve("b"),
        Fail("b:0"),
        Resume("a"),
        Complete("a"),
        Resume("b:0"),
    ] {
        apply_input(&mut graph, input);
    }
    assert_eq!(count_requests(&graph), 1);

    apply_input(&mut graph, Cancel("b"));
    assert!(!find_run(&graph, "b").has_ended());
    assert_eq!(count_requests(&graph), 0);
}
