//! The core of depute: domain types, pure state machines, actors and the public handles. It
//! performs no network, disk or process I/O.
//!
//! Hosts depend on the `depute` crate, which assembles this one with a store and runtimes.

#![deny(missing_docs)]

mod actors;
mod child;
mod delegation;
mod domain;
mod handle;
mod ports;
mod rules;
pub mod text;

use std::sync::Arc;

pub use actors::retention::RetentionGuard;
pub use async_trait::async_trait;
pub use child::{
    Child, Offer, Pause, RunningTool, Runtime, Services, Terms, Ticket, Tool, ToolCall, ToolSpec,
};
pub use delegation::{Awaited, Begun, Caller, Delegation, Standing, ToolReply};
pub use domain::{
    Access, Action, Admission, AgentTemplate, Answer, Artifact, ArtifactKind, Attempt, AttemptId,
    AttemptView, Budget, Capability, Cause, Change, Code, CommandApproval, Cursor, Depth, Ending,
    Error, Event, EventKind, Evidence, Finding, Findings, GATE_REQUEST_NUMBER, Id, Isolation,
    Items, Join, Limits, MAX_CHECKPOINT_BYTES, MAX_ITEMS, MAX_PREVIEW_BYTES, MAX_PROMPT_BYTES,
    MAX_RETAINED_EVENTS, MAX_ROUNDS, MAX_TOOL_OUTPUT_BYTES, MAX_UNFINISHED_RUNS, MAX_WORKFLOW_RUNS,
    MeasurementSource, MemberResult, Millis, Outcome, Permissions, Phase, Policy, Price, Problem,
    Progress, Provenance, Record, Repeat, Request, RequestId, Result, Role, Route, Run, RunDetail,
    RunId, RunView, SessionId, SessionSpec, SessionSummary, SessionView, Source, Start, Status,
    Step, StepKey, Task, TaskKind, Timeout, ToolResult, Trust, Update, Usage, Warning, Work,
    get_unix_millis,
};
pub use handle::{Exported, Handle, Retry, Session, Watcher};
pub use ports::{
    Agents, Approver, Checkout, CheckoutSpec, ClosedCheckout, CommandResult, CommandStatus,
    Commands, DiffFormat, JournalQuery, LogPage, Projection, Pruned, Snapshot, StepVisitor, Store,
    TaskCommand, Workspaces, Write,
};
pub use rules::admission::validate_tasks;
pub use rules::attempt::journal::loader::{DROPPED_RESULT_PLACEHOLDER, DROPPED_RESULTS_MARK};
#[cfg(feature = "fuzz")]
pub use rules::fuzz;
pub use rules::identity::Identity;
pub use rules::permission::PermissionDecision;

// Defined here because `delegation` depends on `handle`, so `handle` cannot import `delegation`.
impl Handle {
    /// Starts the actors on `store`, and ends the attempts that the previous process left
    /// unfinished.
    pub async fn start(store: Arc<dyn Store>, services: Services) -> Result<Self> {
        Self::start_actors(store, services, delegation::create_parent_tools).await
    }
}
