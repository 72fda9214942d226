//! The services that an external runtime uses, for one configuration.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use depute_actors::{Result, Route};
use tokio::process::Command;

use super::account::list_account_routes;
use super::gateway::Gateway;
use super::routes::{build_missing_format_error, find_missing_format};
use super::storage::ConversationDirectory;
use crate::config::{Config, Program};
use crate::process::Launcher;
use crate::provider::{Provider, ProviderRegistry};
use crate::tools::ToolFactory;

/// The configuration and services that all attempts of an external runtime share.
#[derive(Clone)]
pub(crate) struct RuntimeContext {
    pub config: Arc<Config>,
    pub state_directory: Arc<Path>,
    pub providers: ProviderRegistry,
    pub tool_factory: ToolFactory,
    pub gateway: Gateway,
}

impl RuntimeContext {
    pub fn create_launcher(&self) -> Launcher {
        Launcher::new(&self.config, &self.state_directory)
    }

    /// Returns the provider of `route`, or `None` for an account route of `program`.
    pub(super) fn resolve_provider(
        &self,
        program: &Program,
        route: &Route,
    ) -> Result<Option<&Provider>> {
        if route.provider == program.account {
            return Ok(None);
        }

        let provider = self.providers.get(&route.provider)?;
        let Some(api_format) = find_missing_format(program, provider.list_api_formats()) else {
            return Ok(Some(provider));
        };

        let valid_routes = self
            .providers
            .format_valid_routes(|provider| is_compatible(program, provider));
        let mut error = build_missing_format_error(program, provider.name(), api_format);
        error.message += &format!(" Valid routes: {valid_routes}.");
        Err(error)
    }

    /// Lists the routes that a parent model can select for `program`.
    pub(super) async fn list_routes(&self, program: &Program) -> Vec<Route> {
        let mut routes = self
            .providers
            .list_routes(|provider| is_compatible(program, provider))
            .await;
        if let Some(account_routes) = list_account_routes(program, &self.config) {
            routes.extend(account_routes);
        }
        routes
    }

    /// Opens or creates the directory in which `program` saves the conversations of the attempt or
    /// session `id`.
    pub fn open_conversation_directory(
        &self,
        program: &Program,
        id: impl Display,
    ) -> Result<ConversationDirectory> {
        let name = format!("{}-{id}", program.runtime);
        ConversationDirectory::open(&self.state_directory, &name)
            .map_err(|error| program.build_directory_error(&self.state_directory, error))
    }

    /// Adds the gateway's address to `no_proxy` in the environment of `command`.
    pub fn bypass_proxy(&self, command: &mut Command) {
        let environment = &self.config.environment;
        let hosts = match environment.get("no_proxy").or(environment.get("NO_PROXY")) {
            Some(user_hosts) => format!("{user_hosts},127.0.0.1"),
            None => "127.0.0.1".to_owned(),
        };
        command.env("no_proxy", &hosts).env("NO_PROXY", &hosts);
    }
}

fn is_compatible(program: &Program, provider: &Provider) -> bool {
    find_missing_format(program, provider.list_api_formats()).is_none()
}
