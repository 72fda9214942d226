//! The final report of an attempt.

use crate::domain::{Error, Outcome, Record};

/// The outcome and last records of an attempt, which its workflow applies.
pub(crate) struct AttemptReport {
    pub run_number: u32,
    /// The attempt's start record, which is already committed.
    pub start_record: Option<Record>,
    /// The attempt's last records, which are not yet committed.
    pub records: Vec<Record>,
    pub outcome: Outcome,
    /// True if the journal may contain the start of a side effect, which prevents a fallback.
    pub had_side_effect: bool,
}

impl AttemptReport {
    /// Creates the report of an attempt that ends with `error` and has no other records.
    pub fn from_error(run_number: u32, error: Error) -> Self {
        Self {
            run_number,
            start_record: None,
            records: Vec::new(),
            outcome: error.into(),
            had_side_effect: false,
        }
    }
}
