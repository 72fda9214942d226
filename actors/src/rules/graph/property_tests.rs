//! Random nested groups under random failures, cancellations, retries and crashes.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

use super::retry::{RetryRequest, RetryScope, plan_retry};
use super::test_support::{DEFAULT_ROUTE, admit_tasks, finish_run};
use super::{Graph, Plan, Stage, test_support};
use crate::domain::{Cause, Code, Error, Items, Join, Outcome, Repeat, Run, Status, Task};
use crate::rules::fixtures::build_proptest_config;
use crate::rules::recovery::build_recovery_records;

/// An input. Its index selects one of the runs to which it can apply.
#[derive(Clone, Copy, Debug)]
enum Input {
    Complete(Index),
    Fail(Index),
    Decide(Index, bool),
    Cancel(Index),
    Resume(Index),
    Crash,
}

/// A graph, and the runs that its plans have told the scheduler are unfinished.
struct Simulation {
    graph: Graph,
    unfinished_runs: BTreeSet<u32>,
}

impl Simulation {
    fn apply_plan(&mut self, plan: Plan) {
        self.unfinished_runs.extend(plan.activated_runs);
        for run in plan.ended_runs {
            assert!(
                self.unfinished_runs.remove(&run.id.number),
                "{} ended twice",
                run.id
            );
        }

        let runs = self.list_runs(|stage, _| *stage != Stage::Ended);
        assert!(
            runs.iter()
                .map(|run| &run.id.number)
                .eq(&self.unfinished_runs)
        );
    }

    fn update_graph<T>(&mut self, update: impl FnOnce(&mut Graph) -> T) {
        let (_, plan) = self.graph.apply_update(0, update);
        self.apply_plan(plan);
    }

    fn list_runs(&self, predicate: impl Fn(&Stage, &Run) -> bool) -> Vec<Run> {
        let nodes = self.graph.nodes.values();
        let mut runs: Vec<Run> = nodes
            .filter(|node| predicate(&node.stage, &node.run))
            .map(|node| Run::clone(&node.run))
            .collect();
        runs.sort_by_key(|run| run.id.number);
        runs
    }

    fn list_dispatched_runs(&self) -> Vec<Run> {
        self.list_runs(|stage, _| matches!(stage, Stage::Dispatched { .. }))
    }

    fn list_gated_runs(&self) -> Vec<Run> {
        self.list_runs(|_, run| !run.latest_attempt().requests.is_empty())
    }

    fn finish_run(&mut self, run: &Run, is_completed: bool) {
        let outcome = if is_completed {
            // A judge picks the first candidate that its schema allows.
            let schema = run.task().output_schema.clone().unwrap_or_default();
            Outcome {
                output: Some(json!({"winner": schema["properties"]["winner"]["enum"][0]})),
                ..Outcome::from_status(Status::Completed)
            }
        } else {
            Error::new(Code::TaskFailed, "").into()
        };
        let plan = finish_run(
            &mut self.graph,
            run.task().task_key.as_ref().unwrap(),
            outcome,
        );
        self.apply_plan(plan);
    }

    fn resume_runs(&mut self, scope: RetryScope) {
        let request = RetryRequest {
            cause: Cause::Resume,
            route: None,
            prompt: None,
        };
        if let Ok(targets) = plan_retry(scope, &request) {
            let targets = targets.into_iter().map(|(_, target)| target).collect();
            self.update_graph(|graph| graph.retry_runs(targets, Cause::Resume));
        }
    }

    fn crash_and_reload(&mut self) {
        let mut runs = self.list_runs(|_, _| true);
        for record in build_recovery_records(&self.list_runs(|_, run| !run.has_ended()), 0) {
            runs[record.attempt.run.number as usize - 1].apply_record(record);
        }

        let last_run_number = self.graph.last_run_number.clone();
        self.graph = test_support::create_graph();
        self.graph.last_run_number = last_run_number;
        self.graph.load_runs(runs, 0);
        self.unfinished_runs.clear();
        self.update_graph(|_| {});
    }

