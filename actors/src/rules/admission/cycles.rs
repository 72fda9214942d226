//! Dependency cycle detection.

use std::collections::HashMap;

use petgraph::graph::{DiGraph, NodeIndex};

use crate::domain::{Code, Error, Problem, Task};
use crate::text::format_truncated_list;

/// Returns one problem per dependency cycle, attributed to the cycle's first task in `tasks`.
pub(crate) fn find_cycles(tasks: &[&Task]) -> Vec<Problem> {
    let graph = build_dependency_graph(tasks);

    // This implementation of Kosaraju's algorithm is iterative, so a long chain cannot overflow the
    // stack.
    petgraph::algo::kosaraju_scc(&graph)
        .into_iter()
        .filter(|component| component.len() > 1 || graph.contains_edge(component[0], component[0]))
        .map(|cycle| build_cycle_problem(cycle, tasks))
        .collect()
}

/// Builds a graph whose node indices are indices into `tasks`.
fn build_dependency_graph(tasks: &[&Task]) -> DiGraph<(), ()> {
    let mut index_by_key = HashMap::new();
    for (index, task) in (0u32..).zip(tasks) {
        if let Some(key) = &task.task_key {
            index_by_key.insert((&task.workflow_id, key), index);
        }
    }

    let mut edges = Vec::new();
    for (index, task) in (0u32..).zip(tasks) {
        for key in &task.depends_on {
            if let Some(dependency_index) = index_by_key.get(&(&task.workflow_id, key)) {
                edges.push((index, *dependency_index));
            }
        }
    }
    DiGraph::from_edges(edges)
}

fn build_cycle_problem(mut cycle: Vec<NodeIndex>, tasks: &[&Task]) -> Problem {
    cycle.sort_unstable();
    let keys = format_truncated_list(
        cycle
            .iter()
            .filter_map(|node| tasks[node.index()].task_key.as_ref()),
    );

    let message = if cycle.len() == 1 {
        format!("{keys} depends on itself. Remove it from its own depends_on.")
    } else {
        format!(
            "These tasks depend on each other in a cycle: {keys}. Remove one of the dependencies."
        )
    };
    Error::new(Code::InvalidDependencySpec, message).into_problem(cycle[0].index(), "depends_on")
}
