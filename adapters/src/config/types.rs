//! The parsed configuration.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;

use depute_actors::{Permissions, Price};
use serde_json::{Map, Value};

use super::environment::Environment;

/// The user's settings, and the environment that API keys are read from.
/// `docs/configuration.md` describes the file format.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// The default route of a session.
    pub default_model: Option<String>,
    /// The default permission profile of a session.
    pub permissions: Permissions,
    /// The environment variables that children inherit in addition to the default allowlist.
    pub pass_env: Vec<String>,
    /// Custom providers, and overrides of built-in providers, by name.
    pub providers: BTreeMap<String, ProviderConfig>,
    /// The route for each model alias in agent files, such as `sonnet`.
    pub model_aliases: BTreeMap<String, String>,
    /// The settings of the `claude-code` and `codex` runtimes, by runtime name.
    pub runtimes: BTreeMap<String, RuntimeConfig>,
    /// MCP servers by name. Children see their tools as `mcp__NAME__TOOL`.
    pub mcp_servers: BTreeMap<String, McpServerConfig>,
    /// The path of the configuration file. Children are denied access to this file.
    pub path: Option<PathBuf>,
    /// The client's environment variables.
    pub environment: Environment,
}

/// A `[providers.NAME]` table. Unset fields default to the provider's preset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderConfig {
    /// The built-in provider to take defaults and the dialect from. Default: the built-in provider
    /// with the same name, if any.
    pub preset: Option<String>,
    /// The base URL of `/chat/completions`, without a trailing slash.
    pub chat_url: Option<String>,
    /// The base URL of `/responses`, without a trailing slash.
    pub responses_url: Option<String>,
    /// The base URL of `/v1/messages`, without a trailing slash.
    pub messages_url: Option<String>,
    /// The name of the environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// A shell command that prints the API key.
    pub api_key_command: Option<String>,
    /// The available models. Default: the provider's model listing.
    pub models: Option<Vec<String>>,
    /// For each model, the other names that the provider may report for that model.
    pub reports_as: BTreeMap<String, Vec<String>>,
    /// Token prices by model.
    pub prices: BTreeMap<String, Price>,
    /// The headers to add to every request, with `${VARIABLE}` expanded.
    pub headers: Secrets,
    /// The fields to merge into every request body.
    pub extra_body: Map<String, Value>,
    /// Whether to enable the provider's hosted web search.
    pub hosted_search: Option<bool>,
    /// The maximum number of concurrent requests.
    pub max_concurrent: Option<usize>,
    /// If true, background sessions may not use the provider.
    pub interactive_only: Option<bool>,
    /// The context window of the provider's models, in tokens.
    pub context_window: Option<u64>,
    /// The maximum number of output tokens in one response.
    pub max_output_tokens: Option<u64>,
}

/// A `[runtimes.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuntimeConfig {
    /// The program's path, or a name to look up in `PATH`. Default: `claude` or `codex`.
    pub command: Option<String>,
}

/// An `[mcp_servers.NAME]` table, with `${VARIABLE}` expanded. Exactly one of `command` and `url`
/// is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct McpServerConfig {
    /// The executable of a server that uses the stdio transport.
    pub command: Option<String>,
    /// The arguments of `command`.
    pub args: Vec<String>,
    /// The environment variables to set for `command`.
    pub env: Secrets,
    /// The URL of a server that uses the streamable HTTP transport.
    pub url: Option<String>,
    /// The headers to send to `url`.
    pub headers: Secrets,
}

/// A map of headers or environment variables whose values may be secret. `Debug` shows only the
/// names.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Secrets(pub BTreeMap<String, String>);

impl Deref for Secrets {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}
