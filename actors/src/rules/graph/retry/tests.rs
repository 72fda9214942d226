use super::*;
use crate::domain::{Change, Items, Outcome, Repeat, Role, Start, Task};
use crate::rules::fixtures::build_run;

use crate::rules::graph::test_support::{
    DEFAULT_ROUTE, admit_tasks, build_task, create_graph, find_run, finish_run,
};

const NEW_ROUTE: &str = "acme/new";

/// Builds a graph from `tasks`, then starts and ends each run in `outcomes`, in order.
fn build_graph(tasks: Vec<Task>, outcomes: &[(&str, Status)]) -> Graph {
    let mut graph = create_graph();
    admit_tasks(&mut graph, tasks);
    for (task_key, status) in outcomes {
        finish_run(&mut graph, task_key, Outcome::from_status(*status));
    }
    graph
}

fn list_runs(graph: &Graph) -> Vec<Run> {
    let mut runs: Vec<Run> = graph
        .nodes
        .values()
        .map(|node| Run::clone(&node.run))
        .collect();
    runs.sort_by_key(|run| run.id);
    runs
}

fn build_request(cause: Cause, route: Option<&str>, prompt: Option<&str>) -> RetryRequest {
    RetryRequest {
        cause,
        route: route.map(|route| route.parse().unwrap()),
        prompt: prompt.map(Arc::from),
    }
}

/// Joins the task keys of `targets`, with `*` after each that has a route override.
fn format_targets<'a>(graph: &Graph, targets: impl Iterator<Item = &'a RetryTarget>) -> String {
    let labels: Vec<String> = targets
        .map(|target| {
            let task_key = graph.get_run(target.run_number).task().display_name();
            let suffix = if target.route.is_some() { "*" } else { "" };
            format!("{task_key}{suffix}")
        })
        .collect();
    labels.join(" ")
}

/// `a` failed, and therefore `b` and `c` failed without starting.
fn build_failed_chain() -> Graph {
    let tasks = vec![
        build_task("a"),
        build_task("b").after(["a"]),
        build_task("c").after(["b"]),
    ];
    build_graph(tasks, &[("a", Status::Failed)])
}

/// Item 0 completed, and items 1 and 2 failed.
fn build_partial_for_each() -> Graph {
    let task = Task {
        for_each: Some(Items::List(vec![0.into(), 1.into(), 2.into()])),
        ..build_task("g")
    };
    build_graph(
        vec![task],
        &[
            ("g:0", Status::Completed),
            ("g:1", Status::Failed),
            ("g:2", Status::Failed),
        ],
    )
}

/// Round 0 completed, and round 1 failed.
fn build_failed_repeat() -> Graph {
    let task = Task {
        repeat: Some(Repeat {
            until: "false".into(),
            max: 3,
        }),
        ..build_task("g")
    };
    build_graph(
        vec![task],
        &[("g:0", Status::Completed), ("g:1", Status::Failed)],
    )
}

fn build_consensus(outcomes: &[(&str, Status)]) -> Graph {
    let task = Task {
        consensus: vec!["acme/first".into(), "acme/second".into()],
        ..build_task("g")
    };
    build_graph(vec![task], outcomes)
}

fn build_failed_consensus() -> Graph {
    build_consensus(&[("g:0", Status::Failed), ("g:1", Status::Failed)])
}

#[test]
fn single_run_retry_depends_on_status() {
    let cases = [
        (None, Err(Code::LogicalRunStillRunning)),
        (
            Some(Status::Completed),
            Err(Code::LogicalRunAlreadyCompleted),
        ),
        (Some(Status::Partial), Ok(1)),
        (Some(Status::Failed), Ok(1)),
        (Some(Status::Cancelled), Ok(1)),
        (Some(Status::TimedOut), Ok(1)),
        (Some(Status::Skipped), Ok(1)),
    ];

    for (status, expected) in cases {
        let outcome = status.map(|status| ("a", status));
        let graph = build_graph(vec![build_task("a")], outcome.as_slice());
        let scope = RetryScope::Run(find_run(&graph, "a"));

        let result = plan_retry(scope, &build_request(Cause::Retry, None, None));

        let target_count = result
            .map(|targets| targets.len())
            .map_err(|error| error.code);
        assert_eq!(target_count, expected, "{status:?}");
    }
}

#[test]
fn session_retry_selects_unsuccessful_runs_and_route_overrides() {
    let completed_consensus = build_consensus(&[
        ("g:0", Status::Failed),
        ("g:1", Status::Completed),
        ("g", Status::Completed),
    ]);
    let skipped_task = Task {
        when: Some("false".into()),
        ..build_task("a")
    };
    let cases = [
        (build_failed_chain(), Ok("a* b c")),
        (build_partial_for_each(), Ok("g* g:1* g:2*")),
        (build_failed_repeat(), Ok("g* g:1*")),
        (build_failed_consensus(), Ok("g* g:0 g:1")),
        (build_graph(vec![build_task("running")], &[]), Ok("")),
        (completed_consensus, Err(Code::LogicalRunAlreadyCompleted)),
        (
            build_graph(vec![skipped_task], &[]),
            Err(Code::LogicalRunAlreadyCompleted),
        ),
    ];
    let request = build_request(Cause::Retry, Some(NEW_ROUTE), None);

    for (index, (graph, expected)) in cases.into_iter().enumerate() {
        let runs = list_runs(&graph);

        let actual = plan_retry(RetryScope::Session(&runs), &request)
            .map(|targets| format_targets(&graph, targets.iter().map(|(_, target)| target)))
            .map_err(|error| error.code);

        assert_eq!(actual, expected.map(String::from), "case {index}");
    }
}

