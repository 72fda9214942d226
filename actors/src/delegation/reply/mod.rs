//! Builds tool replies. Each is one JSON object within the caller's size limit, and explains how to
//! fetch any content that it omits.

mod results;
mod size;

use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use self::results::build_results_reply;
use self::size::{measure_element, measure_json, truncate_elements, truncate_escaped_text};
use super::caller::Caller;
use super::specs::LIST_TOOL;
use crate::domain::{Error, RunView};
use crate::text::compute_size_limit;

/// The space reserved in a reply for pagination instructions.
const PAGINATION_NOTE_BYTES: usize = 400;
const MAX_LISTED_PROBLEMS: usize = 20;

/// The result of a delegation tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolReply {
    /// One JSON object.
    pub text: String,
    /// True if the call was rejected, in which case `text` has an `error` field. A failed run does
    /// not set this flag.
    pub is_error: bool,
}

impl Caller {
    /// Builds the reply that reports `error`, within this caller's size limit.
    pub fn build_error_reply(&self, mut error: Error) -> ToolReply {
        let reply_limit = self.get_reply_limit();

        // A model cannot run the command, so refer it to the equivalent tool.
        let message = error.message.replace("`depute routes`", LIST_TOOL);
        error.message = truncate_escaped_text(&message, reply_limit / 2).to_owned();

        // `error.message` already contains the problems' messages.
        let problems = mem::take(&mut error.problems);
        let locations = problems.iter().take(MAX_LISTED_PROBLEMS).map(
            |problem| json!({ "task": problem.task, "field": problem.field, "code": problem.code }),
        );
        let locations = truncate_elements(locations, reply_limit / 4);

        let mut reply = json!({ "error": error });
        if !locations.is_empty() {
            reply["error"]["problems"] = locations.into();
        }
        ToolReply {
            text: reply.to_string(),
            is_error: true,
        }
    }
}

/// Returns the state of `run`, without its prompt or any child output. Null fields are omitted.
pub(super) fn build_status_row(run: &RunView) -> Value {
    let mut row = json!({
        "logical_run_id": run.logical_run_id,
        "agent_name": run.agent_name,
        "workflow_id": run.workflow_id,
        "task_key": run.task_key,
        "phase": run.phase,
        "terminal": run.terminal,
        "status": run.status,
        "error_code": run.error.as_ref().map(|error| error.code),
        "requested": run.provenance.requested.to_string(),
        "effective": run.provenance.effective.as_ref().map(ToString::to_string),
    });
    if !run.pending_requests.is_empty() {
        row["awaits_approval"] = true.into();
    }

    if let Value::Object(fields) = &mut row {
        fields.retain(|_, value| !value.is_null());
    }
    row
}

/// Adds the named `lists` to the object `reply`, each starting at row `offset`. The lists share the
/// caller's size limit.
pub(super) fn build_list_reply(
    mut reply: Value,
    lists: Vec<(&str, Vec<Value>)>,
    offset: usize,
    caller: &Caller,
) -> ToolReply {
    let list_sizes = lists
        .iter()
        .map(|(_, rows)| rows.iter().skip(offset).map(measure_element).sum())
        .collect();
    let available_bytes = caller
        .get_reply_limit()
        .saturating_sub(measure_json(&reply) + PAGINATION_NOTE_BYTES);
    let bytes_per_list = compute_size_limit(list_sizes, available_bytes);

    for (name, rows) in lists {
        let row_count = rows.len();
        let page = truncate_elements(rows.into_iter().skip(offset), bytes_per_list);
        let next_offset = offset.saturating_add(page.len());
        reply[name] = page.into();

        if next_offset < row_count {
            let instruction = format!(
                "For more of a list, call {LIST_TOOL} with show and offset, or with filter."
            );
            reply["more"][name] = json!({ "total": row_count, "next_offset": next_offset });
            reply["next"] = instruction.into();
        }
    }
    ToolReply {
        text: reply.to_string(),
        is_error: false,
    }
}
