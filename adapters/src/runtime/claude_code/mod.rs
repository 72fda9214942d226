//! The `claude-code` runtime: one `claude` process for each attempt.

mod launch;
mod mcp;
mod protocol;
mod tools;

use std::borrow::Cow;
use std::mem;

use depute_actors::{Child, Policy, Result};
use serde_json::{Value, json};

use self::launch::{read_transcript, spawn_process};
use self::protocol::{MessageTranslator, build_control_request};
use self::tools::{ClaudeTools, remove_unavailable_shell};
use crate::config::Program;
use crate::provider::Provider;
use crate::runtime::external::{
    AttemptContext, ConversationDirectory, ExternalProgram, ProgramEvent, ProgramProcess,
    RuntimeContext, build_user_message, find_conversation_id, record_conversation_id,
};
use crate::runtime::native::build_system_prompt;

/// One attempt's `claude` process.
pub(crate) struct ClaudeCode {
    process: ProgramProcess,
    translator: MessageTranslator,
    directory: ConversationDirectory,
    /// The message that starts the turn. Empty after `start_turn`.
    user_message: String,
    /// True if the process's `HOME`, which contains its saved conversation, is inside `directory`.
    has_isolated_home: bool,
}

impl ExternalProgram for ClaudeCode {
    const PROGRAM: &'static Program = Program::CLAUDE_CODE;
    const REQUESTS_APPROVAL_FOR_EVERY_CALL: bool = true;

    type Tools = ClaudeTools;

    fn get_effective_policy(policy: &Policy, uses_gateway: bool) -> Result<Cow<'_, Policy>> {
        Ok(remove_unavailable_shell(policy, uses_gateway))
    }

    fn writes_without_approval(_policy: &Policy) -> bool {
        false
    }

    async fn select_tools(
        runtime: &RuntimeContext,
        child: &Child,
        provider: Option<&Provider>,
    ) -> ClaudeTools {
        ClaudeTools::new(child, &runtime.tool_factory, provider).await
    }

    async fn connect(attempt: &AttemptContext<'_, ClaudeTools>) -> Result<Self> {
        let AttemptContext { runtime, child, .. } = attempt;
        let directory =
            runtime.open_conversation_directory(Self::PROGRAM, child.first_attempt())?;
        let (conversation_flag, user_message) = prepare_conversation(attempt, &directory);

        let executable = Self::PROGRAM.find_executable(&runtime.config)?;
        let spawn_result = spawn_process(attempt, &directory.path, &executable, &conversation_flag);
        let process = ProgramProcess::new(Self::PROGRAM, spawn_result)?;

        Ok(Self {
            translator: MessageTranslator::new(process.sender.clone(), directory.path.clone()),
            process,
            directory,
            user_message,
            has_isolated_home: attempt.uses_gateway(),
        })
    }

    async fn start_turn(&mut self, attempt: &AttemptContext<'_, ClaudeTools>) -> Result<()> {
        // The default system prompt describes the tools, and is replaced if no tool is enabled.
        let system_prompt = build_system_prompt(attempt.child, &[]);
        let request = if attempt.tools.program_tools.is_empty() {
            json!({"subtype": "initialize", "systemPrompt": [system_prompt]})
        } else {
            json!({"subtype": "initialize", "appendSystemPrompt": system_prompt})
        };

        let content = mem::take(&mut self.user_message);
        let sender = &self.process.sender;
        sender.send_message(&build_control_request("start", request));
        sender.send_message(
            &json!({"type": "user", "message": {"role": "user", "content": content}}),
        );
        Ok(())
    }

    async fn read_message(&mut self) -> Result<Value> {
        self.process.read_message().await
    }

    fn translate_message(
        &mut self,
        attempt: &AttemptContext<'_, ClaudeTools>,
        message: Value,
        events: &mut Vec<ProgramEvent>,
    ) {
        self.translator.translate_message(attempt, &message, events);
    }

    async fn finish_turn(&mut self, child: &Child) {
        // An answer that must match a schema may get a repair turn, whose new process reads the
        // saved conversation.
        let task = child.task();
        if task.output_schema.is_some() || !task.consensus.is_empty() {
            self.process.shut_down().await;
        }
    }

    async fn clean_up(&mut self, is_run_complete: bool) {
        // An interrupt, unlike SIGKILL, lets Claude Code finish saving its conversation. The
        // interrupt is skipped if the conversation directory is about to be removed.
        if is_run_complete && self.has_isolated_home {
            self.process.kill_tree().await;
        } else {
            let request = build_control_request("stop", json!({"subtype": "interrupt"}));
            self.process.sender.send_message(&request);
            self.process.shut_down().await;
        }

        if is_run_complete {
            _ = tokio::fs::remove_dir_all(&self.directory.path).await;
        }
    }
}

/// Returns the flag that resumes the saved conversation or starts a new one, and the user message
/// for that conversation. The id of a new conversation is journalled.
fn prepare_conversation(
    attempt: &AttemptContext<'_, ClaudeTools>,
    directory: &ConversationDirectory,
) -> (String, String) {
    let child = attempt.child;

    if let Some(id) = find_conversation_id(child)
        && let Some(transcript) = read_transcript(attempt, &directory.path, &id)
    {
        let has_saved_result =
            |call_id: &str| transcript.contains(&format!("\"tool_use_id\":{}", json!(call_id)));
        let message = build_user_message(child, Some(&has_saved_result));
        return (format!("--resume={id}"), message);
    }

    let id = uuid::Uuid::new_v4().to_string();
    record_conversation_id(child, &id);
    // Without the prefix, a prompt such as `/context` would be parsed as a slash command.
    let message = format!("Task: {}", build_user_message(child, None));
    (format!("--session-id={id}"), message)
}
