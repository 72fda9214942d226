//! Collects a stored journal for the attempt that continues it. Only what the model can still
//! receive stays in memory, so a resume needs no more than the context window.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::truncate_for_model;
use crate::domain::{Change, Record, Step, StepKey};

/// The name of the mark whose value is the number of oldest tool results that the runtime has
/// dropped from the conversation.
pub const DROPPED_RESULTS_MARK: &str = "dropped_results";

/// Replaces a dropped result, unless that result is shorter.
pub const DROPPED_RESULT_PLACEHOLDER: &str =
    "[This output was dropped to free context. If you need it, request a smaller part.]";

pub(crate) struct JournalLoader {
    /// The number of the attempt that started the journal.
    first_attempt: u32,
    records: Vec<Record>,
    /// For each call, the index in `records` of its last step.
    call_indices: BTreeMap<StepKey, usize>,
    dropped_count: usize,
    /// Calls up to this bound have been dropped.
    dropped_bound: Bound<StepKey>,
}

impl JournalLoader {
    pub fn new(first_attempt: u32) -> Self {
        Self {
            first_attempt,
            records: Vec::new(),
            call_indices: BTreeMap::new(),
            dropped_count: 0,
            dropped_bound: Bound::Unbounded,
        }
    }

    pub fn push_record(&mut self, mut record: Record) {
        let is_current = record.attempt.number >= self.first_attempt;
        match &mut record.change {
            Change::Step(Step::ToolStarted { key, .. }) => {
                self.call_indices.insert(*key, self.records.len());
            }
            Change::Step(Step::ToolEnded { key, result }) => {
                *result = truncate_for_model(*key, result.clone());
                self.call_indices.insert(*key, self.records.len());
            }
            Change::Step(Step::Mark { name, value })
                if is_current && name == DROPPED_RESULTS_MARK =>
            {
                self.drop_results(value.parse().unwrap_or(0));
            }
            _ => {}
        }
        self.records.push(record);
    }

    pub fn into_records(self) -> Vec<Record> {
        self.records
    }

    /// Replaces the results of the oldest `total_count` calls.
    fn drop_results(&mut self, total_count: usize) {
        let new_count = total_count.saturating_sub(self.dropped_count);
        let calls = self
            .call_indices
            .range((self.dropped_bound, Bound::Unbounded));

        for (key, index) in calls.take(new_count) {
            if let Change::Step(Step::ToolEnded { result, .. }) = &mut self.records[*index].change
                && result.text.len() > DROPPED_RESULT_PLACEHOLDER.len()
            {
                result.text = DROPPED_RESULT_PLACEHOLDER.into();
            }
            self.dropped_count += 1;
            self.dropped_bound = Bound::Excluded(*key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{SessionId, ToolResult};

    fn build_result(turn: u32, position: u32, byte_count: usize) -> Step {
        Step::ToolEnded {
            key: StepKey { turn, position },
            result: ToolResult::ok("x".repeat(byte_count)),
        }
    }

    fn build_mark(drop_count: usize) -> Step {
        Step::Mark {
            name: DROPPED_RESULTS_MARK.into(),
            value: drop_count.to_string(),
        }
    }

    #[test]
    fn dropped_results_are_replaced_in_call_order() {
        let unknown_outcome = Step::ToolStarted {
            key: StepKey {
                turn: 1,
                position: 0,
            },
            tool: "shell".into(),
        };
        let dropped = DROPPED_RESULT_PLACEHOLDER.len();

        for (attempt_number, steps, expected_sizes) in [
            (
                2,
                vec![
                    build_result(1, 1, 500),
                    build_result(1, 0, 600),
                    build_mark(1),
                ],
                vec![500, dropped],
            ),
            (
                2,
                vec![unknown_outcome, build_result(2, 0, 500), build_mark(1)],
                vec![500],
            ),
            (
                2,
                vec![
                    build_result(1, 0, 5),
                    build_mark(1),
                    build_result(2, 0, 500),
                    build_result(3, 0, 600),
                    build_mark(2),
                ],
                vec![5, dropped, 600],
            ),
            (1, vec![build_result(1, 0, 500), build_mark(1)], vec![500]),
        ] {
            let mut loader = JournalLoader::new(2);
            for step in steps {
                loader.push_record(Record {
                    attempt: SessionId::from_timestamp(0)
                        .to_run_id(1)
                        .to_attempt_id(attempt_number),
                    at: 0,
                    change: Change::Step(step),
                });
            }

            let records = loader.into_records().into_iter();
            let sizes = records.filter_map(|record| match record.change {
                Change::Step(Step::ToolEnded { result, .. }) => Some(result.text.len()),
                _ => None,
            });
            assert_eq!(sizes.collect::<Vec<_>>(), expected_sizes);
        }
    }
}
