//! Locating and reading the configuration file.

use std::fmt;
use std::path::{Path, PathBuf};

use depute_actors::{Code, Result};
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use crate::document::read_text_file;

/// The maximum size of a configuration file.
const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// An unparsed configuration file, as a client sends it to the daemon.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ConfigSource {
    /// The path of the file, or `None` if there is no file.
    pub path: Option<PathBuf>,
    /// The contents of the file. `Debug` omits them, because they may contain secrets.
    pub text: String,
}

impl ConfigSource {
    /// Reads `explicit_path` (the `--config` flag), else `DEPUTE_CONFIG`, else the default path.
    /// A missing file is an error, except at the default path.
    pub fn read_file(explicit_path: Option<&Path>, environment: &Environment) -> Result<Self> {
        let find_default_file = || {
            Self::get_default_path(environment)
                .filter(|path| !matches!(path.try_exists(), Ok(false)))
        };
        let path = explicit_path
            .or(environment.get("DEPUTE_CONFIG").map(Path::new))
            .map(Path::to_owned)
            .or_else(find_default_file);
        let Some(path) = path else {
            return Ok(Self::default());
        };

        let text = read_text_file(&path, MAX_CONFIG_BYTES, Code::InvalidConfig)?;
        let path = std::path::absolute(&path).unwrap_or(path);
        Ok(Self {
            path: Some(path),
            text,
        })
    }

    /// Returns the default path of the configuration file, which may not exist.
    pub fn get_default_path(environment: &Environment) -> Option<PathBuf> {
        let directory = environment.resolve_xdg_directory("XDG_CONFIG_HOME", ".config")?;
        Some(directory.join("config.toml"))
    }
}

impl fmt::Debug for ConfigSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ConfigSource")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
