//! The trait that each external program implements.

use std::borrow::Cow;

use depute_actors::{Child, Policy, Result};
use serde_json::Value;

use super::call_tracker::CallRules;
use super::context::RuntimeContext;
use super::event::ProgramEvent;
use super::gateway::Relay;
use crate::config::Program;
use crate::provider::Provider;

/// One attempt's connection to an external program.
///
/// The driver calls `select_tools`, `connect` and `start_turn`, then `read_message` and
/// `translate_message` until the turn ends, and `finish_turn` if the turn has an answer. Once
/// `connect` has succeeded, `clean_up` is called for every outcome of the attempt.
pub(crate) trait ExternalProgram: Sized + Send + 'static {
    /// The program's names and version.
    const PROGRAM: &'static Program;

    /// True if the program requests approval before every tool call, so that
    /// `limits.max_tool_calls` can be enforced without the gateway.
    const REQUESTS_APPROVAL_FOR_EVERY_CALL: bool;

    /// The tools of one child: the program's own, and the bridged tools.
    type Tools: CallRules;

    /// Returns `policy` without the tools that the program cannot provide, or an error if the
    /// program cannot enforce `policy`. `uses_gateway` is false on an account route.
    fn get_effective_policy(policy: &Policy, uses_gateway: bool) -> Result<Cow<'_, Policy>>;

    /// True if, under `policy`, the program can write files without an approval request.
    fn writes_without_approval(policy: &Policy) -> bool;

    /// Selects the tools of `child`. `provider` is `None` on an account route.
    fn select_tools(
        runtime: &RuntimeContext,
        child: &Child,
        provider: Option<&Provider>,
    ) -> impl Future<Output = Self::Tools> + Send;

    /// Starts the program's process, or connects to a shared process.
    fn connect(
        attempt: &AttemptContext<'_, Self::Tools>,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// Sends the system prompt and the user message, in a new or a resumed conversation.
    fn start_turn(
        &mut self,
        attempt: &AttemptContext<'_, Self::Tools>,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Reads the program's next message. The future must be cancel safe.
    fn read_message(&mut self) -> impl Future<Output = Result<Value>> + Send;

    /// Appends the events that `message` represents to `events`. A request that needs no decision
    /// and no tool is answered directly.
    fn translate_message(
        &mut self,
        attempt: &AttemptContext<'_, Self::Tools>,
        message: Value,
        events: &mut Vec<ProgramEvent>,
    );

    /// Closes the conversation after an answer, so that a repair turn can resume the conversation.
    fn finish_turn(&mut self, child: &Child) -> impl Future<Output = ()> + Send;

    /// Stops the attempt's turn and processes. If `is_run_complete`, the run will not be resumed,
    /// and its saved conversation may be removed.
    fn clean_up(&mut self, is_run_complete: bool) -> impl Future<Output = ()> + Send;
}

/// The inputs of one attempt, where `Tools` is [`ExternalProgram::Tools`].
pub(crate) struct AttemptContext<'a, Tools> {
    pub runtime: &'a RuntimeContext,
    pub child: &'a Child,
    pub tools: &'a Tools,
    /// `None` on an account route.
    pub relay: Option<&'a Relay<'a>>,
}

impl<Tools> AttemptContext<'_, Tools> {
    /// False on an account route.
    pub fn uses_gateway(&self) -> bool {
        self.relay.is_some()
    }
}
