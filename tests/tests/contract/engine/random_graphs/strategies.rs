//! Generators for task graphs and for the operations applied to them.

use depute::{Items, Join, Repeat, Task};
use proptest::prelude::*;
use serde_json::json;

/// The generated properties of one task.
#[derive(Clone, Debug)]
pub struct TaskNode {
    /// If bit `n` is set, the task at `index` depends on the task at `index - n - 1`.
    dependency_mask: u8,
    join: Join,
    /// Selects the workflow keys that [`build_node_task`] sets. Values above 7 select none.
    feature_index: u8,
    /// If bit `n` is set, attempt `n + 1` fails.
    failure_mask: u8,
}

/// An operation on a running session.
#[derive(Clone, Debug)]
pub enum SessionOperation {
    Sleep { millis: u64 },
    Cancel { run_number: u32 },
    Retry { run_number: u32 },
    Resume { run_number: u32 },
    ResolveRequests { approved: bool },
    Stop,
    Crash,
}

pub fn generate_node() -> impl Strategy<Value = TaskNode> {
    let join = prop_oneof![4 => Just(Join::All), 1 => Just(Join::Any), 1 => Just(Join::Settled)];
    let failure_mask = prop_oneof![3 => Just(0), 1 => 0..8u8];
    (0..8u8, join, 0..14u8, failure_mask).prop_map(
        |(dependency_mask, join, feature_index, failure_mask)| TaskNode {
            dependency_mask,
            join,
            feature_index,
            failure_mask,
        },
    )
}

pub fn generate_operation() -> impl Strategy<Value = SessionOperation> {
    prop_oneof![
        6 => (0..6u64).prop_map(|millis| SessionOperation::Sleep { millis }),
        2 => (1..16u32).prop_map(|run_number| SessionOperation::Cancel { run_number }),
        2 => (1..16u32).prop_map(|run_number| SessionOperation::Retry { run_number }),
        2 => (1..16u32).prop_map(|run_number| SessionOperation::Resume { run_number }),
        2 => any::<bool>().prop_map(|approved| SessionOperation::ResolveRequests { approved }),
        1 => Just(SessionOperation::Stop),
        2 => Just(SessionOperation::Crash),
    ]
}

/// Builds the task at `index`. Its `system` field passes `node.failure_mask` to the runtime.
pub fn build_node_task(index: usize, node: &TaskNode) -> Task {
    let dependencies = (0..index.min(3))
        .filter(|bit| node.dependency_mask >> bit & 1 == 1)
        .map(|bit| format!("t{}", index - bit - 1));
    let mut task = Task::new("Go.")
        .model("any/m")
        .key("w", format!("t{index}"))
        .after(dependencies);
    task.join = node.join;
    task.system = Some(node.failure_mask.to_string());

    let items = Some(Items::List(vec![json!(1), json!(2)]));
    let consensus_members = vec!["any/a".into(), "any/b".into()];
    let repeat = Some(Repeat {
        until: "round == 2".into(),
        max: 3,
    });
    match node.feature_index {
        0 => task.fallback = vec!["any/fallback".into()],
        1 => task.when = Some("false".into()),
        2 => task.for_each = items,
        3 => task.repeat = repeat,
        4 => task.approval = Some("Continue?".into()),
        5 => task.consensus = consensus_members,
        6 => {
            task.for_each = items;
            task.repeat = repeat;
            task.consensus = consensus_members;
        }
        7 => task.output_schema = Some(json!({"type": "object"})),
        _ => {}
    }
    task
}
