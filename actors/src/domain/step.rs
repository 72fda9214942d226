//! Journal entries.

use std::sync::Arc;

use serde::Serialize;

use super::route::Route;

/// Identifies a tool call within a run. Provider call ids are not unique within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct StepKey {
    /// The 1-based turn number, which continues across resumed attempts.
    pub turn: u32,
    /// The call's 0-based index within the turn.
    pub position: u32,
}

/// One entry of a run's journal, and the unit of recovery.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A complete model turn that did not end the run.
    Turn {
        /// The 1-based turn number.
        turn: u32,
        /// The route that produced the turn.
        route: Route,
        /// The turn's content, which is opaque except to the runtime that wrote it.
        data: Arc<str>,
    },
    /// A tool call with a side effect is about to start.
    ToolStarted {
        /// The call's key.
        key: StepKey,
        /// The tool's name.
        tool: String,
    },
    /// A tool call ended.
    ToolEnded {
        /// The call's key.
        key: StepKey,
        /// The call's complete result.
        result: ToolResult,
    },
    /// The child's final answer. If more steps follow, the answer becomes the preceding model
    /// message.
    Answer(Answer),
    /// A message from depute that the runtime must send next, with the user role.
    Note(String),
    /// A value that a runtime needs in order to resume, such as the id of its saved conversation.
    Mark {
        /// The runtime-defined key.
        name: String,
        /// The value stored under `name`.
        value: String,
    },
}

/// The result of a tool call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolResult {
    /// The output or the error message.
    pub text: Arc<str>,
    /// True if the call failed or was not executed.
    pub is_error: bool,
}

/// A child's final answer, from which depute (not the runtime) derives the attempt's status.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answer {
    /// The model's last message, including its outcome marker.
    pub text: String,
    /// The reason that the model stopped.
    pub ending: Ending,
}

/// The reason that the model stopped generating.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The model ended its message normally.
    Finished,
    /// The message reached the provider's token limit.
    CutOff,
    /// The model or the provider's content filter refused the request.
    Refused,
}

impl Answer {
    /// Creates an answer with [`Ending::Finished`].
    pub fn finished(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ending: Ending::Finished,
        }
    }
}

impl ToolResult {
    /// Creates the result of a successful call.
    pub fn ok(text: impl Into<Arc<str>>) -> Self {
        Self {
            text: text.into(),
            is_error: false,
        }
    }

    /// Creates the result of a call that failed or was not executed.
    pub fn error(text: impl Into<Arc<str>>) -> Self {
        Self {
            text: text.into(),
            is_error: true,
        }
    }
}
