//! Detects a child that repeats the same tool calls with the same results.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The number of recent calls that are compared.
const WINDOW_SIZE: usize = 24;
/// The number of occurrences of a call that causes a warning.
const WARNING_THRESHOLD: usize = 3;
/// The number of occurrences of a call that ends the attempt.
const LOOP_THRESHOLD: usize = 6;

/// The highest threshold that a call's occurrence count has reached.
#[derive(Debug, PartialEq)]
pub(super) enum Repetition {
    None,
    Warn,
    Loop,
}

/// A sliding window over the hashes of tool calls.
#[derive(Debug, Default)]
pub(super) struct LoopDetector {
    /// The hashes of the calls in the window, newest first.
    recent_hashes: VecDeque<u64>,
    /// The number of consecutive latest calls that were already in the window.
    repeat_count: usize,
}

impl LoopDetector {
    /// Adds a call to the window, and classifies it.
    pub fn observe_call(&mut self, call_and_result: impl Hash) -> Repetition {
        let mut hasher = DefaultHasher::new();
        call_and_result.hash(&mut hasher);
        let call_hash = hasher.finish();

        if self.recent_hashes.contains(&call_hash) {
            self.repeat_count += 1;
        } else {
            self.repeat_count = 0;
        }
        self.recent_hashes.push_front(call_hash);
        self.recent_hashes.truncate(WINDOW_SIZE);

        // Rerunning one test between different edits is progress, so only the occurrences since the
        // last new call count.
        let occurrence_count = self
            .recent_hashes
            .iter()
            .take(self.repeat_count + 1)
            .filter(|&&hash| hash == call_hash)
            .count();
        match occurrence_count {
            LOOP_THRESHOLD.. => Repetition::Loop,
            WARNING_THRESHOLD.. => Repetition::Warn,
            _ => Repetition::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detector_counts_only_repeats_since_last_new_call() {
        for (calls, expected) in [
            ("aa", Repetition::None),
            ("aaa", Repetition::Warn),
            ("aaaaaa", Repetition::Loop),
            ("ababababababa", Repetition::Loop),
            ("abacadaeafaga", Repetition::None),
        ] {
            let mut detector = LoopDetector::default();
            let mut actual = Repetition::None;
            for call in calls.chars() {
                actual = detector.observe_call(call);
            }
            assert_eq!(actual, expected, "{calls}");
        }
    }
}
