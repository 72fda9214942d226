//! The source of agent templates.

use std::path::Path;

use crate::domain::{AgentTemplate, Result};

/// Looks up agent files.
pub trait Agents: Send + Sync + 'static {
    /// Returns the template called `name` that is visible from `workspace`.
    fn find(&self, workspace: &Path, name: &str) -> Result<AgentTemplate>;

    /// Lists the templates that a parent model can select in a workspace.
    fn all(&self, _workspace: &Path) -> Vec<AgentTemplate> {
        Vec::new()
    }
}
