//! Maps a program's tool calls, by call id, to steps of the journal.
//!
//! Both the gateway and the program report each call and its result. The first report is recorded,
//! and the second is ignored.

use std::collections::HashSet;

use depute_actors::text::take_prefix;
use depute_actors::{Access, Action, Child, Result, RunningTool, Step, StepKey, Tool, ToolResult};
use futures::future::try_join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::event::PlannedCall;
use super::gateway::TurnRecorder;
use super::transcript::StoredCall;
use crate::codec::FunctionCall;
use crate::tools::ToolFactory;

/// The maximum size of a call's journalled arguments: enough for the model to identify the call in
/// a resume message.
const MAX_STORED_ARGUMENT_BYTES: usize = 2 << 10;

/// The program-specific rules for recording tool calls.
pub(crate) trait CallRules: Send + Sync {
    /// Returns the action of `call` if the program will execute `call` without requesting approval.
    fn get_preapproved_action(&self, _call: &FunctionCall) -> Option<Action> {
        None
    }

    /// Removes the parts of a tool's `output` that differ between identical calls, and so would
    /// defeat loop detection.
    fn normalize_output<'a>(&self, output: &'a str) -> &'a str {
        output
    }
}

/// Tracks the tool calls of one attempt.
pub(super) struct CallTracker<'a> {
    pub child: &'a Child,
    tool_factory: &'a ToolFactory,
    rules: &'a dyn CallRules,
    state: Mutex<TrackerState>,
    /// Read-locked while a call's start is being journalled, so that its result cannot be
    /// journalled first.
    start_barrier: RwLock<()>,
}

#[derive(Default)]
struct TrackerState {
    turn_number: u32,
    next_position: u32,
    /// The calls that have no result yet, by id.
    pending_calls: IndexMap<String, PendingCall>,
    /// Every call id in the conversation.
    used_call_ids: HashSet<String>,
}

struct PendingCall {
    key: StepKey,
    call: FunctionCall,
    /// `None` until the call's start has been journalled.
    running_tool: Option<RunningTool>,
}

impl<'a> CallTracker<'a> {
    pub fn new(child: &'a Child, tool_factory: &'a ToolFactory, rules: &'a dyn CallRules) -> Self {
        Self {
            child,
            tool_factory,
            rules,
            state: Mutex::default(),
            start_barrier: RwLock::default(),
        }
    }

    /// Journals a `call` that the program reports. Returns false if its id was already known.
    pub fn register_call(&self, call: FunctionCall) -> bool {
        let is_new = self.state.lock().used_call_ids.insert(call.id.clone());
        if is_new {
            self.add_pending_calls(&[call]);
        }
        is_new
    }

    /// Journals a `call` that the program started without an approval request, and its start. Does
    /// nothing if its id was already known.
    pub async fn register_started_call(
        &self,
        call: FunctionCall,
        mut action: Action,
    ) -> Result<()> {
        let call_id = call.id.clone();
        if !self.register_call(call) {
            return Ok(());
        }

        action.summary = self.tool_factory.redact_keys(action.summary);
        self.record_start(&call_id, &action).await
    }

    /// Decides an approval request. `plan` is an error if the call is invalid.
    ///
    /// The inner result is the decision, with the reason for a denial. If the call is allowed, its
    /// start is committed before this method returns.
    pub async fn authorize_call(
        &self,
        call_id: &str,
        plan: Result<PlannedCall, String>,
    ) -> Result<Result<(), String>> {
        let plan = match plan {
            Ok(plan) => plan,
            Err(reason) => return self.deny_call(call_id, reason).await,
        };
        let action = match self.build_action(&plan) {
            Ok(action) => action,
            Err(reason) => return self.deny_call(call_id, reason).await,
        };

        self.register_call(FunctionCall {
            id: call_id.to_owned(),
            name: action.tool.clone(),
            arguments: action.summary.clone(),
        });
        let plan_again = || std::future::ready(self.build_action(&plan));
        if let Err(reason) = self.child.authorize_planned(&action, plan_again).await {
            return self.deny_call(call_id, reason).await;
        }

        self.record_start(call_id, &action).await?;
        Ok(Ok(()))
    }

    /// Executes a call of a bridged `tool`: one that runs in depute on the program's behalf.
    pub async fn execute_bridged_call(
        &self,
        call_id: &str,
        tool: &dyn Tool,
        mut arguments: Value,
    ) -> Result<ToolResult> {
        self.register_call(FunctionCall {
            id: call_id.to_owned(),
            name: tool.spec().name,
            arguments: arguments.to_string(),
        });

        let key = {
            let mut state = self.state.lock();
            match state.pending_calls.shift_remove(call_id) {
                Some(pending_call) => pending_call.key,
                None => state.allocate_key(),
            }
        };
        if arguments.is_null() {
            arguments = json!({});
        }
        self.child.call_tool(key, tool, arguments).await
    }

