//! Parses TOML into a [`Config`], collecting every problem instead of stopping at the first.

mod mcp_server;
mod provider;
mod values;

use std::collections::BTreeMap;

use depute_actors::{Code, Result};

use super::environment::Environment;
use super::programs::Program;
use super::source::ConfigSource;
use super::types::{Config, RuntimeConfig};
use crate::document::{Entry, ErrorReport};

const TOP_LEVEL_KEYS: &[&str] = &[
    "default_model",
    "permissions",
    "pass_env",
    "providers",
    "model_aliases",
    "runtimes",
    "mcp_servers",
];

/// Parses `source`, expanding variables from `environment`.
pub(super) fn parse_config(source: &ConfigSource, environment: Environment) -> Result<Config> {
    let file_name = match &source.path {
        Some(path) => path.display().to_string(),
        None => "configuration".to_owned(),
    };
    let mut parser = ConfigParser {
        report: ErrorReport::new(file_name, Code::InvalidConfig),
        environment,
    };

    let root = parser.report.parse_toml(&source.text)?;
    let config = parser.parse_root(&root);
    parser.report.to_result()?;

    Ok(Config {
        path: source.path.clone(),
        environment: parser.environment,
        ..config
    })
}

/// The state of one parse. A method that finds an invalid value adds a problem to `report`, and
/// returns `None` or a default.
struct ConfigParser {
    report: ErrorReport,
    environment: Environment,
}

impl ConfigParser {
    fn parse_root(&mut self, root: &Entry) -> Config {
        let mut config = Config::default();
        for field in self
            .report
            .read_fields(root, "the configuration", TOP_LEVEL_KEYS)
        {
            match &*field.key {
                "default_model" => config.default_model = self.parse_route(field),
                "permissions" => {
                    config.permissions = self.report.read_permissions(field).unwrap_or_default()
                }
                "pass_env" => config.pass_env = self.parse_variable_names(field),
                "providers" => {
                    config.providers =
                        self.parse_map(field, |parser, entry| Some(parser.parse_provider(entry)));
                }
                "model_aliases" => config.model_aliases = self.parse_map(field, Self::parse_route),
                "runtimes" => config.runtimes = self.parse_runtimes(field),
                "mcp_servers" => {
                    config.mcp_servers =
                        self.parse_map(field, |parser, entry| Some(parser.parse_mcp_server(entry)));
                }
                key => unreachable!("`{key}` is not in TOP_LEVEL_KEYS"),
            }
        }
        config
    }

    fn parse_runtimes(&mut self, table: &Entry) -> BTreeMap<String, RuntimeConfig> {
        let runtime_names = Program::ALL.map(|program| program.runtime);

        let mut runtimes = BTreeMap::new();
        for entry in self.report.read_fields(table, "`runtimes`", &runtime_names) {
            let fields = self.collect_section_fields(entry, "a runtime", &["command"]);
            let command = fields.first().and_then(|field| self.parse_command(field));
            runtimes.insert(entry.key.to_string(), RuntimeConfig { command });
        }
        runtimes
    }

    /// Returns the fields of `section` that are in `known_keys`, and reports the others. A
    /// misplaced top-level key and an inline API key get specific messages instead of a spelling
    /// suggestion.
    fn collect_section_fields<'a>(
        &mut self,
        section: &'a Entry,
        description: &str,
        known_keys: &[&str],
    ) -> Vec<&'a Entry> {
        let mut fields = Vec::new();
        for field in self.report.read_map(section) {
            match &*field.key {
                key if known_keys.contains(&key) => fields.push(field),
                key if TOP_LEVEL_KEYS.contains(&key) => {
                    let message =
                        format!("`{key}` is a top-level key. Move it above the first [section].");
                    self.report.add_problem(field.line, message);
                }
                key @ ("api_key" | "key") if known_keys.contains(&"api_key_env") => {
                    let message = format!(
                        "An API key must not be stored in this file. Remove `{key}`, and set \
                         `api_key_env` to the name of an environment variable that holds the key."
                    );
                    self.report.add_problem(field.line, message);
                }
                _ => self.report.add_unknown_key(field, description, known_keys),
            }
        }
        fields
    }

    /// Validates the name of `section`, which becomes part of a route or a tool name.
    fn validate_section_name(&mut self, section: &Entry) {
        let is_allowed = |character: char| character.is_alphanumeric() || "-_.".contains(character);
        if section.key.is_empty() || !section.key.chars().all(is_allowed) {
            self.report.add_type_error::<()>(
                section,
                "renamed: use only letters, digits, `-`, `_` and `.`",
            );
        }
    }

    /// Parses each entry of `table` with `parse_value`, omitting entries that parse to `None`.
    fn parse_map<T>(
        &mut self,
        table: &Entry,
        parse_value: impl Fn(&mut Self, &Entry) -> Option<T>,
    ) -> BTreeMap<String, T> {
        let mut map = BTreeMap::new();
        for entry in self.report.read_map(table) {
            if let Some(value) = parse_value(self, entry) {
                map.insert(entry.key.to_string(), value);
            }
        }
        map
    }
}
