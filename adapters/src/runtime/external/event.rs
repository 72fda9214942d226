//! The program-independent events to which a program's messages are translated.

use std::sync::Arc;

use depute_actors::{Action, Answer, Finding, Result, Tool, ToolResult, Usage};
use serde_json::Value;

use crate::codec::FunctionCall;

/// Sends the response to one request of the program, in the program's protocol.
pub(crate) type Responder<T> = Box<dyn FnOnce(T) + Send>;

/// A call for which a program requests approval.
pub(crate) struct PlannedCall {
    /// Its `detail` omits the diffs of `overwrites`.
    pub action: Action,
    /// The files whose contents the call discards.
    pub overwrites: Vec<FileOverwrite>,
}

/// The replacement of a file's entire contents.
pub(crate) struct FileOverwrite {
    pub path: String,
    /// The new contents. Empty if they are removed.
    pub content: String,
}

impl From<Action> for PlannedCall {
    fn from(action: Action) -> Self {
        Self {
            action,
            overwrites: Vec::new(),
        }
    }
}

/// One event of a program's turn.
pub(crate) enum ProgramEvent {
    /// Applied before the next message is read.
    Progress(ProgressEvent),
    /// Handled concurrently with later events, because the handler may wait for a commit, an
    /// approval or a tool.
    Tool(ToolEvent),
    /// The turn has ended, with the outcome that the program reports.
    Finished(Result<Answer>),
}

/// An event that is recorded without waiting.
///
/// The variants from `Heartbeat` on replace what the gateway observes, so a program emits them only
/// on an account route.
pub(crate) enum ProgressEvent {
    /// The model called a tool, which has not started.
    CallReported(FunctionCall),
    /// A source or an artifact for the run's result.
    Finding(Finding),
    /// A new value for the run's activity text.
    Activity(String),
    /// Resets the idle timeout.
    Heartbeat,
    /// The model started a turn.
    TurnStarted,
    /// The model started a message, which replaces the partial text.
    TextStarted,
    /// An addition to the partial text.
    TextDelta(String),
    /// The name of the model that replied, for the route check.
    ModelReported(String),
    /// Usage to add to the attempt's total.
    UsageReported(Usage),
}

/// An event in the life cycle of a tool call.
pub(crate) enum ToolEvent {
    /// The program requests approval for a call. `plan` is an error if the call is invalid, and
    /// `send_response` receives the reason for a denial.
    ApprovalRequested {
        call_id: String,
        plan: Result<PlannedCall, String>,
        send_response: Responder<Result<(), String>>,
    },
    /// The program requests approval for an action without a call id, which is not journalled.
    /// `send_response` receives true if `action` is allowed.
    UntrackedApprovalRequested {
        action: Action,
        send_response: Responder<bool>,
    },
    /// The program calls a bridged tool, which depute executes.
    BridgedCallRequested {
        call_id: String,
        tool: Arc<dyn Tool>,
        arguments: Value,
        send_response: Responder<ToolResult>,
    },
    /// The program started a call without requesting approval.
    CallStarted { call: FunctionCall, action: Action },
    /// A call that the program executed has ended.
    CallEnded { call_id: String, result: ToolResult },
}

impl From<ProgressEvent> for ProgramEvent {
    fn from(event: ProgressEvent) -> Self {
        Self::Progress(event)
    }
}

impl From<ToolEvent> for ProgramEvent {
    fn from(event: ToolEvent) -> Self {
        Self::Tool(event)
    }
}
