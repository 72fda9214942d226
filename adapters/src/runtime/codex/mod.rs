//! The `codex` runtime: one `codex app-server` for each session, and one of its threads for each
//! attempt.

mod answer;
mod protocol;
mod requests;
mod server;
mod settings;
mod thread;
mod tools;

use std::borrow::Cow;

use depute_actors::{Child, Policy, Result};
use serde_json::Value;

use self::protocol::MessageTranslator;
use self::thread::Thread;
use self::tools::{CodexTools, ShellMode};
use crate::config::Program;
use crate::provider::Provider;
use crate::runtime::external::{AttemptContext, ExternalProgram, ProgramEvent, RuntimeContext};

/// One attempt's thread on its session's `codex app-server`.
pub(crate) struct Codex {
    thread: Thread,
    translator: MessageTranslator,
}

impl ExternalProgram for Codex {
    const PROGRAM: &'static Program = Program::CODEX;
    const REQUESTS_APPROVAL_FOR_EVERY_CALL: bool = false;

    type Tools = CodexTools;

    fn get_effective_policy(policy: &Policy, uses_gateway: bool) -> Result<Cow<'_, Policy>> {
        let restricts_tools = !policy.tool_lists.is_empty() || !policy.disallowed_tools.is_empty();
        if restricts_tools && !uses_gateway {
            return Err(Self::PROGRAM.build_unenforceable_error("a list of tools"));
        }
        Ok(Cow::Borrowed(policy))
    }

    fn writes_without_approval(policy: &Policy) -> bool {
        ShellMode::from_policy(policy) == ShellMode::Preapproved && policy.may_write()
    }

    async fn select_tools(
        runtime: &RuntimeContext,
        child: &Child,
        _provider: Option<&Provider>,
    ) -> CodexTools {
        CodexTools::new(child, &runtime.tool_factory).await
    }

    async fn connect(attempt: &AttemptContext<'_, CodexTools>) -> Result<Self> {
        Ok(Self {
            thread: Thread::connect(attempt).await?,
            translator: MessageTranslator::default(),
        })
    }

    async fn start_turn(&mut self, attempt: &AttemptContext<'_, CodexTools>) -> Result<()> {
        self.thread.start_turn(attempt).await
    }

    async fn read_message(&mut self) -> Result<Value> {
        self.thread.read_message().await
    }

    fn translate_message(
        &mut self,
        attempt: &AttemptContext<'_, CodexTools>,
        message: Value,
        events: &mut Vec<ProgramEvent>,
    ) {
        self.translator
            .translate_message(attempt, &self.thread, &message, events);
    }

    async fn finish_turn(&mut self, _child: &Child) {
        self.thread.shut_down().await;
    }

    async fn clean_up(&mut self, is_run_complete: bool) {
        self.thread.shut_down().await;
        if is_run_complete {
            self.thread.remove_run_marker();
        }
    }
}
