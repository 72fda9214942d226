//! The sequence of one tool call: count, authorize, journal the start, run, journal the result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use humantime::format_duration;
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::attempt::Child;
use super::progress::Pause;
use super::read_result::ReadResultTool;
use super::tool::{Tool, ToolCall};
use crate::domain::{Access, Action, Result, Role, StepKey, ToolResult, get_unix_millis};
use crate::rules::attempt::budget::LedgerEntry;
use crate::rules::attempt::journal::truncate_for_model;
use crate::rules::attempt::timeouts::PauseKind;

/// The minimum sleep between two checks of the tool timeout, which does not advance during a wait.
const MIN_TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// The time after `limits.tool_timeout` in which a tool that enforces it can return its output.
const TIMEOUT_GRACE_PERIOD: Duration = Duration::from_secs(10);

/// A tool call whose start is durable. The idle timeout is suspended until the call ends.
pub struct RunningTool {
    child: Child,
    key: StepKey,
    tool: String,
    _pause: Pause,
}

impl Child {
    /// Returns the tools that depute provides to this child: the host's tools that the policy
    /// offers, `read_result`, and for a parent model the delegation tools.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let policy = self.policy();
        let is_parent = self.run().admission.role == Role::Parent;

        let mut tools = Vec::new();
        for tool in &self.0.settings.services.tools {
            let spec = tool.spec();
            if policy.offers_tool(&spec.name, spec.access)
                && (is_parent || spec.access != Access::Delegate)
            {
                tools.push(tool.clone());
            }
        }

