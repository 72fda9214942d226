//! Forwards one attempt's requests to its provider, and derives the attempt's outcome from the
//! replies, which are more reliable than the program's own report.

use std::collections::HashSet;

use depute_actors::{Answer, Child, Code, Error, Result, ToolResult};
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;

use super::listener::{GatewayRequest, GatewayToken};
use super::parser::parse_request;
use super::request::{ParsedRequest, Upstream};
use super::stream::ResponseStream;
use super::writer::write_event;
use crate::codec::{FunctionCall, StreamEvent, Turn, Wire};
use crate::provider::Provider;
use crate::runtime::native::{list_hosted_searches, strip_reasoning_prefix};
use crate::tools::ToolFactory;

/// Records the turns and tool calls that pass through a [`Relay`].
pub(crate) trait TurnRecorder: Sync {
    /// True if a call is pending whose id is not in `results`.
    fn has_pending_call_except(&self, results: &[(String, ToolResult)]) -> bool;

    /// Records the `results` in a new request. Calls that are still pending are abandoned.
    fn end_turn(
        &self,
        results: Vec<(String, ToolResult)>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Starts a turn. Fails if the turn count would exceed `limits.max_turns`.
    fn begin_turn(&self) -> Result<()>;

    /// Calls `update` with the set of all call ids in the conversation.
    fn update_call_ids<T>(&self, update: impl FnOnce(&mut HashSet<String>) -> T) -> T;

    /// Journals the `calls` of a reply, and the start of each call that will run without an
    /// approval request. The program receives the calls only after the future completes.
    fn record_calls(&self, calls: Vec<FunctionCall>) -> impl Future<Output = Result<()>> + Send;
}

/// One attempt's connection to its provider.
pub(crate) struct Relay<'a> {
    pub token: GatewayToken,
    pub provider: &'a Provider,
    child: &'a Child,
    tool_factory: &'a ToolFactory,
    /// The outcome of the latest turn, or `None` if the model is expected to continue.
    outcome: Mutex<Option<Result<Answer>>>,
}

impl<'a> Relay<'a> {
    pub fn new(
        token: GatewayToken,
        provider: &'a Provider,
        child: &'a Child,
        tool_factory: &'a ToolFactory,
    ) -> Self {
        Self {
            token,
            provider,
            child,
            tool_factory,
            outcome: Mutex::default(),
        }
    }

    /// Handles requests until `program_turn` completes. The answer is the model's last reply, not
    /// the answer that the program reports.
    pub async fn serve_requests(
        &self,
        recorder: &impl TurnRecorder,
        program_turn: impl Future<Output = Result<Answer>>,
    ) -> Result<Answer> {
        let mut requests = self.token.requests.lock().await;
        let mut handlers = FuturesUnordered::new();
        let mut program_turn = std::pin::pin!(program_turn);

        let program_outcome = loop {
            tokio::select! {
                biased;
                Some(result) = handlers.next() => {
                    if let Err(error) = result {
                        return Err(self.child.halt(error));
                    }
                }
                Some(request) = requests.recv() => {
                    handlers.push(self.handle_request(recorder, request));
                }
                outcome = &mut program_turn => break outcome,
            }
        };

        match (self.outcome.lock().take(), program_outcome) {
            (Some(Err(error)), _) | (_, Err(error)) => Err(error),
            (Some(answer), Ok(_)) => answer,
            (None, Ok(_)) => Err(Error::new(
                Code::RuntimeError,
                "The program ended its turn before the model answered. Resume the run.",
            )),
        }
    }

    async fn handle_request(
        &self,
        recorder: &impl TurnRecorder,
        request: GatewayRequest,
    ) -> Result<()> {
        let stream = ResponseStream::new(request.response_sender);
        let upstream = Upstream {
            provider: self.provider,
            route: self.child.route(),
            searches: list_hosted_searches(self.provider, self.child.policy()).collect(),
        };
        let body = String::from_utf8_lossy(&request.body).into_owned();
        let body = self.tool_factory.redact_keys(body);

        let ParsedRequest {
            upstream_request,
            tool_results,
            declares_tools,
            mut reply_writer,
        } = match parse_request(request.api_format, &body, &request.headers, &upstream) {
            Ok(parsed_request) => parsed_request,
            Err(reason) => {
                stream.send_bad_request(&reason);
                return Ok(());
            }
        };

        // A running tool may send a request of its own, as Claude Code's web search does. Such a
        // request is not a turn.
        let is_turn = declares_tools || !recorder.has_pending_call_except(&tool_results);
        if is_turn {
            *self.outcome.lock() = None;
            recorder.end_turn(tool_results).await?;
            recorder.begin_turn()?;
        }

        let mut forward_event = |event: StreamEvent| {
            let mut output = String::new();
            reply_writer.handle_event(event, &mut output);
            stream.send_events(output);
            Ok(())
        };
        let reply = tokio::select! {
            reply = self
                .provider
                .send_request(self.child, &upstream_request, &mut forward_event) => reply,
            () = stream.ping_until_disconnected() => return Ok(()),
        };

        let mut output = String::new();
        match reply {
            Ok(mut reply) => {
                let calls = recorder.update_call_ids(|used_call_ids| {
                    reply_writer.finish_reply(&mut reply, used_call_ids, &mut output)
                });
                if is_turn && calls.is_empty() {
                    *self.outcome.lock() = build_answer(reply.turn).map(Ok);
                }
                recorder.record_calls(calls).await?;
            }
            // The error is forwarded, because the program may compact its conversation and retry.
            Err(error) if error.code == Code::ContextOverflow => {
                let message = format!("prompt is too long: {}", error.message);
                *self.outcome.lock() = Some(Err(error));
                if request.api_format == Wire::Responses || !stream.send_bad_request(&message) {
                    write_event(&mut output, &reply_writer.build_overflow_event(&message));
                }
            }
            Err(error) => return Err(error),
        }
        stream.send_events(output);
        Ok(())
    }
}

/// Converts a `turn` without tool calls to the final answer. Returns `None` if the turn is paused.
fn build_answer(turn: Turn) -> Option<Answer> {
    let ending = turn.stop_reason.to_ending()?;
    Some(Answer {
        text: strip_reasoning_prefix(turn.text),
        ending,
    })
}
