//! The dependencies that a host injects into its sessions.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::runtime::Runtime;
use super::tool::Tool;
use crate::domain::Permissions;
use crate::ports::{Agents, Approver, Commands, Workspaces};

/// A session's injected dependencies, which are never stored: runtimes with their API keys, tools
/// and callbacks.
#[derive(Clone)]
pub struct Services {
    /// The runtimes, by name.
    pub runtimes: BTreeMap<String, Arc<dyn Runtime>>,
    /// Access to working directories and worktrees.
    pub workspaces: Arc<dyn Workspaces>,
    /// The runner of the commands in `run`, `check` and `setup`.
    pub commands: Arc<dyn Commands>,
    /// The source of agent templates.
    pub agents: Arc<dyn Agents>,
    /// The host's own tools.
    pub tools: Vec<Arc<dyn Tool>>,
    /// The callback that decides approval requests.
    pub approver: Option<Arc<dyn Approver>>,
    /// The route of a session that sets no `model`.
    pub default_model: Option<String>,
    /// The profile of a session that sets no `permissions`.
    pub default_permissions: Permissions,
    /// The URLs of each usable provider, joined into one string. They are compared with the stored
    /// URLs to detect a session whose provider now points to another server.
    pub endpoints: BTreeMap<String, String>,
}

impl Services {
    /// Adds `runtime` under `name`, replacing any runtime of that name.
    pub fn with_runtime(mut self, name: &str, runtime: impl Runtime) -> Self {
        self.runtimes.insert(name.to_owned(), Arc::new(runtime));
        self
    }

    /// Adds a tool that children can call.
    pub fn with_tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Sets the callback that decides approval requests.
    pub fn with_approver(mut self, approver: impl Approver) -> Self {
        self.approver = Some(Arc::new(approver));
        self
    }
}
