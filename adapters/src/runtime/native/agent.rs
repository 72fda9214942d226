//! The agent loop: requests a turn, executes its tool calls, and repeats until the model answers.

use depute_actors::{Answer, Child, Code, DROPPED_RESULTS_MARK, Error, Result, Step};

use super::history::History;
use super::tools::ToolSet;
use crate::codec::{Message, ModelResponse, StopReason, StreamEvent, Turn, Wire};
use crate::provider::{ModelRequest, Provider};

/// The state of one child's agent loop.
pub(super) struct Agent<'a> {
    child: &'a Child,
    provider: &'a Provider,
    api_format: Wire,
    tools: ToolSet,
    history: History,
}

impl<'a> Agent<'a> {
    pub fn new(child: &'a Child, provider: &'a Provider, tools: ToolSet, history: History) -> Self {
        Self {
            child,
            provider,
            api_format: provider.select_api_format(),
            tools,
            history,
        }
    }

    /// Rebuilds the conversation from the journal, and executes the pending calls of its last turn.
    pub async fn replay_journal(&mut self) -> Result<()> {
        let journal = self.child.journal();
        let last_turn_index = journal
            .iter()
            .rposition(|step| matches!(step, Step::Turn { .. } | Step::Answer(_)))
            .unwrap_or(0);

        for (index, step) in journal.iter().enumerate() {
            match step {
                Step::Turn {
                    turn: turn_number,
                    route,
                    data,
                } => {
                    let is_same_model = route == self.child.route();
                    let turn = self
                        .history
                        .deserialize_turn(data, is_same_model)
                        .map_err(|error| build_journal_error(*turn_number, &error))?;
                    // The result may be the last turn's text, which this attempt has not streamed.
                    if index >= last_turn_index {
                        self.child.begin_text();
                        self.child.text(&turn.text);
                    }
                    self.execute_turn(*turn_number, turn).await?;
                }
                Step::Answer(answer) => self.history.add_answer(&answer.text),
                Step::Note(note) => {
                    let message = Message::User(note.clone());
                    self.history.conversation.messages.push(message);
                }
                Step::Mark { name, value } if name == DROPPED_RESULTS_MARK => {
                    self.history.drop_results(value.parse().unwrap_or(0));
                }
                Step::Mark { .. } | Step::ToolStarted { .. } | Step::ToolEnded { .. } => {}
            }
        }
        Ok(())
    }

    /// Runs turns until the model returns its final answer.
    pub async fn run_turns(&mut self) -> Result<Answer> {
        loop {
            let turn_number = self.child.begin_turn()?;
            let mut turn = self.request_turn().await?;

            // A refusal ends the attempt even if the turn has calls.
            let is_last_turn = turn.calls.is_empty() || turn.stop_reason == StopReason::Refused;
            if is_last_turn && let Some(ending) = turn.stop_reason.to_ending() {
                let text = strip_reasoning_prefix(turn.text);
                return Ok(Answer { text, ending });
            }

            self.child.note(Step::Turn {
                turn: turn_number,
                route: self.child.route().clone(),
                data: self.history.serialize_turn(&mut turn).into(),
            });
            self.execute_turn(turn_number, turn).await?;
        }
    }

    /// Executes the calls of `turn`, and appends the turn and its results to the history.
    async fn execute_turn(&mut self, turn_number: u32, turn: Turn) -> Result<()> {
        // Boxed, so that a child that makes no tool call does not allocate this large future.
        let results = Box::pin(self.tools.execute_calls(self.child, turn_number, &turn)).await?;
        self.history.add_turn(turn, results);
        Ok(())
    }

    /// Requests the next turn. After a context overflow, drops tool results and retries once.
    async fn request_turn(&mut self) -> Result<Turn> {
        let mut request = self.build_request();
        if let Some(drop_count) = self.history.count_results_to_drop(request.body.len()) {
            self.drop_results(drop_count);
            request = self.build_request();
        }

        let mut reply = self.send_request(&request).await;
        if let Err(error) = &reply
            && error.code == Code::ContextOverflow
            && let Some(drop_count) = self.history.handle_overflow(request.body.len())
        {
            self.drop_results(drop_count);
            request = self.build_request();
            reply = self.send_request(&request).await;
        }

        let reply = reply?;
        self.history
            .record_token_count(request.body.len(), reply.usage.input_tokens);
        Ok(reply.turn)
    }

    fn build_request(&self) -> ModelRequest {
        let model = &self.child.route().model;
        let body = self
            .provider
            .encode_request(self.api_format, model, &self.history.conversation);
        ModelRequest {
            api_format: self.api_format,
            body,
            headers: Default::default(),
        }
    }

    /// Drops the oldest `drop_count` tool results, and journals the count for a resume.
    fn drop_results(&mut self, drop_count: usize) {
        self.child.note(Step::Mark {
            name: DROPPED_RESULTS_MARK.to_owned(),
            value: drop_count.to_string(),
        });
        self.history.drop_results(drop_count);
    }

    async fn send_request(&self, request: &ModelRequest) -> Result<ModelResponse> {
        let mut is_reasoning = false;
        let mut update_activity = |event: StreamEvent| {
            match event {
                StreamEvent::Reasoning(_) if !is_reasoning => {
                    is_reasoning = true;
                    self.child.activity("thinking");
                }
                StreamEvent::Text(_) if is_reasoning => {
                    is_reasoning = false;
                    self.child.activity("writing");
                }
                _ => {}
            }
            Ok(())
        };
        self.provider
            .send_request(self.child, request, &mut update_activity)
            .await
    }
}

fn build_journal_error(turn_number: u32, error: &serde_json::Error) -> Error {
    let message =
        format!("Cannot parse turn {turn_number} of the journal ({error}). Retry the run.");
    Error::new(Code::RuntimeError, message)
}

/// Removes a leading `<think>` block from `text`. Some models emit reasoning in that block, which
/// is not part of the answer.
pub(crate) fn strip_reasoning_prefix(text: String) -> String {
    if let Some(remainder) = text.trim_start().strip_prefix("<think>")
        && let Some((_, answer)) = remainder.split_once("</think>")
    {
        return answer.trim_start_matches(['\r', '\n']).to_owned();
    }
    text
}
