//! Protection of credentials from children: the path policy, and redaction of provider keys.

mod keys;
mod path_policy;
mod path_rules;
mod printed_keys;
mod redaction;
mod symlinks;
#[cfg(test)]
mod tests;

pub(crate) use keys::{list_key_variables, list_provider_keys};
pub(crate) use path_policy::{FileAccess, PathPolicy, SandboxKind, SandboxPolicy};
pub(crate) use path_rules::is_secret_name;
pub(crate) use printed_keys::register_printed_key;
pub(crate) use redaction::KeyRedactor;
pub(crate) use symlinks::resolve_symlinks;
