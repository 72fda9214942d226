//! The workflows that may have stored runs. Loading any other needs no read of the store, which
//! would wait for the commit in progress.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::events::WorkflowKey;

/// Above this count, every workflow is assumed to have stored runs.
const MAX_TRACKED_WORKFLOWS: usize = 100_000;

pub(super) struct StoredWorkflows {
    /// The hashes of the unloaded workflows' keys, or `None` if any workflow may be stored. A
    /// collision only causes an unnecessary read.
    key_hashes: Option<HashSet<u64>>,
    hasher: RandomState,
}

impl StoredWorkflows {
    /// `is_session_stored` is true if the store already has the session.
    pub fn new(is_session_stored: bool) -> Self {
        Self {
            key_hashes: (!is_session_stored).then(HashSet::new),
            hasher: RandomState::new(),
        }
    }

    pub fn insert_workflow(&mut self, key: &WorkflowKey) {
        self.key_hashes
            .take_if(|hashes| hashes.len() == MAX_TRACKED_WORKFLOWS);
        if let Some(hashes) = &mut self.key_hashes {
            hashes.insert(self.hasher.hash_one(key));
        }
    }

    pub fn may_contain(&self, key: &WorkflowKey) -> bool {
        self.key_hashes
            .as_ref()
            .is_none_or(|hashes| hashes.contains(&self.hasher.hash_one(key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workflow_is_excluded_only_while_every_stored_key_is_known() {
        let build_key = |index: usize| Some(index.to_string().into());
        let new_key = build_key(usize::MAX);
        assert!(StoredWorkflows::new(true).may_contain(&new_key));

        let mut workflows = StoredWorkflows::new(false);
        workflows.insert_workflow(&build_key(0));
        assert!(workflows.may_contain(&build_key(0)) && !workflows.may_contain(&new_key));

        for index in 1..=MAX_TRACKED_WORKFLOWS {
            workflows.insert_workflow(&build_key(index));
        }
        assert!(workflows.may_contain(&build_key(0)) && workflows.may_contain(&new_key));
    }
}
