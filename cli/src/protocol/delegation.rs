//! The bodies of the `/api/delegation` endpoints, which the MCP server calls.

use depute_actors::{Awaited, Begun, Caller, SessionId, Standing};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::context::ClientContext;
use super::options::SessionOptions;

/// Identifies the parent model and its session. If `session_id` is not a stored session, a new
/// session is created from `name`, `model` and `options`.
#[derive(Serialize, Deserialize)]
pub struct Delegator {
    pub context: ClientContext,
    pub session_id: Option<SessionId>,
    pub name: Option<String>,
    pub model: Option<String>,
    /// `options.workspace` is required.
    pub options: SessionOptions,
    pub caller: Caller,
}

/// The body of `POST /api/delegation`.
#[derive(Serialize, Deserialize)]
pub struct DelegationCallRequest {
    pub delegator: Delegator,
    pub tool: String,
    pub arguments: Value,
}

/// The response of `POST /api/delegation`.
#[derive(Serialize, Deserialize)]
pub struct DelegationCallResponse {
    /// `None` until the session is stored, which happens with its first run.
    pub session_id: Option<SessionId>,
    #[serde(rename = "begun")]
    pub outcome: Begun,
}

/// The body of `POST /api/delegation/{finish,standing,abandon}`.
#[derive(Serialize, Deserialize)]
pub struct DelegationWaitRequest {
    pub delegator: Delegator,
    pub awaited: Awaited,
    /// The previous response of `/api/delegation/standing`. Other endpoints ignore this field.
    #[serde(rename = "seen")]
    pub previous_progress: Option<Standing>,
}