        let allows_tools = policy.tool_lists.iter().all(|list| !list.is_empty());
        if allows_tools || self.0.ready_run.handoff.is_truncated() {
            tools.push(Arc::new(ReadResultTool::default()));
        }
        if is_parent {
            tools.extend((self.0.parent_tools)());
        }
        tools
    }

    /// Returns the result for the model if the call `key` is journalled, and so must not run again.
    pub fn replay(&self, key: StepKey) -> Option<ToolResult> {
        let result = self.read_state(|state| state.journal().replay_call(key))?;
        Some(truncate_for_model(key, result))
    }

    /// Runs or replays the call `key` with all checks, and returns the result for the model.
    ///
    /// An error ends the attempt.
    pub async fn call_tool(
        &self,
        key: StepKey,
        tool: &dyn Tool,
        arguments: Value,
    ) -> Result<ToolResult> {
        if let Some(result) = self.replay(key) {
            return Ok(result);
        }

        let arguments_json = arguments.to_string();
        let call = ToolCall {
            arguments,
            key: format!("{}/{}/{}", self.first_attempt(), key.turn, key.position),
            child: self.clone(),
        };
        let action = match self
            .run_with_timeout(tool.plan(&call), Duration::ZERO)
            .await
        {
            Ok(action) => action,
            Err(reason) => {
                return self
                    .refuse_tool(key, &tool.spec().name, &arguments_json, &reason)
                    .await;
            }
        };

        self.reserve_budget(&LedgerEntry::ToolCall)?;
        let plan_again = || self.run_with_timeout(tool.plan(&call), Duration::ZERO);
        if let Err(reason) = self.authorize_planned(&action, plan_again).await {
            let result = ToolResult::error(reason);
            return self
                .finish_tool_call(key, &action.tool, &arguments_json, result)
                .await;
        }

        let running_tool = self.start_tool_call(key, &action).await?;
        let span = tracing::info_span!(
            "tool",
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = action.tool
        );
        // A parent's wait for its children is not execution time. Each child has its own timeouts.
        let _pause = match action.access {
            Access::Delegate => Some(self.pause_timeouts(PauseKind::Wait)),
            _ => None,
        };
        let grace_period = if tool.enforces_timeout() {
            TIMEOUT_GRACE_PERIOD
        } else {
            Duration::ZERO
        };
        let output = self
            .run_with_timeout(tool.call(&call), grace_period)
            .instrument(span)
            .await;

        let result = output.map_or_else(ToolResult::error, ToolResult::ok);
        running_tool.end(&arguments_json, result).await
    }

    /// Records `reason` as the error result of a call that cannot run, such as a call of an unknown
    /// tool. The call counts toward limits and loop detection.
    pub async fn refuse_tool(
        &self,
        key: StepKey,
        tool: &str,
        arguments: &str,
        reason: &str,
    ) -> Result<ToolResult> {
        if let Some(result) = self.replay(key) {
            return Ok(result);
        }

        self.reserve_budget(&LedgerEntry::ToolCall)?;
        self.finish_tool_call(key, tool, arguments, ToolResult::error(reason))
            .await
    }

    /// Counts a call that an external program runs, and records its start. The caller authorizes it
    /// separately, with [`Child::authorize`].
    pub async fn begin_tool(&self, key: StepKey, action: &Action) -> Result<RunningTool> {
        self.reserve_budget(&LedgerEntry::ToolCall)?;
        self.start_tool_call(key, action).await
    }

    /// Returns after `limits.tool_timeout` of execution time.
    pub async fn tool_timeout(&self) {
        self.sleep_execution_time(self.limits().get_tool_timeout())
            .await;
    }

    /// Returns after `duration` of execution time, which excludes waits and stalls of depute.
    pub async fn sleep_execution_time(&self, duration: Duration) {
        let deadline = self.get_execution_time() + duration;
        loop {
            let remaining = deadline.saturating_sub(self.get_execution_time());
            if remaining.is_zero() {
                return;
            }

            let sleep_start = Instant::now();
            let sleep_end = sleep_start + remaining.max(MIN_TIMEOUT_CHECK_INTERVAL);
            tokio::time::sleep_until(sleep_end).await;
            self.record_wakeup(sleep_start, sleep_end);
        }
    }

    fn get_execution_time(&self) -> Duration {
        self.read_state(|state| state.timeouts.get_execution_time(Instant::now()))
    }

    /// Awaits a tool's `future`, and converts a panic or a timeout into an error for the model.
    async fn run_with_timeout<T>(
        &self,
        future: impl Future<Output = Result<T, String>>,
        grace_period: Duration,
    ) -> Result<T, String> {
        tokio::select! {
            biased;
            result = AssertUnwindSafe(future).catch_unwind() => {
                result.unwrap_or_else(|_| Err("The tool panicked.".to_owned()))
            }
            () = self.sleep_execution_time(self.limits().get_tool_timeout() + grace_period) => {
                let timeout = format_duration(self.limits().get_tool_timeout());
                Err(format!(
                    "The tool timed out after {timeout}. The call may have partially completed."
                ))
            }
        }
    }

    async fn start_tool_call(&self, key: StepKey, action: &Action) -> Result<RunningTool> {
        self.update_state(|state| state.start_tool_call(key, action, get_unix_millis()));
        self.flush_steps().await?;

        Ok(RunningTool {
            child: self.clone(),
            key,
            tool: action.tool.clone(),
            _pause: self.pause_timeouts(PauseKind::Tool),
        })
    }

    async fn finish_tool_call(
        &self,
        key: StepKey,
        tool: &str,
        arguments: &str,
        result: ToolResult,
    ) -> Result<ToolResult> {
        let finished_call = self.update_state(|state| {
            state.finish_tool_call(key, tool, arguments, result, get_unix_millis())
        })?;
        self.flush().await?;

        match finished_call.loop_error {
            Some(error) => Err(self.halt(error)),
            None => Ok(truncate_for_model(key, finished_call.result)),
        }
    }
}

impl RunningTool {
    /// Journals `result`, checks the call for a loop, and returns the result for the model.
    pub async fn end(self, arguments: &str, result: ToolResult) -> Result<ToolResult> {
        self.child
            .finish_tool_call(self.key, &self.tool, arguments, result)
            .await
    }
}
