//! The data types that every crate shares. They perform no I/O.

mod action;
mod error;
mod event;
mod id;
mod limits;
mod members;
mod outcome;
mod record;
mod route;
mod run;
mod run_kind;
mod serde_helpers;
mod session;
mod step;
mod task;
mod task_kind;
mod time;
mod usage;
mod view;
mod work;

pub use action::{Access, Action, Permissions, Policy, Request};
pub use error::{Code, Error, Problem, Result};
pub use event::{Event, EventKind};
pub use id::{AttemptId, Cursor, Id, RequestId, RunId, SessionId};
pub use limits::{
    Budget, Limits, MAX_CHECKPOINT_BYTES, MAX_ITEMS, MAX_PREVIEW_BYTES, MAX_PROMPT_BYTES,
    MAX_RETAINED_EVENTS, MAX_ROUNDS, MAX_TOOL_OUTPUT_BYTES, MAX_UNFINISHED_RUNS, MAX_WORKFLOW_RUNS,
    Timeout,
};
pub(crate) use outcome::{ARTIFACT_MISSING, RESULT_CAME_LATE, WORKTREE_NOT_SAVED};
pub use outcome::{
    Artifact, ArtifactKind, Evidence, Finding, Findings, MemberResult, Outcome, Phase, Source,
    Status, Trust, Warning,
};
pub use record::{Admission, Cause, Change, Progress, Record, Role, Start};
pub use route::Route;
pub use run::{Attempt, GATE_REQUEST_NUMBER, Run};
pub(crate) use run_kind::RunKind;
pub use session::{SessionSpec, SessionSummary};
pub use step::{Answer, Ending, Step, StepKey, ToolResult};
pub use task::{AgentTemplate, Capability, CommandApproval, Isolation, Items, Join, Repeat, Task};
pub(crate) use task_kind::NO_MODEL_PROVIDER;
pub use task_kind::TaskKind;
pub use time::{Millis, get_unix_millis};
pub use usage::{MeasurementSource, Price, Usage};
pub use view::{AttemptView, Depth, Provenance, RunDetail, RunView, SessionView, Update};
pub use work::Work;
