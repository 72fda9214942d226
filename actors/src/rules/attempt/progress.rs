//! Streamed text, activity and findings, and the checkpoints that store them.

use std::mem;
use std::time::Duration;

use super::state::AttemptState;
use crate::domain::{
    ArtifactKind, Change, Finding, MAX_CHECKPOINT_BYTES, Millis, Progress, Record,
};
use crate::rules::outcome::strip_markers;
use crate::text::{take_suffix, truncate_to_line};

/// The maximum length of an activity, a tool name or a call summary in a progress record.
pub(super) const MAX_LABEL_BYTES: usize = 200;

const MIN_CHECKPOINT_DELAY_MILLIS: u64 = 200;

/// The length of text that adds one millisecond to the checkpoint delay.
const TEXT_BYTES_PER_DELAY_MILLI: u64 = 32;

/// An upper bound on the length of an outcome marker.
const MAX_MARKER_BYTES: usize = 40;

impl AttemptState {
    /// Appends `delta` to the streamed text. Returns true if the text has become dirty, and so
    /// needs a checkpoint.
    pub fn append_text(&mut self, delta: &str) -> bool {
        if delta.is_empty() {
            return false;
        }

        if mem::take(&mut self.output.is_text_stale) {
            self.output.text.clear();
        }
        self.output.text.push_str(delta);

        let was_dirty = mem::replace(&mut self.output.is_text_dirty, true);
        !was_dirty
    }

    /// Makes the next delta replace the streamed text.
    pub fn begin_message(&mut self) {
        self.output.is_text_stale = true;
    }

    /// Omits the streamed text from the next checkpoint, since the terminal record stores the text.
    pub fn skip_text_checkpoint(&mut self) {
        self.output.is_text_dirty = false;
    }

    /// Records `activity`, unless it equals the current activity.
    pub fn update_activity(&mut self, activity: &str, now: Millis) {
        if self.output.activity != activity {
            self.record_activity(activity, now);
        }
    }

    /// Resets the activity after a wait, unless the attempt is halted.
    pub fn reset_activity(&mut self, now: Millis) {
        if !self.is_halted() {
            self.record_activity("working", now);
        }
    }

    fn record_activity(&mut self, activity: &str, now: Millis) {
        activity.clone_into(&mut self.output.activity);

        let progress = Progress::Activity(truncate_to_line(activity, MAX_LABEL_BYTES));
        self.record_change(Change::Progress(progress), now);
    }

    /// Adds `finding` to the result, and records it if it is new.
    pub fn add_finding(&mut self, finding: Finding, now: Millis) {
        if self.output.findings.add(finding.clone()) {
            self.record_change(Change::Found(finding), now);
        }
    }

    pub fn remove_finding(&mut self, finding: &Finding) {
        self.output.findings.remove(finding);
    }

    /// Returns the paths of the file artifacts that the child has reported.
    pub fn list_written_files(&self) -> Vec<String> {
        self.output
            .findings
            .artifacts()
            .filter(|artifact| artifact.kind == ArtifactKind::File)
            .map(|artifact| artifact.path.clone())
            .collect()
    }

    /// Returns how long to defer the next checkpoint, or `None` if there is nothing to store.
    pub fn get_checkpoint_delay(&self) -> Option<Duration> {
        if !self.output.is_text_dirty && !self.meter.is_dirty && self.outbox.record_count() == 0 {
            return None;
        }

        // Longer text is rewritten less often, which bounds the disk traffic of one stream.
        let text_bytes = self.output.text.len().min(MAX_CHECKPOINT_BYTES) as u64;
        let millis = MIN_CHECKPOINT_DELAY_MILLIS + text_bytes / TEXT_BYTES_PER_DELAY_MILLI;
        Some(Duration::from_millis(millis))
    }

    /// Empties the outbox, after adding the usage and the text if they have changed.
    pub fn take_records(&mut self, now: Millis) -> Vec<Record> {
        if mem::take(&mut self.meter.is_dirty) {
            let change = Change::Metered {
                usage: self.meter.ledger.usage,
                effective_model: self.meter.effective_model.clone(),
            };
            self.record_change(change, now);
        }

        if mem::take(&mut self.output.is_text_dirty) {
            let text =
                self.strip_outcome_marker(take_suffix(&self.output.text, MAX_CHECKPOINT_BYTES));
            self.record_change(Change::Progress(Progress::Text(text)), now);
        }

        self.outbox.take_records()
    }

    /// Returns `text` without the outcome marker, including a marker that is only partly streamed.
    pub(super) fn strip_outcome_marker(&self, text: &str) -> String {
        let (text, _) = strip_markers(text, &self.run.admission.secret);
        let partial_marker_start = text.rfind("[[outcome:").filter(|&start| {
            text.len() - start < MAX_MARKER_BYTES && !text[start..].contains("]]")
        });

        let end = partial_marker_start.unwrap_or(text.len());
        text[..end].trim_end().to_owned()
    }
}
