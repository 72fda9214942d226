//! The graph's state for one run.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::domain::{Outcome, Run, Status, Work};
use crate::rules::prompt::handoff::{Handoff, UpstreamResult};
use crate::rules::template;

pub(super) struct Node {
    pub run: Arc<Run>,
    pub stage: Stage,
    pub unfinished_dependency_count: usize,
    pub unfinished_member_count: usize,
    /// The run numbers of a group's members, in order of creation.
    pub members: Vec<u32>,
    /// The member of each item of an expanded `for_each`, in the order of the items.
    pub item_members: Vec<u32>,
    /// True if the run's item was not in the list when its `for_each` last expanded.
    pub is_obsolete: bool,
    /// Set when a group expands, unless it is a member that has only its own group's inputs.
    pub inputs: Option<Box<GroupInputs>>,
    /// The run's result as a template value. Cached, since thousands of runs may read it.
    cached_result: OnceCell<minijinja::Value>,
    /// The template fuel that the members of a `for_each` have consumed in total.
    pub consumed_fuel: Cell<u64>,
}

/// The results of a group's dependencies when it expanded. All its members share them.
pub(super) struct GroupInputs {
    /// The value of `tasks` in templates.
    pub tasks: BTreeMap<String, minijinja::Value>,
    pub handoff: Handoff,
    pub work: Vec<Work>,
    /// True if a dependency has been requeued since.
    pub is_stale: bool,
}

/// A run's scheduling state.
#[derive(Clone, PartialEq)]
pub(super) enum Stage {
    /// Waiting for its dependencies, its gate or an enclosing group.
    Waiting,
    /// A group that has passed its start conditions, and waits for its members.
    Expanded,
    /// A group that ends with this outcome after its executing members have ended.
    Stopping(Box<Outcome>),
    /// Passed to the scheduler: queued for a slot, or executing.
    Dispatched {
        is_cancelled: bool,
    },
    Ended,
}

impl Node {
    pub fn new(run: Run, unfinished_dependency_count: usize) -> Self {
        let stage = if run.has_ended() {
            Stage::Ended
        } else {
            Stage::Waiting
        };
        Self {
            run: Arc::new(run),
            stage,
            unfinished_dependency_count,
            unfinished_member_count: 0,
            members: Vec::new(),
            item_members: Vec::new(),
            is_obsolete: false,
            inputs: None,
            cached_result: OnceCell::new(),
            consumed_fuel: Cell::new(0),
        }
    }

    /// Returns the node to `Waiting`, and clears the values that were derived since.
    pub fn reset_to_waiting(&mut self) {
        self.stage = Stage::Waiting;
        self.inputs = None;
        self.cached_result = OnceCell::new();
        self.consumed_fuel.set(0);
    }

    /// Returns the run's result as a template value.
    pub fn get_result(&self) -> minijinja::Value {
        let build_value = || {
            let outcome = self.run.latest_attempt().outcome.clone();
            template::build_result_value(outcome, self.run.task().output_schema.is_some())
        };
        if self.run.has_ended() {
            self.cached_result.get_or_init(build_value).clone()
        } else {
            build_value()
        }
    }

    /// Returns the run's result for a handoff, or `None` if the run is unfinished or was skipped.
    pub fn to_upstream(&self) -> Option<UpstreamResult> {
        if !self.run.has_ended() || self.run.status() == Status::Skipped {
            return None;
        }
        Some(UpstreamResult::from_attempt(
            &self.run,
            self.run.attempt_id().number,
        ))
    }
}

/// Builds a handoff from the results of `nodes`.
pub(super) fn collect_handoff<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Handoff {
    Handoff::from_results(nodes.into_iter().filter_map(Node::to_upstream).collect())
}
