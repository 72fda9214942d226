//! The configuration that all tools of one client share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::{Config, Environment, McpServerConfig};
use crate::process::Launcher;
use crate::secrets::{KeyRedactor, PathPolicy};

pub(super) struct ToolContext {
    pub environment: Environment,
    pub launcher: Launcher,
    pub path_policy: Arc<PathPolicy>,
    pub redactor: KeyRedactor,
    pub mcp_servers: BTreeMap<String, McpServerConfig>,
}

impl ToolContext {
    pub fn new(config: &Config, state_directory: PathBuf) -> Self {
        Self {
            environment: config.environment.clone(),
            launcher: Launcher::new(config, &state_directory),
            path_policy: Arc::new(PathPolicy::new(config, state_directory)),
            redactor: KeyRedactor::new(config),
            mcp_servers: config.mcp_servers.clone(),
        }
    }
}
