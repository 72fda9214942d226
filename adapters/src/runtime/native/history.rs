//! A conversation that is kept within the context window by dropping its oldest tool results.

use std::collections::HashSet;

use depute_actors::{DROPPED_RESULT_PLACEHOLDER, ToolResult};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::codec::{Conversation, Message, Turn};
use crate::stable_hash::compute_stable_hash;

/// Replaces an empty assistant message, which providers reject.
pub(crate) const EMPTY_ANSWER_PLACEHOLDER: &str = "(no answer)";

/// A low estimate, so that the token count of unmeasured text is overestimated.
const BYTES_PER_TOKEN: f64 = 3.0;

/// The fraction of the context window at which dropping starts.
const HIGH_WATERMARK: f64 = 0.8;

/// The fraction of the context window at which dropping stops. The value is far below
/// [`HIGH_WATERMARK`], so that the provider's prompt cache is rarely invalidated.
const LOW_WATERMARK: f64 = 0.5;

/// A child's conversation, with the state that limits its size.
pub(super) struct History {
    pub conversation: Conversation,
    used_call_ids: HashSet<String>,
    /// The number of oldest tool results that have been dropped.
    dropped_result_count: usize,
    /// The size of the context window, in tokens.
    context_window: f64,
    /// The size of the last request for which the provider reported a token count.
    last_measurement: RequestSize,
    /// True if the provider rejects signed reasoning once any preceding message has changed.
    reasoning_binds_history: bool,
}

#[derive(Clone, Copy, Default)]
struct RequestSize {
    bytes: f64,
    tokens: f64,
}

/// The journal format of a turn.
#[derive(Serialize, Deserialize)]
struct StoredTurn<T> {
    turn: T,
    /// The hash of the system prompt and tools, if the turn's reasoning is bound to them.
    #[serde(rename = "preamble", default, skip_serializing_if = "Option::is_none")]
    preamble_hash: Option<u64>,
}

impl History {
    pub fn new(
        conversation: Conversation,
        context_window: u64,
        reasoning_binds_history: bool,
    ) -> Self {
        Self {
            conversation,
            used_call_ids: HashSet::new(),
            dropped_result_count: 0,
            context_window: context_window as f64,
            last_measurement: RequestSize::default(),
            reasoning_binds_history,
        }
    }

    /// Makes the call ids of a new `turn` unique, and serializes the turn for the journal.
    pub fn serialize_turn(&mut self, turn: &mut Turn) -> String {
        turn.make_ids_unique(&mut self.used_call_ids);

        let stored_turn = StoredTurn {
            turn,
            preamble_hash: self.hash_preamble(),
        };
        serde_json::to_string(&stored_turn).expect("a turn serializes to JSON")
    }

    /// Parses a turn from the journal, and removes the parts that the current model would reject.
    pub fn deserialize_turn(
        &mut self,
        data: &str,
        is_same_model: bool,
    ) -> serde_json::Result<Turn> {
        let stored_turn: StoredTurn<Turn> = serde_json::from_str(data)?;
        let mut turn = stored_turn.turn;

        if !is_same_model {
            turn.raw = None;
            for call in &mut turn.calls {
                call.id.clear();
            }
        } else if stored_turn.preamble_hash != self.hash_preamble() {
            remove_reasoning(&mut turn);
        }

        turn.make_ids_unique(&mut self.used_call_ids);
        Ok(turn)
    }

    /// Hashes the system prompt and the tools. Returns `None` if reasoning is not bound to them.
    fn hash_preamble(&self) -> Option<u64> {
        if !self.reasoning_binds_history {
            return None;
        }

        let Conversation {
            system,
            searches,
            tools,
            ..
        } = &self.conversation;
        let tools: Vec<_> = tools
            .iter()
            .map(|tool| (&tool.name, &tool.description, &tool.parameters))
            .collect();

        let mut preamble = json!([system, searches.len(), tools]);
        preamble.sort_all_objects();
        Some(compute_stable_hash(preamble.to_string().as_bytes()))
    }

    /// Appends `turn`, followed by `results`, which has one entry for each call.
    pub fn add_turn(&mut self, turn: Turn, results: Vec<ToolResult>) {
        let call_ids: Vec<_> = turn.calls.iter().map(|call| call.id.clone()).collect();
        let messages = &mut self.conversation.messages;

        messages.push(Message::Assistant(turn));
        for (id, result) in call_ids.into_iter().zip(results) {
            messages.push(Message::Result { id, result });
        }
    }

    /// Appends an earlier final answer.
    pub fn add_answer(&mut self, text: &str) {
        let text = if text.trim().is_empty() {
            EMPTY_ANSWER_PLACEHOLDER
        } else {
            text
        };
        let turn = Turn {
            text: text.to_owned(),
            ..Turn::default()
        };
        self.add_turn(turn, Vec::new());
    }

