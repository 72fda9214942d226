//! Executes the tool calls of a turn.

use std::sync::Arc;

use depute_actors::{Access, Child, Result, StepKey, Tool, ToolResult, ToolSpec};
use futures::{StreamExt, TryStreamExt};
use indexmap::IndexMap;
use serde_json::Value;

use crate::codec::{FunctionCall, StopReason, Turn};

const MAX_CONCURRENT_CALLS: usize = 16;

/// The result of every call in a reply that was truncated.
const TRUNCATED_REPLY_MESSAGE: &str = "Not run: your reply was truncated at the token limit, so \
    none of its calls were executed. Repeat the calls with shorter arguments.";

/// A child's tools, by name.
pub(super) struct ToolSet(IndexMap<String, (Arc<dyn Tool>, Access)>);

impl ToolSet {
    /// Returns the set and its specs. A tool replaces an earlier tool with the same name.
    pub fn new(tools: Vec<(Arc<dyn Tool>, Arc<ToolSpec>)>) -> (Self, Vec<Arc<ToolSpec>>) {
        let mut tools_by_name = IndexMap::new();
        let mut specs = Vec::new();

        for (tool, spec) in tools {
            match tools_by_name.insert_full(spec.name.clone(), (tool, spec.access)) {
                (index, Some(_)) => specs[index] = spec,
                (_, None) => specs.push(spec),
            }
        }
        (Self(tools_by_name), specs)
    }

    pub fn contains_tool(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Executes the calls of `turn`, and returns their results in call order.
    pub async fn execute_calls(
        &self,
        child: &Child,
        turn_number: u32,
        turn: &Turn,
    ) -> Result<Vec<ToolResult>> {
        let batches: Vec<_> = turn
            .calls
            .chunk_by(|left, right| self.can_run_concurrently(left, right))
            .collect();

        let mut results = Vec::new();
        for batch in batches {
            let first_position = results.len() as u32;
            let executions: Vec<_> = (first_position..)
                .zip(batch)
                .map(|(position, call)| {
                    let key = StepKey {
                        turn: turn_number,
                        position,
                    };
                    self.execute_call(child, key, call, turn.stop_reason)
                })
                .collect();

            let batch_results: Vec<_> = futures::stream::iter(executions)
                .buffered(MAX_CONCURRENT_CALLS)
                .try_collect()
                .await?;
            results.extend(batch_results);
        }
        Ok(results)
    }

    /// True if neither of two adjacent calls has a side effect, or if both delegate: one delegation
    /// call may wait for a task that the next call declares.
    fn can_run_concurrently(&self, left: &FunctionCall, right: &FunctionCall) -> bool {
        let accesses = [self.get_access(left), self.get_access(right)];
        accesses == [Access::Delegate; 2] || !accesses.into_iter().any(Access::has_side_effect)
    }

    fn get_access(&self, call: &FunctionCall) -> Access {
        self.0
            .get(&call.name)
            .map_or(Access::Read, |(_, access)| *access)
    }

    async fn execute_call(
        &self,
        child: &Child,
        key: StepKey,
        call: &FunctionCall,
        stop_reason: StopReason,
    ) -> Result<ToolResult> {
        if stop_reason == StopReason::TokenLimit {
            // The arguments are omitted, so that loop detection matches repeated truncations.
            return child
                .refuse_tool(key, &call.name, "", TRUNCATED_REPLY_MESSAGE)
                .await;
        }

        let reason = match (self.0.get(&call.name), call.parse_arguments()) {
            (Some((tool, _)), Ok(arguments @ Value::Object(_))) => {
                return child.call_tool(key, &**tool, arguments).await;
            }
            (Some(_), Ok(_)) => format!(
                "Not run: the arguments must be a JSON object, got `{:.100}`.",
                call.arguments
            ),
            (Some(_), Err(error)) => {
                format!("Not run: the arguments are not valid JSON ({error}).")
            }
            (None, _) => format!(
                "There is no tool `{:.100}`. Available tools: {:?}.",
                call.name,
                self.0.keys()
            ),
        };
        child
            .refuse_tool(key, &call.name, &call.arguments, &reason)
            .await
    }
}
