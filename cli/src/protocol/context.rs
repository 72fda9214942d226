//! The configuration and environment that a client sends with its requests.

use std::path::Path;

use depute_actors::{Error, Result};
use depute_adapters::config::{Config, ConfigSource, Environment, ProcessAttributes};
use serde::{Deserialize, Serialize};

/// A client's configuration and environment variables. They contain API keys, so the daemon never
/// writes them to disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "RawClientContext")]
pub struct ClientContext {
    pub config: ConfigSource,
    /// True if `--config` named the file. `config` then replaces a stored session's configuration.
    #[serde(rename = "config_is_chosen")]
    pub config_is_explicit: bool,
    pub environment: Environment,
    /// The attributes that the client's children get. If `None`, they inherit the daemon's.
    pub process: Option<ProcessAttributes>,
}

/// A [`ClientContext`] as it is deserialized, with `config` optional.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RawClientContext {
    config: Option<ConfigSource>,
    #[serde(rename = "config_is_chosen")]
    config_is_explicit: bool,
    environment: Environment,
    process: Option<ProcessAttributes>,
}

impl TryFrom<RawClientContext> for ClientContext {
    type Error = Error;

    fn try_from(raw: RawClientContext) -> Result<Self> {
        // A missing `config` defaults to the user's file. With an empty configuration, an API key
        // that is intended for a proxy would be sent to the preset's host.
        let config = match raw.config {
            Some(config) => config,
            None => ConfigSource::read_file(None, &raw.environment)?,
        };

        Ok(Self {
            config,
            config_is_explicit: raw.config_is_explicit,
            environment: raw.environment,
            process: raw.process,
        })
    }
}

impl ClientContext {
    /// Loads the context of this process. `config_path` is the value of `--config`.
    pub fn load(config_path: Option<&Path>) -> Result<Self> {
        let environment = Environment::current();

        Ok(Self {
            config: ConfigSource::read_file(config_path, &environment)?,
            config_is_explicit: config_path.is_some(),
            environment,
            process: Some(ProcessAttributes::current()),
        })
    }

    /// Parses `config` with the variables in `environment`.
    pub fn parse_config(&self) -> Result<Config> {
        let environment = self.environment.clone();
        Config::parse(
            &self.config,
            environment.with_process_attributes(self.process.clone()),
        )
    }
}
