//! The records that an attempt has produced and not yet submitted for a commit.

use crate::domain::Record;

/// Queued records, and the number of journal steps that are known to be durable.
#[derive(Default)]
pub(crate) struct Outbox {
    records: Vec<Record>,
    step_count: u64,
    committed_step_count: u64,
}

impl Outbox {
    pub fn record_count(&self) -> usize {
        self.records.len()
    }

    /// The number of steps that the attempt has recorded, committed or not.
    pub fn step_count(&self) -> u64 {
        self.step_count
    }

    /// True if a step is not known to be durable. No request or tool call may depend on such a
    /// step.
    pub fn has_uncommitted_steps(&self) -> bool {
        self.committed_step_count < self.step_count
    }

    pub(super) fn push_record(&mut self, record: Record) {
        self.records.push(record);
    }

    pub(super) fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.records)
    }

    pub(super) fn count_step(&mut self) {
        self.step_count += 1;
    }

    pub(super) fn mark_steps_committed(&mut self, step_count: u64) {
        self.committed_step_count = self.committed_step_count.max(step_count);
    }
}
