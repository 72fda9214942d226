//! Overrides of a session's settings.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use depute_actors::{Permissions, Result, SessionSpec};
use serde::{Deserialize, Serialize};

use crate::error::wrap_error;

/// Overrides of a [`SessionSpec`]. Every field except `attended` has a flag with the same name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionOptions {
    pub permissions: Option<Permissions>,
    /// The tool names to add to `SessionSpec::allow`, which require no approval.
    pub allow: Vec<String>,
    pub runtime: Option<String>,
    /// An absolute path. Required when a session is created.
    pub workspace: Option<PathBuf>,
    /// The maximum number of concurrent runs.
    pub jobs: Option<NonZeroUsize>,
    pub max_requests: Option<u64>,
    pub max_tool_calls: Option<u64>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub background: bool,
    /// True if a user is available to respond to approval requests.
    pub attended: Option<bool>,
}

impl SessionOptions {
    /// Sets an unset `workspace` to the current directory.
    pub fn with_default_workspace(mut self) -> Result<Self> {
        if self.workspace.is_none() {
            let directory = std::env::current_dir()
                .map_err(wrap_error("Cannot determine the current directory"))?;
            self.workspace = Some(directory);
        }

        Ok(self)
    }

    /// Copies the fields that are set into `spec`, and leaves its other fields unchanged.
    pub fn apply_to(self, spec: &mut SessionSpec) {
        spec.permissions = self.permissions.or(spec.permissions);
        spec.allow.retain(|tool| !self.allow.contains(tool));
        spec.allow.extend(self.allow);

        if let Some(runtime) = self.runtime {
            spec.runtime = runtime;
        }
        if let Some(workspace) = self.workspace {
            spec.workspace = workspace;
        }

        spec.slots = self.jobs.map_or(spec.slots, NonZeroUsize::get);
        spec.attended = self.attended.unwrap_or(spec.attended);
        spec.background |= self.background;

        let budget = &mut spec.budget;
        budget.max_requests = self.max_requests.or(budget.max_requests);
        budget.max_tool_calls = self.max_tool_calls.or(budget.max_tool_calls);
        budget.max_tokens = self.max_tokens.or(budget.max_tokens);
        budget.max_cost_usd = self.max_cost_usd.or(budget.max_cost_usd);
    }
}
