//! The error type and its codes.

use serde::{Deserialize, Serialize};

use super::serde_helpers::impl_display_from_serialize;

/// A result whose error type defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason that a request was rejected or an attempt did not complete. See `docs/results.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    /// A task or a tool call's arguments are invalid.
    InvalidSubagentSpec,
    /// A key is malformed, `workflow_id` is missing, or the dependencies form a cycle.
    InvalidDependencySpec,
    /// The configuration or the session's settings are invalid.
    InvalidConfig,
    /// Another run in the workflow has the same `task_key`.
    DuplicateTaskKey,
    /// A model-written prompt tells the child to wait for another agent, but has no `depends_on`.
    DependencyDeclarationRequired,
    /// No run in the workflow has a key that `depends_on` lists.
    DependencyNotFound,
    /// A dependency did not end within `limits.dependency_timeout`.
    DependencyTimeout,
    /// A dependency or a group member did not complete.
    DependencyFailed,
    /// The run cannot be retried, because it has not ended.
    LogicalRunStillRunning,
    /// The run cannot be retried, because it has completed.
    LogicalRunAlreadyCompleted,
    /// No session, run or pending request has the id.
    NotFound,
    /// The route is malformed, unconfigured or unknown to the provider.
    ModelUnavailable,
    /// The route or the runtime lacks a required capability.
    CapabilityUnavailable,
    /// The provider reported a model other than the requested one.
    RouteMismatch,
    /// The provider rejected the credentials.
    AuthForbidden,
    /// The account's plan, quota or balance does not cover the request.
    Entitlement,
    /// The provider's rate limit was exceeded.
    RateLimited,
    /// The conversation exceeds the model's context window.
    ContextOverflow,
    /// The session or the workflow has reached its maximum number of runs.
    ConcurrencyLimit,
    /// A timeout expired.
    Timeout,
    /// The child reported that it did not complete the task.
    TaskFailed,
    /// The child did not state its outcome, even when asked.
    OutcomeUnstated,
    /// `check` failed, or a protected path was changed, `limits.max_checks` times.
    CheckFailed,
    /// The command of `run` or `setup` failed, or a command could not be started.
    CommandFailed,
    /// `fail_if` is true.
    AssertionFailed,
    /// Changes conflict with each other, or with the user's edits.
    MergeConflict,
    /// The child's final answer is empty.
    EmptyResult,
    /// The final answer does not match `output_schema`.
    InvalidOutput,
    /// The final answer reached the provider's output token limit.
    OutputTruncated,
    /// The attempt reached `limits.max_turns`.
    MaxTurns,
    /// The attempt or the session reached a request, tool call, token or cost limit.
    MaxBudget,
    /// A `repeat` reached `max` rounds while `until` was false.
    MaxRounds,
    /// The child repeated tool calls without progress.
    ToolLoop,
    /// The run's gate was denied.
    ApprovalDenied,
    /// The run was cancelled.
    Cancelled,
    /// The process exited before the run ended.
    Interrupted,
    /// The store cannot be opened, read or written.
    PersistenceUnavailable,
    /// Any other failure of the provider or the runtime.
    RuntimeError,
}

impl_display_from_serialize!(Code);

/// The reason that a request was rejected or an attempt did not complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    /// The machine-readable category.
    pub code: Code,
    /// A description of the cause and the remedy.
    pub message: String,
    /// The status code of the provider's HTTP response.
    pub http_status: Option<u16>,
    /// True if the error is transient, so that the same request may succeed later.
    pub retryable: bool,
    /// True if the provider or the route caused the error, so that a task's `fallback` applies.
    #[serde(skip)]
    pub from_provider: bool,
    /// Every validation problem of the rejected tasks. `code` is that of the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

/// A validation problem in one task of a submitted batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The task's 0-based index in the batch.
    pub task: usize,
    /// The invalid field, such as `depends_on`, or `tasks/review/model` in the member `review`.
    pub field: String,
    /// The machine-readable category.
    pub code: Code,
    /// A description of the cause and the remedy.
    pub message: String,
}

impl Error {
    /// Creates an error that is not retryable and is not attributed to the provider.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            http_status: None,
            retryable: false,
            from_provider: false,
            problems: Vec::new(),
        }
    }

    /// Creates an error that is attributed to the provider or the route.
    pub fn from_provider(code: Code, message: impl Into<String>, http_status: Option<u16>) -> Self {
        Self {
            http_status,
            from_provider: true,
            ..Self::new(code, message)
        }
    }

    /// Marks the error as transient.
    pub fn retryable(self) -> Self {
        Self {
            retryable: true,
            ..self
        }
    }

    /// Attributes the error to `field` of the task at `task_index`.
    pub(crate) fn into_problem(self, task_index: usize, field: &str) -> Problem {
        Problem {
            task: task_index,
            field: field.to_owned(),
            code: self.code,
            message: self.message,
        }
    }
}