#[test]
fn prompt_override_requires_retry_of_one_non_group_run() {
    let chain_runs = list_runs(&build_failed_chain());
    let group_runs = list_runs(&build_partial_for_each());
    let single_scope = RetryScope::Run(&chain_runs[0]);
    let group_scope = RetryScope::Run(&group_runs[0]);
    let session_scope = RetryScope::Session(&chain_runs);
    let oversized_prompt = "x".repeat(MAX_PROMPT_BYTES + 1);
    let rejected = Err(Code::InvalidSubagentSpec);
    let cases = [
        (single_scope, Cause::Retry, "New.", Ok(Some("New."))),
        (single_scope, Cause::Retry, "Go.", Ok(None)),
        (session_scope, Cause::Resume, "Go.", Ok(None)),
        (single_scope, Cause::Retry, " ", rejected),
        (single_scope, Cause::Retry, &oversized_prompt, rejected),
        (single_scope, Cause::Resume, "New.", rejected),
        (group_scope, Cause::Retry, "New.", rejected),
        (session_scope, Cause::Retry, "New.", rejected),
    ];

    for (index, (scope, cause, prompt, expected)) in cases.into_iter().enumerate() {
        let result = plan_retry(scope, &build_request(cause, None, Some(prompt)));

        let actual = result
            .as_ref()
            .map(|targets| targets[0].1.prompt.as_deref())
            .map_err(|error| error.code);
        assert_eq!(actual, expected, "case {index}");
    }
}

#[test]
fn route_after_fallback_depends_on_cause() {
    let fallback_route = "acme/fallback";
    let task = Task {
        fallback: vec![fallback_route.into()],
        ..build_task("a")
    };
    let mut graph = build_graph(vec![task], &[]);
    let error = Error::from_provider(Code::RateLimited, "Rate limit exceeded.", Some(429));
    finish_run(&mut graph, "a", error.clone().into());
    finish_run(&mut graph, "a", error.into());
    let run = find_run(&graph, "a");

    for (cause, route_override, expected) in [
        (Cause::Retry, None, DEFAULT_ROUTE),
        (Cause::Resume, None, fallback_route),
        (Cause::Retry, Some(NEW_ROUTE), NEW_ROUTE),
        (Cause::Resume, Some(NEW_ROUTE), NEW_ROUTE),
    ] {
        let request = build_request(cause, route_override, None);
        let targets = plan_retry(RetryScope::Run(run), &request).unwrap();

        let route = targets[0].1.resolve_route(run, cause);
        assert_eq!(route.to_string(), expected, "{cause:?} {route_override:?}");
    }
}

#[test]
fn requeue_propagates_to_members_groups_and_blocked_dependents() {
    let cases = [
        (build_failed_chain(), "a", Ok("a* b c")),
        (build_failed_chain(), "b", Ok("b* c")),
        (build_partial_for_each(), "g", Ok("g* g:1* g:2*")),
        (build_partial_for_each(), "g:1", Ok("g:1* g")),
        (
            build_partial_for_each(),
            "g:0",
            Err(Code::LogicalRunAlreadyCompleted),
        ),
        (build_failed_repeat(), "g:1", Ok("g:1* g*")),
        (build_failed_consensus(), "g", Ok("g* g:0 g:1")),
        (build_failed_consensus(), "g:0", Ok("g:0* g")),
    ];

    for (index, (graph, task_key, expected)) in cases.into_iter().enumerate() {
        let target = RetryTarget {
            run_number: graph.run_by_key[task_key],
            route: Some(NEW_ROUTE.parse().unwrap()),
            prompt: None,
        };

        let actual = plan_requeues(&graph, vec![target])
            .map(|requeues| format_targets(&graph, requeues.iter()))
            .map_err(|error| error.code);

        assert_eq!(actual, expected.map(String::from), "case {index}");
    }
}

#[test]
fn command_that_started_before_its_resume_is_not_requeued_with_dependency() {
    for (idempotent, expected_blocked) in [(false, false), (true, true)] {
        let task = Task {
            idempotent,
            ..Task::from_command("deploy")
        };
        let mut run = build_run(1, task, Role::Child);
        let interruption = Change::Ended(Arc::new(Error::new(Code::Interrupted, "killed").into()));
        let resume = Change::Requeued {
            route: run.admission.route.clone(),
            cause: Cause::Resume,
            after: Status::Failed,
            prompt: None,
        };
        for change in [
            Change::Started(Start::default()),
            interruption.clone(),
            resume,
            interruption,
        ] {
            run.apply_record(run.build_record(0, change));
        }

        assert_eq!(is_blocked_by_dependency(&run), expected_blocked);
    }
}
