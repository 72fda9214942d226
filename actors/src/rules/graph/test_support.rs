//! Fixtures for the graph's unit tests.

use std::sync::Arc;

use super::{Graph, Plan};
use crate::domain::{Admission, Change, Outcome, Role, Run, SessionId, Start, Task};
use crate::rules::attempt::AttemptReport;

pub(super) const DEFAULT_ROUTE: &str = "acme/default";

pub(super) fn create_graph() -> Graph {
    Graph::new(
        SessionId::from_timestamp(0),
        Arc::default(),
        minijinja::Value::UNDEFINED,
    )
}

pub(super) fn build_task(task_key: &str) -> Task {
    Task::new("Go.").key("workflow", task_key)
}

pub(super) fn admit_tasks(graph: &mut Graph, tasks: Vec<Task>) -> Plan {
    let admissions = tasks.into_iter().map(build_admission).collect();
    let (result, plan) = graph.apply_update(0, |graph| graph.admit_runs(admissions));
    result.unwrap();
    plan
}

/// Starts the dispatched run `task_key`, and ends it with `outcome`.
pub(super) fn finish_run(graph: &mut Graph, task_key: &str, outcome: Outcome) -> Plan {
    let run = find_run(graph, task_key);
    let report = AttemptReport {
        run_number: run.id.number,
        start_record: Some(run.build_record(0, Change::Started(Start::default()))),
        records: Vec::new(),
        outcome,
        had_side_effect: false,
    };
    let ((), plan) = graph.apply_update(0, |graph| graph.finish_attempt(report));
    plan
}

pub(super) fn find_run<'a>(graph: &'a Graph, task_key: &str) -> &'a Run {
    graph.get_run(graph.run_by_key[task_key])
}

fn build_admission(task: Task) -> Arc<Admission> {
    Arc::new(Admission {
        task,
        route: DEFAULT_ROUTE.parse().unwrap(),
        runtime: String::new(),
        secret: String::new(),
        role: Role::Child,
        snapshot: None,
    })
}
