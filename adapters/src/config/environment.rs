//! A client's environment variables, and the directories derived from them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use depute_actors::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use super::process_attributes::ProcessAttributes;

/// A snapshot of a client's environment variables. `Debug` shows only their names.
///
/// One daemon serves many clients, so variables are read from here and never from `std::env`.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    /// `None` if children inherit the attributes of this process.
    #[serde(skip)]
    process_attributes: Option<ProcessAttributes>,
}

impl Environment {
    /// Captures the variables of this process, skipping any that are not valid UTF-8.
    pub fn current() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// Returns the value of the variable `name`, or `None` if it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// Sets the variable `name` to `value`.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Sets the attributes of the client's process, for a client other than this process.
    #[doc(hidden)]
    pub fn with_process_attributes(mut self, attributes: Option<ProcessAttributes>) -> Self {
        self.process_attributes = attributes;
        self
    }

    pub(crate) fn process_attributes(&self) -> Option<&ProcessAttributes> {
        self.process_attributes.as_ref()
    }

    /// Iterates over all names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns the user's home directory, if `HOME` is an absolute path.
    pub fn get_home_directory(&self) -> Option<PathBuf> {
        self.get_absolute_path("HOME")
    }

    /// Returns the `depute` subdirectory of the XDG base directory in `variable`. The default base
    /// directory is `default_base`, relative to the home directory.
    pub(super) fn resolve_xdg_directory(
        &self,
        variable: &str,
        default_base: &str,
    ) -> Option<PathBuf> {
        let base_directory = match self.get_absolute_path(variable) {
            Some(directory) => directory,
            None => self.get_home_directory()?.join(default_base),
        };
        Some(base_directory.join("depute"))
    }

    /// Returns the value of `variable` if it is an absolute path. A relative path would resolve
    /// inside the workspace, whose files must never be read as configuration.
    fn get_absolute_path(&self, variable: &str) -> Option<PathBuf> {
        self.get(variable)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    }
}

/// Returns the state directory, without creating it: `DEPUTE_HOME`, or else `depute` in the XDG
/// state directory.
pub fn resolve_state_directory(environment: &Environment) -> Result<PathBuf> {
    environment
        .get("DEPUTE_HOME")
        .and_then(|path| std::path::absolute(path).ok())
        .or_else(|| environment.resolve_xdg_directory("XDG_STATE_HOME", ".local/state"))
        .ok_or_else(|| {
            let message = "HOME is not set to an absolute path, so there is no default state \
                           directory. Set DEPUTE_HOME to a directory.";
            Error::new(Code::InvalidConfig, message)
        })
}

impl<Name: Into<String>, Value: Into<String>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(variables: I) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        Self {
            variables: variables.collect(),
            process_attributes: None,
        }
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_set()
            .entries(self.variables.keys())
            .finish()
    }
}