    fn apply_input(&mut self, input: Input) {
        let select =
            |index: Index, runs: Vec<Run>| (!runs.is_empty()).then(|| index.get(&runs).clone());
        match input {
            Input::Complete(index) | Input::Fail(index) => {
                if let Some(run) = select(index, self.list_dispatched_runs()) {
                    self.finish_run(&run, matches!(input, Input::Complete(_)));
                }
            }
            Input::Decide(index, approved) => {
                if let Some(run) = select(index, self.list_gated_runs()) {
                    self.update_graph(|graph| {
                        assert!(graph.resolve_gate(run.attempt_id(), approved))
                    });
                }
            }
            Input::Cancel(index) => {
                if let Some(run) = select(index, self.list_runs(|_, run| !run.has_ended())) {
                    self.update_graph(|graph| graph.cancel_run(run.id.number));
                }
            }
            Input::Resume(index) => {
                if let Some(run) = select(index, self.list_runs(|_, run| run.has_ended())) {
                    self.resume_runs(RetryScope::Run(&run));
                }
            }
            Input::Crash => self.crash_and_reload(),
        }
    }

    /// Completes and approves everything, and asserts that no run is left waiting.
    fn run_to_end(&mut self) {
        loop {
            if let Some(run) = self.list_dispatched_runs().first() {
                self.finish_run(run, true);
            } else if let Some(run) = self.list_gated_runs().first() {
                self.update_graph(|graph| assert!(graph.resolve_gate(run.attempt_id(), true)));
            } else {
                break;
            }
        }

        let stuck_runs = self.list_runs(|_, run| !run.has_ended());
        let keys: Vec<_> = stuck_runs.iter().map(|run| &run.task().task_key).collect();
        assert!(keys.is_empty(), "{keys:?} never end");
    }
}

/// Generates one to three tasks from `task`, each of which may depend on earlier ones.
fn generate_siblings(task: impl Strategy<Value = Task>) -> impl Strategy<Value = Vec<Task>> {
    let join = prop::sample::select(&[Join::All, Join::All, Join::Any, Join::Settled][..]);
    let options = (any::<[bool; 2]>(), join, 0..8u8, 0..6u8);

    prop::collection::vec((task, options), 1..=3).prop_map(|entries| {
        let tasks = entries.into_iter().enumerate();
        tasks
            .map(
                |(index, (task, (edges, join, condition, expansion)))| Task {
                    join,
                    when: (condition == 0).then(|| "false".to_owned()),
                    approval: (condition == 1 || condition == 2).then(|| "Go?".to_owned()),
                    for_each: (expansion == 0).then(|| Items::List(vec![json!(0), json!(1)])),
                    repeat: (expansion == 1).then(|| Repeat {
                        until: "round == 2".to_owned(),
                        max: 2,
                    }),
                    ..task.key("workflow", format!("t{index}")).after(
                        (0..index)
                            .filter(|other| edges[*other])
                            .map(|other| format!("t{other}")),
                    )
                },
            )
            .collect()
    })
}

fn generate_workflow() -> impl Strategy<Value = Vec<Task>> {
    let prompt_task = Task::new("Go.").model(DEFAULT_ROUTE);
    let leaf = prop::sample::select(vec![
        Task {
            best_of: vec![DEFAULT_ROUTE.to_owned(); 3],
            ..prompt_task.clone()
        },
        Task {
            result_template: Some("Text.".to_owned()),
            ..Task::default()
        },
        prompt_task,
    ]);

    generate_siblings(leaf.prop_recursive(2, 8, 3, |task| {
        generate_siblings(task).prop_map(|tasks| Task {
            tasks,
            ..Task::default()
        })
    }))
}

fn generate_input() -> impl Strategy<Value = Input> {
    prop_oneof![
        6 => any::<Index>().prop_map(Input::Complete),
        2 => any::<Index>().prop_map(Input::Fail),
        2 => (any::<Index>(), prop::bool::weighted(0.8))
            .prop_map(|(index, approved)| Input::Decide(index, approved)),
        1 => any::<Index>().prop_map(Input::Cancel),
        3 => any::<Index>().prop_map(Input::Resume),
        1 => Just(Input::Crash),
    ]
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn every_run_ends_and_one_resume_finishes_workflow(
        tasks in generate_workflow(),
        inputs in prop::collection::vec(generate_input(), 0..24),
    ) {
        let mut graph = test_support::create_graph();
        let plan = admit_tasks(&mut graph, tasks);
        let mut simulation = Simulation { graph, unfinished_runs: BTreeSet::new() };
        simulation.apply_plan(plan);

        for input in inputs {
            simulation.apply_input(input);
        }
        simulation.run_to_end();
        simulation.resume_runs(RetryScope::Session(&simulation.list_runs(|_, _| true)));
        simulation.run_to_end();

        for run in simulation.list_runs(|_, run| run.group_number().is_none()) {
            prop_assert!(run.status().is_success(), "{}: {:?}", run.id, run.outcome().error);
        }
    }
}
