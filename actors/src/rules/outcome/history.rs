//! What preceded an answer and affects its evaluation. The journal's marks restore it on a resume.

use serde::{Deserialize, Serialize};

use super::marker::{strip_markers, trim_answer};
use crate::domain::Step;

const MARK_NAME: &str = "outcome";

/// An answer of at most this length may only refer to earlier text, as "See above." does.
const MAX_REFERENCE_BYTES: usize = 40;
/// Earlier text of at least this length is more than a remark on the next step.
const MIN_REPORT_BYTES: usize = 160;

/// The purpose of a message that gives the child another turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FollowUpKind {
    /// Asks for the outcome.
    Question,
    /// Asks for a value that fits `output_schema`.
    Repair,
    /// Reports a failed check, a changed protected path or an unresolved conflict.
    Check,
    /// Continues a run that had ended.
    Resume,
}

/// A file write that was denied because no one could be asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeniedWrite {
    pub path: String,
    /// Identifies the file's version at that time. `None` if the file did not exist.
    pub stamp: Option<String>,
}

/// One change to a [`History`]. The journal stores it as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HistoryEntry {
    /// Text about the worktree that ends the first user message.
    Briefing(String),
    /// A tool call was denied.
    Denied {
        call: String,
        write: Option<DeniedWrite>,
    },
    /// A write to this path was allowed after one had been denied.
    WriteAllowed(String),
    /// The text that came with the last tool call, and that the next answer only refers to.
    Report(String),
    /// The child got another turn after an answer whose result was `text`.
    FollowUp { kind: FollowUpKind, text: String },
}

/// The state of a journal that the outcome rules read.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub briefing: Option<String>,
    pub denied_writes: Vec<DeniedWrite>,
    /// True if a tool call has ended since the last follow-up.
    pub has_called_tool: bool,
    pub(super) denied_calls: Vec<String>,
    pub(super) was_asked: bool,
    pub(super) was_repaired: bool,
    pub(super) failed_check_count: u32,
    last_follow_up: Option<FollowUpKind>,
    /// The result if the next answer has no text of its own.
    pub(super) earlier_text: String,
    /// True if `earlier_text` is a [`HistoryEntry::Report`].
    has_report: bool,
}

impl HistoryEntry {
    /// Returns the entry for `turn_text`, which came with the last tool call, if `answer_text` is
    /// empty or can only refer to it.
    pub fn from_report(turn_text: &str, answer_text: &str, secret: &str) -> Option<Self> {
        if turn_text.is_empty() {
            return None;
        }
        let answer_bytes = strip_markers(answer_text, secret).0.trim().len();
        if answer_bytes > MAX_REFERENCE_BYTES {
            return None;
        }

        let turn_text = match turn_text.split_once("</think>") {
            Some((reasoning, text)) if reasoning.trim_start().starts_with("<think>") => text,
            _ => turn_text,
        };
        let (report, marked_status) = strip_markers(turn_text, secret);
        let report = trim_answer(&report);
        let is_report =
            answer_bytes == 0 || marked_status.is_some() || report.len() >= MIN_REPORT_BYTES;
        is_report.then(|| Self::Report(report.to_owned()))
    }

    /// Parses `step`. Returns `None` for any step that [`Self::to_step`] did not build.
    pub fn from_step(step: &Step) -> Option<Self> {
        match step {
            Step::Mark { name, value } if name == MARK_NAME => serde_json::from_str(value).ok(),
            _ => None,
        }
    }

    pub fn to_step(&self) -> Step {
        Step::Mark {
            name: MARK_NAME.to_owned(),
            value: serde_json::to_string(self).expect("an entry serializes to JSON"),
        }
    }
}

impl History {
    pub fn apply_entry(&mut self, entry: HistoryEntry) {
        match entry {
            HistoryEntry::Briefing(text) => self.briefing = Some(text),
            HistoryEntry::Denied { call, write } => {
                if !self.denied_calls.contains(&call) {
                    self.denied_calls.push(call);
                }
                self.denied_writes.extend(write);
            }
            HistoryEntry::WriteAllowed(path) => {
                self.denied_writes.retain(|write| write.path != path);
            }
            HistoryEntry::Report(text) if text.len() > self.earlier_text.len() => {
                self.earlier_text = text;
                self.has_report = true;
            }
            HistoryEntry::Report(_) => {}
            HistoryEntry::FollowUp { kind, text } => {
                self.was_asked |= kind == FollowUpKind::Question;
                self.was_repaired |= kind == FollowUpKind::Repair;
                self.failed_check_count += u32::from(kind == FollowUpKind::Check);
                self.last_follow_up = Some(kind);
                self.denied_calls.clear();
                self.earlier_text = text;
                self.has_report = false;
                self.has_called_tool = false;
            }
        }
    }

    pub(super) fn is_question_pending(&self) -> bool {
        self.last_follow_up == Some(FollowUpKind::Question)
    }

    /// Builds the result from `reply`, the text of the latest answer. A reply that can only be a
    /// comment on the earlier text follows that text, so that neither is lost.
    pub(super) fn build_result_text(&self, reply: &str) -> String {
        let earlier_text = &self.earlier_text;
        if reply.is_empty() {
            return earlier_text.clone();
        }

        let is_reference = reply.len() <= MAX_REFERENCE_BYTES
            && (self.has_report || earlier_text.len() >= MIN_REPORT_BYTES);
        let is_comment =
            self.is_question_pending() && !self.has_called_tool && reply.len() < earlier_text.len();
        if is_reference || is_comment {
            format!("{earlier_text}\n\n{reply}")
        } else {
            reply.to_owned()
        }
    }
}