    /// Journals the `result` of a call, unless the call is not pending.
    pub async fn record_result(&self, call_id: &str, mut result: ToolResult) -> Result<()> {
        self.wait_for_starts().await;
        let Some(pending_call) = self.state.lock().pending_calls.shift_remove(call_id) else {
            return Ok(());
        };
        let PendingCall {
            key,
            call,
            running_tool,
        } = pending_call;

        let output = self.rules.normalize_output(&result.text);
        let output = self.tool_factory.redact_keys(output.to_owned());

        let running_tool = match running_tool {
            Some(running_tool) => running_tool,
            None if result.is_error => {
                self.child
                    .refuse_tool(key, &call.name, &call.arguments, &output)
                    .await?;
                return Ok(());
            }
            // The program returned a result without an approval request, which happens for a
            // call that the program cannot execute.
            None => {
                let action = Action::new(&call.name, Access::Read, "");
                self.child.begin_tool(key, &action).await?
            }
        };

        result.text = output.into();
        running_tool.end(&call.arguments, result).await?;
        Ok(())
    }

    /// Builds the redacted action of `plan`, with diffs against the current contents of the files
    /// that it overwrites.
    fn build_action(&self, plan: &PlannedCall) -> Result<Action, String> {
        let workspace = self.child.workspace();

        let mut action = plan.action.clone();
        for overwrite in &plan.overwrites {
            action.detail += &self.tool_factory.preview_overwrite(
                workspace,
                &overwrite.path,
                &overwrite.content,
            )?;
        }

        action.summary = self.tool_factory.redact_keys(action.summary);
        action.detail = self.tool_factory.redact_keys(action.detail);
        Ok(action)
    }

    async fn deny_call(&self, call_id: &str, reason: String) -> Result<Result<(), String>> {
        let result = ToolResult::error(reason.as_str());
        self.record_result(call_id, result).await?;
        Ok(Err(reason))
    }

    /// Journals the start of a pending call, unless the start is already journalled.
    async fn record_start(&self, call_id: &str, action: &Action) -> Result<()> {
        let _guard = self.start_barrier.read().await;
        let key = match self.state.lock().pending_calls.get(call_id) {
            Some(pending_call) if pending_call.running_tool.is_none() => pending_call.key,
            _ => return Ok(()),
        };

        let running_tool = self.child.begin_tool(key, action).await?;
        if let Some(pending_call) = self.state.lock().pending_calls.get_mut(call_id) {
            pending_call.running_tool = Some(running_tool);
        }
        Ok(())
    }

    /// Waits until no call's start is being journalled.
    async fn wait_for_starts(&self) {
        let _guard = self.start_barrier.write().await;
    }

    /// Assigns a journal key to each of `calls`, and journals them as one turn step.
    fn add_pending_calls(&self, calls: &[FunctionCall]) {
        if calls.is_empty() {
            return;
        }

        let mut state = self.state.lock();
        let mut stored_calls = Vec::new();
        for call in calls {
            let key = state.allocate_key();
            let redacted_arguments = self.tool_factory.redact_keys(call.arguments.clone());
            stored_calls.push(StoredCall {
                position: key.position,
                call: FunctionCall {
                    id: call.id.clone(),
                    name: call.name.clone(),
                    arguments: take_prefix(&redacted_arguments, MAX_STORED_ARGUMENT_BYTES)
                        .to_owned(),
                },
            });

            let pending_call = PendingCall {
                key,
                call: call.clone(),
                running_tool: None,
            };
            state.pending_calls.insert(call.id.clone(), pending_call);
        }

        self.child.note(Step::Turn {
            turn: state.turn_number,
            route: self.child.route().clone(),
            data: json!(stored_calls).to_string().into(),
        });
    }
}

impl TurnRecorder for CallTracker<'_> {
    fn has_pending_call_except(&self, results: &[(String, ToolResult)]) -> bool {
        let state = self.state.lock();
        state
            .pending_calls
            .keys()
            .any(|pending_id| results.iter().all(|(call_id, _)| call_id != pending_id))
    }

    async fn end_turn(&self, results: Vec<(String, ToolResult)>) -> Result<()> {
        for (call_id, result) in results {
            self.record_result(&call_id, result).await?;
            self.state.lock().used_call_ids.insert(call_id);
        }
        self.state.lock().pending_calls.clear();
        Ok(())
    }

    fn begin_turn(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.turn_number = self.child.begin_turn()?;
        state.next_position = 0;
        Ok(())
    }

    fn update_call_ids<T>(&self, update: impl FnOnce(&mut HashSet<String>) -> T) -> T {
        update(&mut self.state.lock().used_call_ids)
    }

    async fn record_calls(&self, calls: Vec<FunctionCall>) -> Result<()> {
        self.add_pending_calls(&calls);

        let mut starts = Vec::new();
        for call in &calls {
            if let Some(action) = self.rules.get_preapproved_action(call) {
                starts.push(async move { self.record_start(&call.id, &action).await });
            }
        }
        // The starts run concurrently, so that they share one commit.
        try_join_all(starts).await?;
        Ok(())
    }
}

impl TrackerState {
    fn allocate_key(&mut self) -> StepKey {
        let position = self.next_position;
        self.next_position += 1;
        StepKey {
            turn: self.turn_number,
            position,
        }
    }
}
