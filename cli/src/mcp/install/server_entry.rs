//! The settings with which an MCP client starts the server.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use depute_actors::Result;
use depute_adapters::process::list_required_variables;

use crate::error::wrap_error;
use crate::protocol::ClientContext;

/// The key of the server's entry in a client's configuration.
pub const SERVER_NAME: &str = "depute";
/// The client's timeout for a tool call. The value exceeds the server's own timeout (110 s), so
/// that the user can respond to an approval request during a call.
pub const TOOL_TIMEOUT_SECONDS: i64 = 3_600;

/// The environment variables that depute reads in addition to API keys.
const BUILT_IN_VARIABLES: [&str; 15] = [
    "DEPUTE_HOME",
    "DEPUTE_CONFIG",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "OLLAMA_HOST",
    "SSL_CERT_FILE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
];

/// The contents of the server's entry: paths and variable names, never an API key.
pub struct ServerEntry {
    /// The path of this executable.
    pub command: String,
    /// The variables to set, as pairs of a name and an absolute path.
    pub path_variables: Vec<(&'static str, String)>,
    /// The names of the variables to forward, for a client that forwards only listed variables.
    pub forwarded_variables: BTreeSet<String>,
}

impl ServerEntry {
    /// Builds an entry that starts the server with the state directory and configuration file of
    /// `context`.
    pub fn from_context(context: &ClientContext) -> Result<Self> {
        Ok(Self {
            command: convert_path_to_string(std::env::current_exe())?,
            path_variables: collect_path_variables(context)?,
            forwarded_variables: collect_forwarded_variables(context)?,
        })
    }
}

fn collect_path_variables(context: &ClientContext) -> Result<Vec<(&'static str, String)>> {
    let mut variables = Vec::new();

    if let Some(home) = context.environment.get("DEPUTE_HOME") {
        let path = convert_path_to_string(std::path::absolute(home))?;
        variables.push(("DEPUTE_HOME", path));
    }

    let has_custom_config =
        context.config_is_explicit || context.environment.get("DEPUTE_CONFIG").is_some();
    if has_custom_config && let Some(config_path) = &context.config.path {
        let path = convert_path_to_string(std::path::absolute(config_path))?;
        variables.push(("DEPUTE_CONFIG", path));
    }

    Ok(variables)
}

fn collect_forwarded_variables(context: &ClientContext) -> Result<BTreeSet<String>> {
    let environment = &context.environment;
    let mut names: BTreeSet<String> = list_required_variables(&context.parse_config()?).collect();
    names.extend(BUILT_IN_VARIABLES.map(str::to_owned));

    // The variables that the configuration references as `${NAME}` or `${NAME:-default}`.
    for reference in context.config.text.split("${").skip(1) {
        if let Some(name) = reference.split(['}', ':']).next()
            && environment.get(name).is_some()
        {
            names.insert(name.to_owned());
        }
    }

    for (name, _) in environment.iter() {
        if name.starts_with("OTEL_") {
            names.insert(name.to_owned());
        }
    }

    Ok(names)
}

fn convert_path_to_string(path: io::Result<PathBuf>) -> Result<String> {
    let text = path.and_then(|path| {
        path.into_string()
            .map_err(|path| io::Error::other(format!("{} is not UTF-8", path.display())))
    });

    text.map_err(wrap_error("Cannot write a path to the configuration"))
}
