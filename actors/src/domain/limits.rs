//! Fixed size limits, and the configurable limits of attempts and sessions.

use std::borrow::Cow;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The maximum size of a prompt or a system prompt after template rendering.
pub const MAX_PROMPT_BYTES: usize = 8 << 20;
/// The maximum number of runs in one workflow or one call.
pub const MAX_WORKFLOW_RUNS: usize = 100_000;
/// The maximum number of unfinished runs in one session.
pub const MAX_UNFINISHED_RUNS: usize = 200_000;
/// The maximum length of a `for_each` list.
pub const MAX_ITEMS: usize = 20_000;
/// The maximum value of `repeat.max`.
pub const MAX_ROUNDS: u32 = 1_000;
/// The maximum retained size of one tool call's output.
pub const MAX_TOOL_OUTPUT_BYTES: usize = 32 << 20;
/// The maximum size of a checkpoint, which stores the tail of a running attempt's text.
pub const MAX_CHECKPOINT_BYTES: usize = 64 << 10;
/// The maximum size of a `summary` at [`Depth::Preview`](super::Depth::Preview).
pub const MAX_PREVIEW_BYTES: usize = 200;
/// The number of events that the store retains per attempt, excluding approval events.
pub const MAX_RETAINED_EVENTS: usize = 200;

const MAX_TIMEOUT: Duration = Duration::from_hours(365 * 24);

/// A duration, written as `90s`, `2m 30s` or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout(pub Duration);

/// Resource limits of one attempt. An unset limit has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Maximum model turns. Default 30.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    /// Maximum tool calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tool_calls: Option<u64>,
    /// Maximum provider requests, including retries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_requests: Option<u64>,
    /// Maximum sum of input and output tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    /// Maximum cost in US dollars, as reported or else as estimated from `prices`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    /// Maximum retries of a request after a transient error. Default 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_retries: Option<u32>,
    /// Maximum failures of `check`, including changes to `protected_paths`. Default 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_checks: Option<u32>,
    /// Timeout for inactivity. Default 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout: Option<Timeout>,
    /// Timeout for one tool call or command. Default 6m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_timeout: Option<Timeout>,
    /// Timeout for the attempt's total execution time. Default 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hard_timeout: Option<Timeout>,
    /// Timeout for the approval of a tool call. Default 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_timeout: Option<Timeout>,
    /// Timeout for dependencies to end. Default 30m, or none if submitted in the same call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependency_timeout: Option<Timeout>,
}

/// Resource limits of a session, summed over all its attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Maximum tool calls.
    pub max_tool_calls: Option<u64>,
    /// Maximum provider requests, including retries.
    pub max_requests: Option<u64>,
    /// Maximum sum of input and output tokens.
    pub max_tokens: Option<u64>,
    /// Maximum cost in US dollars, as reported or else as estimated from `prices`.
    pub max_cost_usd: Option<f64>,
}

impl Limits {
    /// Returns `max_turns`, or its default.
    pub fn get_max_turns(&self) -> u32 {
        self.max_turns.unwrap_or(30)
    }

    /// Returns `request_retries`, or its default.
    pub fn get_request_retries(&self) -> u32 {
        self.request_retries.unwrap_or(3)
    }

    /// Returns `max_checks`, or its default.
    pub fn get_max_checks(&self) -> u32 {
        self.max_checks.unwrap_or(3)
    }

    /// Returns `idle_timeout`, or its default.
    pub fn get_idle_timeout(&self) -> Duration {
        resolve_timeout(self.idle_timeout, Duration::from_mins(5))
    }

    /// Returns `tool_timeout`, or its default.
    pub fn get_tool_timeout(&self) -> Duration {
        resolve_timeout(self.tool_timeout, Duration::from_mins(6))
    }

    /// Returns `hard_timeout`, or its default.
    pub fn get_hard_timeout(&self) -> Duration {
        resolve_timeout(self.hard_timeout, Duration::from_mins(30))
    }

    /// Returns `approval_timeout`, or its default.
    pub fn get_approval_timeout(&self) -> Duration {
        resolve_timeout(self.approval_timeout, Duration::from_mins(30))
    }

    /// Returns `dependency_timeout`, or its default for dependencies submitted in another call.
    pub fn get_dependency_timeout(&self) -> Duration {
        resolve_timeout(self.dependency_timeout, Duration::from_mins(30))
    }

    /// Returns the four limits that also exist at session level.
    pub fn to_budget(&self) -> Budget {
        Budget {
            max_tool_calls: self.max_tool_calls,
            max_requests: self.max_requests,
            max_tokens: self.max_tokens,
            max_cost_usd: self.max_cost_usd,
        }
    }
}

impl Budget {
    /// True if any limit is set.
    pub fn has_limit(&self) -> bool {
        *self != Self::default()
    }
}

fn resolve_timeout(timeout: Option<Timeout>, default: Duration) -> Duration {
    timeout.map_or(default, |timeout| timeout.0)
}

impl From<Duration> for Timeout {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl Serialize for Timeout {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match parse_duration(&value) {
            Some(duration) if !duration.is_zero() && duration <= MAX_TIMEOUT => Ok(Self(duration)),
            _ => Err(serde::de::Error::custom(format!(
                "{value} is not a duration greater than 0 and at most 1 year, such as 90s or 5m"
            ))),
        }
    }
}

fn parse_duration(value: &Value) -> Option<Duration> {
    match value {
        Value::String(text) => humantime::parse_duration(text).ok(),
        _ => Duration::try_from_secs_f64(value.as_f64()?).ok(),
    }
}

impl JsonSchema for Timeout {
    fn schema_name() -> Cow<'static, str> {
        "Timeout".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": ["string", "number"],
            "description": "A duration such as 90s or 2m 30s, or a number of seconds",
        })
    }
}
