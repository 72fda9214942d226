//! Permission profiles, tool actions and approval requests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::id::RequestId;
use super::serde_helpers::impl_display_from_serialize;

/// A permission profile, from most to least restrictive. See `docs/permissions.md`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[expect(
    missing_docs,
    reason = "variant docs turn the schema's `enum` into `oneOf`"
)]
pub enum Permissions {
    ReadOnly,
    #[default]
    Ask,
    Edit,
    Full,
}

impl_display_from_serialize!(Permissions);

/// The category of operation that a tool performs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reads the workspace or stored results, or runs the provider's search.
    Read,
    /// Fetches a URL.
    Fetch,
    /// Writes to the workspace.
    Write,
    /// Runs a command.
    Shell {
        /// True if the command runs inside the OS sandbox.
        sandboxed: bool,
    },
    /// Calls an MCP server or a host tool.
    External {
        /// True if the tool is declared to have no side effect.
        read_only: bool,
    },
    /// Starts, awaits or cancels runs. Only a parent model has such tools.
    Delegate,
}

impl Access {
    /// True if the operation may not be idempotent.
    pub fn has_side_effect(self) -> bool {
        !matches!(
            self,
            Self::Read | Self::Fetch | Self::External { read_only: true }
        )
    }

    /// True if the operation may modify the workspace.
    pub fn may_modify_workspace(self) -> bool {
        matches!(self, Self::Write | Self::Shell { .. })
    }
}

/// A planned tool call, described for the permission rules and for the user who approves it.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    /// The tool's name, as matched by `--allow`.
    pub tool: String,
    /// The category of the operation.
    pub access: Access,
    /// The path, URL or command, on one line.
    pub summary: String,
    /// The complete command, diff or arguments.
    pub detail: String,
    /// The reason that the call requires approval under every profile except `full`, such as
    /// "is outside the workspace".
    pub sensitive: Option<String>,
}

impl Action {
    /// Creates an action with an empty `detail` and no `sensitive` reason.
    pub fn new(tool: impl Into<String>, access: Access, summary: impl Into<String>) -> Self {
        Self {
            tool: tool.into(),
            access,
            summary: summary.into(),
            detail: String::new(),
            sensitive: None,
        }
    }
}

/// An approval request, for a tool call or for a task's gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The id with which the request is approved or denied.
    #[serde(rename = "request_id")]
    pub id: RequestId,
    /// The display name of the requesting run.
    pub agent_name: String,
    /// The tool's name, or `None` for a gate.
    pub tool: Option<String>,
    /// A one-line description.
    pub summary: String,
    /// The complete command, diff, arguments or gate text.
    pub detail: String,
}

/// A run's effective permissions: those of its session, restricted by its task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Policy {
    /// The run's profile.
    pub permissions: Permissions,
    /// The session's profile, which is never more restrictive than `permissions`.
    pub session_permissions: Permissions,
    /// Pre-approved tools.
    pub allow: Vec<String>,
    /// Allowlists. A tool is available only if it matches every list.
    pub tool_lists: Vec<Vec<String>>,
    /// Tools that are unavailable regardless of `tool_lists`.
    pub disallowed_tools: Vec<String>,
}
