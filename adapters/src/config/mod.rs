//! User configuration and built-in defaults. A configuration file is never discovered in the
//! workspace.

mod environment;
mod parser;
mod presets;
mod process_attributes;
mod programs;
mod source;
#[cfg(test)]
mod tests;
mod types;

use depute_actors::Result;

pub use self::environment::{Environment, resolve_state_directory};
pub(crate) use self::presets::{
    OLLAMA_PRESET_NAME, Preset, list_preset_key_variables, list_preset_names,
};
pub use self::process_attributes::{ProcessAttributes, ResourceLimit};
pub use self::programs::Program;
pub use self::source::ConfigSource;
pub use self::types::{Config, McpServerConfig, ProviderConfig, RuntimeConfig, Secrets};

impl Config {
    /// Loads the configuration that the `depute` command uses: the user's file, if it exists, and
    /// the environment of this process.
    pub fn load() -> Result<Self> {
        let environment = Environment::current();
        let source = ConfigSource::read_file(None, &environment)?;
        Self::parse(&source, environment)
    }

    /// Parses the TOML in `text`, with the environment of this process.
    pub fn from_toml(text: &str) -> Result<Self> {
        let source = ConfigSource {
            path: None,
            text: text.to_owned(),
        };
        Self::parse(&source, Environment::current())
    }

    /// Parses `source` with a client's `environment`. The error lists every problem with its line
    /// number.
    pub fn parse(source: &ConfigSource, environment: Environment) -> Result<Self> {
        parser::parse_config(source, environment)
    }
}
