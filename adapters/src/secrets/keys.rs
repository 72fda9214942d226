//! The provider keys that a configuration contains or refers to.

use crate::config::{Config, list_preset_key_variables};

/// Minimum length of a key. A shorter value is a placeholder for a server without authentication,
/// and may be an ordinary word.
pub(super) const MIN_KEY_BYTES: usize = 12;

/// A header whose name contains one of these substrings is treated as a credential.
const CREDENTIAL_HEADER_SUBSTRINGS: [&str; 4] = ["auth", "key", "token", "secret"];

/// Returns the provider keys in the client's environment and in credential headers of `config`.
pub(crate) fn list_provider_keys(config: &Config) -> Vec<String> {
    let variable_values = list_key_variables(config)
        .filter_map(|name| config.environment.get(name))
        .map(str::trim);

    // The last word of a header value excludes a scheme such as `Bearer`.
    let header_values = config
        .providers
        .values()
        .flat_map(|provider| provider.headers.iter())
        .filter(|(name, _)| is_credential_header(name))
        .filter_map(|(_, value)| value.split(' ').next_back());

    variable_values
        .chain(header_values)
        .filter(|key| key.len() >= MIN_KEY_BYTES)
        .map(str::to_owned)
        .collect()
}

/// Returns the names of the environment variables that configured and preset providers read keys
/// from.
pub(crate) fn list_key_variables(config: &Config) -> impl Iterator<Item = &str> {
    let configured_names = config
        .providers
        .values()
        .filter_map(|provider| provider.api_key_env.as_deref());

    // The closure shortens `'static` to the lifetime of `config`.
    let preset_names = list_preset_key_variables().map(|name| -> &str { name });

    configured_names.chain(preset_names)
}

fn is_credential_header(name: &str) -> bool {
    let name = name.to_lowercase();
    CREDENTIAL_HEADER_SUBSTRINGS
        .iter()
        .any(|substring| name.contains(substring))
}
