//! A session's settings and its summary.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::action::Permissions;
use super::id::{Cursor, SessionId};
use super::limits::Budget;
use super::outcome::Status;
use super::record::{Change, Record};
use super::time::Millis;
use super::usage::Usage;

/// A session has the first of these statuses that any of its runs has, or else `Completed`.
const STATUS_PRECEDENCE: [Status; 5] = [
    Status::Running,
    Status::Failed,
    Status::TimedOut,
    Status::Cancelled,
    Status::Partial,
];

/// A session's settings. They are stored with the session, so they never contain an API key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionSpec {
    /// The display name in listings.
    pub name: Option<String>,
    /// The working directory of children. Default: the current directory.
    pub workspace: PathBuf,
    /// The runtime of tasks that set none. Default: `native`.
    pub runtime: String,
    /// The route of tasks that set none. Default: the configuration's `default_model`.
    pub model: Option<String>,
    /// The allowlist of tools for children. Default: all tools.
    pub tools: Option<Vec<String>>,
    /// The permission profile. Default: the configuration's `permissions`.
    pub permissions: Option<Permissions>,
    /// Pre-approved tools.
    pub allow: Vec<String>,
    /// True if the host resolves approval requests by id. If false and there is no approver,
    /// requests are denied immediately.
    pub attended: bool,
    /// The maximum number of concurrently executing runs. Default: 8.
    pub slots: usize,
    /// The resource limits of the whole session.
    pub budget: Budget,
    /// True if the session is non-interactive, so that `interactive_only` providers are rejected.
    pub background: bool,
    /// The value of `inputs` in templates and expressions.
    pub inputs: Map<String, Value>,
    /// Each provider's URLs when the session was created. depute sets this field, and does not
    /// continue the session if the URLs change. Clear `endpoints` when attaching to accept the new
    /// URLs.
    pub endpoints: BTreeMap<String, String>,
    /// Host-defined metadata.
    pub labels: BTreeMap<String, String>,
}

impl Default for SessionSpec {
    fn default() -> Self {
        Self {
            name: None,
            workspace: PathBuf::from("."),
            runtime: "native".to_owned(),
            model: None,
            tools: None,
            permissions: None,
            allow: Vec::new(),
            attended: false,
            slots: 8,
            budget: Budget::default(),
            background: false,
            inputs: Map::new(),
            endpoints: BTreeMap::new(),
            labels: BTreeMap::new(),
        }
    }
}

/// A session's aggregate state, as shown in listings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionSummary {
    /// The session's id.
    pub session_id: SessionId,
    /// The session's display name.
    pub name: Option<String>,
    /// The aggregate status of all runs.
    pub status: Status,
    /// The time at which the session was created.
    pub created_at: Millis,
    /// The latest timestamp among its records.
    pub updated_at: Millis,
    /// The cursor of its latest record.
    pub cursor: Cursor,
    /// The number of runs with each status.
    pub counts: BTreeMap<Status, u32>,
    /// The highest run number allocated.
    pub last_run: u32,
    /// The total usage of its ended attempts.
    pub usage: Usage,
    /// The number of unresolved approval requests.
    pub pending_requests: u32,
}

impl SessionSummary {
    /// Creates the summary of a session that has no records.
    pub fn new(session_id: SessionId, created_at: Millis) -> Self {
        Self {
            session_id,
            name: None,
            status: Status::Completed,
            created_at,
            updated_at: created_at,
            cursor: 0,
            counts: BTreeMap::new(),
            last_run: 0,
            usage: Usage::default(),
            pending_requests: 0,
        }
    }

    /// Applies the session's next `record`. Afterwards, `self.cursor` is that record's cursor.
    pub fn apply_record(&mut self, record: &Record) {
        self.cursor += 1;
        self.updated_at = self.updated_at.max(record.at);
        self.last_run = self.last_run.max(record.attempt.run.number);

        match &record.change {
            Change::Admitted(_) => self.update_counts(None, Status::Running),
            Change::Requeued { after, .. } => self.update_counts(Some(*after), Status::Running),
            Change::Ended(outcome) => {
                self.usage += outcome.usage;
                self.update_counts(Some(Status::Running), outcome.status);
            }
            _ => {}
        }
    }

    /// Moves one run from `old_status` to `new_status`, and recomputes the aggregate status.
    fn update_counts(&mut self, old_status: Option<Status>, new_status: Status) {
        *self.counts.entry(new_status).or_default() += 1;
        if let Some(count) = old_status.and_then(|status| self.counts.get_mut(&status)) {
            *count -= 1;
        }
        self.counts.retain(|_, count| *count > 0);

        self.status = STATUS_PRECEDENCE
            .into_iter()
            .find(|status| self.counts.contains_key(status))
            .unwrap_or(Status::Completed);
    }
}
