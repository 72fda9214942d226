//! Generators for the tasks and operations that the reference model interprets.

use depute::{Items, Join, Repeat, Task};
use proptest::prelude::*;

/// The maximum number of tasks in a graph.
const MAX_TASK_COUNT: usize = 5;

/// The generated properties of one task.
#[derive(Clone, Debug)]
pub struct TaskSpec {
    /// The indices of earlier tasks. `condition`, `gate` and `kind` read the status of the first.
    pub dependencies: Vec<usize>,
    pub join: Join,
    pub kind: Kind,
    /// If set, the task's `when` is true if "the dependency completed" has this value.
    pub condition: Option<bool>,
    pub has_gate: bool,
    /// The number of times that the task's last unit of work fails.
    pub failure_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// The items are `first` and the dependency's status.
    ForEach,
    /// Like `ForEach`, and each item is a `repeat` of one round.
    NestedForEach,
    Repeat,
    Consensus,
}

/// An operation on a quiescent session. Each `usize` is a task index, modulo the number of tasks.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Resume(usize),
    Retry(usize),
    ResumeAll,
    RetryAll,
    Cancel(usize),
    /// Approves or denies the first pending gate at or after the index, wrapping around.
    Answer {
        index: usize,
        approved: bool,
    },
    Restart,
}

pub fn generate_task_specs() -> impl Strategy<Value = Vec<TaskSpec>> {
    (2..=MAX_TASK_COUNT)
        .prop_flat_map(|task_count| (0..task_count).map(generate_task_spec).collect::<Vec<_>>())
}

fn generate_task_spec(index: usize) -> impl Strategy<Value = TaskSpec> {
    let candidates: Vec<usize> = (0..index).collect();
    let dependencies = prop::sample::subsequence(candidates, index.min(1)..=index.min(2));
    let join = prop_oneof![1 => Just(Join::All), 1 => Just(Join::Any), 3 => Just(Join::Settled)];
    let kind = prop::sample::select(vec![
        Kind::Plain,
        Kind::ForEach,
        Kind::NestedForEach,
        Kind::Repeat,
        Kind::Consensus,
    ]);
    let condition = prop::option::weighted(0.3, any::<bool>());
    let has_gate = prop::bool::weighted(0.3);

    (dependencies, join, kind, condition, has_gate, 0..3u32).prop_map(
        |(dependencies, join, kind, condition, has_gate, failure_count)| TaskSpec {
            dependencies,
            join,
            kind,
            condition,
            has_gate,
            failure_count,
        },
    )
}

pub fn generate_operation() -> impl Strategy<Value = Operation> {
    let indices = || 0..MAX_TASK_COUNT;
    prop_oneof![
        4 => indices().prop_map(Operation::Resume),
        3 => indices().prop_map(Operation::Retry),
        2 => Just(Operation::ResumeAll),
        2 => Just(Operation::RetryAll),
        1 => indices().prop_map(Operation::Cancel),
        6 => (indices(), prop::bool::weighted(0.8))
            .prop_map(|(index, approved)| Operation::Answer { index, approved }),
        1 => Just(Operation::Restart),
    ]
}

/// Builds the task at `index`. The first line of each prompt is the name of its unit of work.
pub fn build_task(index: usize, spec: &TaskSpec) -> Task {
    let status = match spec.dependencies.first() {
        Some(dependency) => format!("tasks.t{dependency}.status"),
        None => "'completed'".to_owned(),
    };
    let dependency_keys = spec.dependencies.iter().map(|index| format!("t{index}"));
    let mut task = Task::from_template("last")
        .model("any/m")
        .key("w", format!("t{index}"))
        .after(dependency_keys);

    task.join = spec.join;
    if let Some(requires_completion) = spec.condition {
        task.when = Some(format!(
            "({status} == 'completed') == {requires_completion}"
        ));
    }
    if spec.has_gate {
        task.approval = Some(format!("{{{{ {status} }}}}"));
    }

    let build_repeat = |max: u32| Repeat {
        until: format!("round == {max}"),
        max,
    };
    match spec.kind {
        Kind::Plain => {}
        Kind::ForEach | Kind::NestedForEach => {
            task.prompt = "{{ item }}".into();
            task.for_each = Some(Items::Expression(format!("['first', {status}]")));
            if spec.kind == Kind::NestedForEach {
                task.repeat = Some(build_repeat(1));
            }
        }
        Kind::Repeat => {
            task.prompt = "{{ 'first' if round == 1 else 'last' }}".into();
            task.repeat = Some(build_repeat(2));
        }
        Kind::Consensus => task.consensus = vec!["any/first".into(), "any/second".into()],
    }
    task
}
