//! The kind of a run, derived from its task.

use super::task::{Items, Repeat, Task};

/// Whether a run executes its task directly or is a group that expands into member runs.
///
/// A task can set several group keys. They nest in the order of the variants: the first key that is
/// set determines the run's kind, and its members inherit the remaining keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RunKind<'a> {
    /// Has no members.
    Single,
    /// Has one member per item, all created at once.
    ForEach(&'a Items),
    /// Has one member per round, created in sequence.
    Repeat(&'a Repeat),
    /// Has one member per route, and then executes in order to compare their results.
    Consensus(&'a [String]),
    /// Has one candidate per route, and then a judge that picks one of them.
    BestOf(&'a [String]),
    /// Has one member per task, all created at once.
    Tasks(&'a [Task]),
}

impl RunKind<'_> {
    /// True if the run expands into member runs.
    pub fn is_group(self) -> bool {
        !matches!(self, Self::Single)
    }

    pub fn is_for_each(self) -> bool {
        matches!(self, Self::ForEach(_))
    }

    pub fn is_repeat(self) -> bool {
        matches!(self, Self::Repeat(_))
    }

    pub fn is_consensus(self) -> bool {
        matches!(self, Self::Consensus(_))
    }

    pub fn is_best_of(self) -> bool {
        matches!(self, Self::BestOf(_))
    }

    pub fn is_tasks(self) -> bool {
        matches!(self, Self::Tasks(_))
    }
}

impl Task {
    /// The kind of the run that has this task.
    pub(crate) fn get_run_kind(&self) -> RunKind<'_> {
        if let Some(items) = &self.for_each {
            RunKind::ForEach(items)
        } else if let Some(repeat) = &self.repeat {
            RunKind::Repeat(repeat)
        } else if !self.consensus.is_empty() {
            RunKind::Consensus(&self.consensus)
        } else if !self.best_of.is_empty() {
            RunKind::BestOf(&self.best_of)
        } else if !self.tasks.is_empty() {
            RunKind::Tasks(&self.tasks)
        } else {
            RunKind::Single
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outermost_group_key_determines_kind() {
        let items = Items::List(Vec::new());
        let repeat = Repeat {
            until: "true".into(),
            max: 2,
        };
        let routes = vec!["acme/large".to_owned(), "acme/small".to_owned()];
        let mut task = Task::new("Go.");
        assert_eq!(task.get_run_kind(), RunKind::Single);

        task.consensus = routes.clone();
        assert_eq!(task.get_run_kind(), RunKind::Consensus(&routes));

        task.repeat = Some(repeat.clone());
        assert_eq!(task.get_run_kind(), RunKind::Repeat(&repeat));

        task.for_each = Some(items.clone());
        assert_eq!(task.get_run_kind(), RunKind::ForEach(&items));
    }
}