    /// Calibrates the token estimate with the `input_tokens` reported for a request.
    pub fn record_token_count(&mut self, request_bytes: usize, input_tokens: Option<u64>) {
        // A count above one token per byte includes the pages that a hosted search read, or several
        // passes over the input.
        if let Some(tokens) = input_tokens
            && tokens <= request_bytes as u64
        {
            self.last_measurement = RequestSize {
                bytes: request_bytes as f64,
                tokens: tokens as f64,
            };
        }
    }

    fn estimate_tokens(&self, request_bytes: usize) -> f64 {
        let measurement = self.last_measurement;
        let bytes = request_bytes as f64;

        if bytes < measurement.bytes {
            measurement.tokens * bytes / measurement.bytes
        } else {
            measurement.tokens + (bytes - measurement.bytes) / BYTES_PER_TOKEN
        }
    }

    /// Returns the total number of oldest results to drop before sending a request of
    /// `request_bytes`, or `None` if no further result is to be dropped.
    pub fn count_results_to_drop(&self, request_bytes: usize) -> Option<usize> {
        if self.estimate_tokens(request_bytes) < self.context_window * HIGH_WATERMARK {
            return None;
        }

        let mut drop_count = self.dropped_result_count;
        let mut remaining_bytes = request_bytes;
        let candidates = self
            .list_reclaimable_bytes()
            .take(self.count_sent_results())
            .skip(self.dropped_result_count);
        for reclaimable_bytes in candidates {
            if self.estimate_tokens(remaining_bytes) <= self.context_window * LOW_WATERMARK {
                break;
            }
            remaining_bytes = remaining_bytes.saturating_sub(reclaimable_bytes);
            drop_count += 1;
        }

        if remaining_bytes < request_bytes {
            Some(drop_count)
        } else {
            None
        }
    }

    /// Lowers the context window after the provider rejected a request of `request_bytes`.
    ///
    /// Returns the number of results to drop: all that the model has already received, plus those
    /// of the latest turn if they are the larger part. Returns `None` if no bytes can be reclaimed.
    pub fn handle_overflow(&mut self, request_bytes: usize) -> Option<usize> {
        self.context_window = self.context_window.min(self.estimate_tokens(request_bytes));

        let total_bytes: usize = self.list_reclaimable_bytes().sum();
        if total_bytes == 0 {
            return None;
        }

        let sent_count = self.count_sent_results();
        let sent_bytes: usize = self.list_reclaimable_bytes().take(sent_count).sum();
        if sent_bytes * 2 >= total_bytes {
            Some(sent_count)
        } else {
            Some(self.list_reclaimable_bytes().count())
        }
    }

    /// Replaces the oldest `drop_count` results, except short ones, with a placeholder.
    pub fn drop_results(&mut self, drop_count: usize) {
        self.dropped_result_count = self.dropped_result_count.max(drop_count);

        let mut remaining_count = drop_count;
        for message in &mut self.conversation.messages {
            match message {
                Message::Result { result, .. } if remaining_count > 0 => {
                    remaining_count -= 1;
                    if result.text.len() > DROPPED_RESULT_PLACEHOLDER.len() {
                        result.text = DROPPED_RESULT_PLACEHOLDER.into();
                    }
                }
                Message::Assistant(turn) if self.reasoning_binds_history => remove_reasoning(turn),
                _ => {}
            }
        }
    }

    /// Lists the bytes that dropping each result would reclaim, oldest result first.
    fn list_reclaimable_bytes(&self) -> impl Iterator<Item = usize> {
        let placeholder_bytes = DROPPED_RESULT_PLACEHOLDER.len();
        self.conversation
            .messages
            .iter()
            .filter_map(move |message| match message {
                Message::Result { result, .. } => {
                    Some(result.text.len().saturating_sub(placeholder_bytes))
                }
                _ => None,
            })
    }

    /// Counts the results that the model has already received: all but those of the latest turn.
    fn count_sent_results(&self) -> usize {
        let is_result = |message: &&Message| matches!(message, Message::Result { .. });
        self.conversation
            .messages
            .iter()
            .rev()
            .skip_while(is_result)
            .filter(is_result)
            .count()
    }
}

fn remove_reasoning(turn: &mut Turn) {
    if let Some(raw_turn) = &mut turn.raw {
        raw_turn
            .items
            .retain(|block| block["type"] != "thinking" && block["type"] != "redacted_thinking");
    }
}

#[cfg(test)]
mod tests {
    use depute_actors::{Access, ToolSpec};

    use super::*;

    #[test]
    fn stored_preamble_hash_is_same_in_every_build() {
        let parameters = json!({"type": "object", "required": []});
        let conversation = Conversation {
            system: "Be brief.".to_owned(),
            messages: Vec::new(),
            tools: vec![ToolSpec::new("echo", "Echoes.", parameters, Access::Read).into()],
            searches: Vec::new(),
            cache_key: None,
        };

        let data = History::new(conversation, 1000, true).serialize_turn(&mut Turn::default());

        assert!(
            data.ends_with(r#""preamble":11144034507574377930}"#),
            "{data}"
        );
    }
}
