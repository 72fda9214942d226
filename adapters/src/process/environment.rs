//! The environment variables of spawned programs, and program lookup on `PATH`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::secrets::{list_key_variables, list_provider_keys};

/// The user, locale, toolchain, certificate and proxy variables that every program inherits. A
/// trailing `*` matches any suffix.
const ALLOWED_VARIABLES: &str = "HOME USER LOGNAME SHELL TERM TZ TMPDIR LANG LANGUAGE LC_* \
    XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH \
    GOROOT JAVA_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION NVM_DIR VOLTA_HOME SDKROOT \
    DEVELOPER_DIR PKG_CONFIG_PATH SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    REQUESTS_CA_BUNDLE HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy \
    no_proxy";

const DEFAULT_SEARCH_PATH: &str = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin";

/// Returns the environment for spawned programs: `PATH`, and the variables that are allow-listed
/// or in `config.pass_env`, except those that contain a provider key.
pub(super) fn build_child_environment(config: &Config) -> BTreeMap<String, String> {
    let keys = list_provider_keys(config);
    let contains_key = |name: &str, value: &str| {
        list_key_variables(config).any(|key_variable| key_variable == name)
            || keys.iter().any(|key| value.contains(key))
    };

    let mut variables: BTreeMap<String, String> = config
        .environment
        .iter()
        .filter(|(name, value)| is_allowed_variable(config, name) && !contains_key(name, value))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    variables.insert("PATH".to_owned(), build_search_path(config));
    variables
}

/// Returns the names of the variables that contain provider keys or that spawned programs inherit.
/// A program that starts depute with a filtered environment must forward these variables.
pub fn list_required_variables(config: &Config) -> impl Iterator<Item = String> {
    let explicit_names = config
        .pass_env
        .iter()
        .map(String::as_str)
        .filter(|name| !name.ends_with('*'));

    list_key_variables(config)
        .chain(explicit_names)
        .map(str::to_owned)
        .chain(build_child_environment(config).into_keys())
}

/// Returns the executable for `command`, which is an absolute path or a name on the client's
/// `PATH`. Does not run the executable.
pub fn find_program(command: &str, config: &Config) -> Option<PathBuf> {
    let search_path = if command.contains('/') {
        "/"
    } else {
        config.environment.get("PATH").unwrap_or_default()
    };

    list_absolute_entries(search_path)
        .map(|directory| Path::new(directory).join(command))
        .find(|path| is_executable_file(path))
}

fn is_executable_file(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

fn is_allowed_variable(config: &Config, name: &str) -> bool {
    let mut patterns = ALLOWED_VARIABLES
        .split(' ')
        .chain(config.pass_env.iter().map(String::as_str));

    patterns.any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    })
}

fn build_search_path(config: &Config) -> String {
    let search_path = config.environment.get("PATH").unwrap_or_default();
    let directories: Vec<&str> = list_absolute_entries(search_path).collect();

    if directories.is_empty() {
        DEFAULT_SEARCH_PATH.to_owned()
    } else {
        directories.join(":")
    }
}

/// Omits the relative entries of `search_path`, which would resolve to programs in the workspace.
fn list_absolute_entries(search_path: &str) -> impl Iterator<Item = &str> {
    search_path
        .split(':')
        .filter(|directory| directory.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ProviderConfig;

    #[test]
    fn child_environment_has_allowed_variables_and_no_keys() {
        let provider = ProviderConfig {
            api_key_env: Some("MY_KEY".into()),
            ..ProviderConfig::default()
        };
        let variables = [
            ("PATH", ".:/bin::node_modules/.bin:/usr/bin"),
            ("LC_TIME", "de_DE"),
            ("MY_DATABASE", "local"),
            ("MY_KEY", "sk-0123456789abcdef"),
            ("MY_HEADER", "Bearer sk-0123456789abcdef"),
            ("AWS_SECRET_ACCESS_KEY", "unlisted"),
        ];
        let config = Config {
            pass_env: vec!["MY_*".into()],
            providers: [("acme".to_owned(), provider)].into(),
            environment: variables.into_iter().collect(),
            ..Config::default()
        };

        let assignments: Vec<_> = build_child_environment(&config)
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();

        assert_eq!(
            assignments,
            ["LC_TIME=de_DE", "MY_DATABASE=local", "PATH=/bin:/usr/bin"]
        );
    }
}
