//! A run's journal, indexed for the attempt that continues it.

pub(crate) mod loader;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::domain::{Answer, Change, Ending, Record, Step, StepKey, ToolResult};
use crate::text::{format_truncated_list, take_prefix, take_suffix};

/// The maximum length of a tool result that the model receives at once.
pub(crate) const RESULT_PAGE_BYTES: usize = 32 << 10;

/// A result that exceeds [`RESULT_PAGE_BYTES`] by at most this length is not truncated.
const PAGE_TOLERANCE_BYTES: usize = 1024;

const UNKNOWN_OUTCOME_MESSAGE: &str = "Outcome unknown: this call had started when the run was \
    interrupted, and it was not run again. It may have taken effect, wholly or in part. Check \
    before you repeat it.";

const RESUME_INSTRUCTION: &str =
    "The run was interrupted. Continue the task, and do not repeat completed steps.";

/// The steps since the run's latest attempt whose cause is not `Resume`.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// Each answer has only the text of its own model message.
    pub steps: Arc<[Step]>,
    /// The last answer, including the truncated answers that it continues.
    last_answer: Option<Answer>,
    calls: BTreeMap<StepKey, JournalledCall>,
}

/// The last journalled state of a tool call.
#[derive(Debug)]
enum JournalledCall {
    Started { tool: String },
    Ended(ToolResult),
}

impl Journal {
    /// Collects the steps in `records` that belong to attempt number `first_attempt` or later.
    pub fn from_records(records: Vec<Record>, first_attempt: u32) -> Self {
        let mut steps: Vec<Step> = records
            .into_iter()
            .filter(|record| record.attempt.number >= first_attempt)
            .filter_map(|record| match record.change {
                Change::Step(step) => Some(step),
                _ => None,
            })
            .collect();

        // A resume that reuses an answer journals it a second time.
        steps.dedup_by(|step, previous| matches!(step, Step::Answer(_)) && step == previous);
        let last_answer = split_joined_answers(&mut steps);

        let mut calls = BTreeMap::new();
        for step in &steps {
            match step {
                Step::ToolStarted { key, tool } => {
                    calls.insert(*key, JournalledCall::Started { tool: tool.clone() });
                }
                Step::ToolEnded { key, result } => {
                    calls.insert(*key, JournalledCall::Ended(result.clone()));
                }
                _ => {}
            }
        }

        Self {
            steps: steps.into(),
            last_answer,
            calls,
        }
    }

    /// Returns the result of the call `key` if it is journalled, and so must not run again.
    pub fn replay_call(&self, key: StepKey) -> Option<ToolResult> {
        match self.calls.get(&key)? {
            JournalledCall::Started { .. } => Some(ToolResult::error(UNKNOWN_OUTCOME_MESSAGE)),
            JournalledCall::Ended(result) => Some(result.clone()),
        }
    }

    /// Returns the highest turn number, or 0 if there is no turn.
    pub fn find_last_turn(&self) -> u32 {
        let model_turns = self.steps.iter().filter_map(|step| match step {
            Step::Turn { turn, .. } => Some(*turn),
            _ => None,
        });
        let call_turns = self.calls.keys().map(|key| key.turn);

        model_turns.chain(call_turns).max().unwrap_or(0)
    }

    /// Returns the text of the last answer if the token limit truncated it. The next answer
    /// continues that text.
    pub fn find_truncated_answer(&self) -> Option<&str> {
        let answer = self.last_answer.as_ref()?;
        (answer.ending == Ending::CutOff).then_some(&answer.text)
    }

    /// Returns the whole answer if the last step is one.
    pub fn find_final_answer(&self) -> Option<&Answer> {
        match self.steps.last()? {
            Step::Answer(_) => self.last_answer.as_ref(),
            _ => None,
        }
    }

    pub fn has_side_effect(&self) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(step, Step::ToolStarted { .. }))
    }

    /// Builds the next user message for a program that resumes its own saved conversation.
    pub fn build_resume_note(&self) -> String {
        if let Some(Step::Note(note)) = self.steps.last() {
            return note.clone();
        }

        let unfinished_tools =
            format_truncated_list(self.calls.values().filter_map(|call| match call {
                JournalledCall::Started { tool } => Some(tool),
                JournalledCall::Ended(_) => None,
            }));
        if unfinished_tools.is_empty() {
            RESUME_INSTRUCTION.to_owned()
        } else {
            format!("{RESUME_INSTRUCTION}\nAbout {unfinished_tools}: {UNKNOWN_OUTCOME_MESSAGE}")
        }
    }
}

/// Removes from each answer in `steps` the truncated answer that it was joined to. Returns the last
/// answer as it was stored.
fn split_joined_answers(steps: &mut [Step]) -> Option<Answer> {
    let mut last_answer: Option<Answer> = None;
    for step in steps {
        if let Step::Answer(answer) = step
            && let Some(previous) = last_answer.replace(answer.clone())
            && previous.ending == Ending::CutOff
            && answer.text.starts_with(&previous.text)
        {
            answer.text.drain(..previous.text.len());
        }
    }
    last_answer
}

/// Formats the handle by which `read_result` finds the untruncated result of the call `key`.
fn format_handle(key: StepKey) -> String {
    format!("tool/{}/{}", key.turn, key.position)
}

/// Parses the output of [`format_handle`].
pub(crate) fn parse_handle(handle: &str) -> Option<StepKey> {
    let (turn, position) = handle.strip_prefix("tool/")?.split_once('/')?;
    Some(StepKey {
        turn: turn.parse().ok()?,
        position: position.parse().ok()?,
    })
}

/// Truncates a long `result` to its start and its end, where errors and totals usually are. A
/// truncated result is returned unchanged.
pub(crate) fn truncate_for_model(key: StepKey, result: ToolResult) -> ToolResult {
    let text = &*result.text;
    if text.len() <= RESULT_PAGE_BYTES + PAGE_TOLERANCE_BYTES {
        return result;
    }

    let prefix = take_prefix(text, RESULT_PAGE_BYTES * 3 / 4);
    let suffix = take_suffix(text, RESULT_PAGE_BYTES / 4);
    let offset = prefix.len();
    let total_bytes = text.len();
    let handle = format_handle(key);

    let truncated_text = format!(
        "{prefix}\n[Truncated at {offset} of {total_bytes} bytes. read_result with handle \
         {handle:?}, offset {offset} returns the next page. The output ends with:]\n{suffix}"
    );
    ToolResult {
        text: truncated_text.into(),
        ..result
    }
}
