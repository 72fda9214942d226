//! Builds the settings of a new session from a request.

use std::path::Path;

use depute_actors::{Result, SessionSpec};

use crate::daemon::contexts::set_config_label;
use crate::error::build_malformed_error;
use crate::protocol::{ClientContext, SessionOptions};

/// Fails unless `workspace` is an absolute path. The daemon does not know a client's current
/// directory, so it can neither resolve a relative path nor supply a default.
pub fn validate_workspace(workspace: Option<&Path>) -> Result<()> {
    if workspace.is_some_and(Path::is_absolute) {
        return Ok(());
    }

    let actual = workspace.map_or("no value".to_owned(), |path| format!("{path:?}"));
    Err(build_malformed_error(format!(
        "`options.workspace` must be an absolute path, got {actual}"
    )))
}

/// The validated settings that a request specifies for a new session.
pub struct SpecOverrides {
    name: Option<String>,
    model: Option<String>,
    options: SessionOptions,
}

impl SpecOverrides {
    /// Fails unless `options.workspace` is an absolute path.
    pub fn new(
        name: Option<String>,
        model: Option<String>,
        options: SessionOptions,
    ) -> Result<Self> {
        validate_workspace(options.workspace.as_deref())?;
        Ok(Self {
            name,
            model,
            options,
        })
    }

    /// Applies the overrides to `base`, and records the configuration file of `context`.
    pub fn build_spec(self, base: SessionSpec, context: &ClientContext) -> SessionSpec {
        let mut spec = SessionSpec {
            name: self.name.or(base.name),
            model: self.model,
            ..base
        };

        self.options.apply_to(&mut spec);
        set_config_label(&mut spec, context);
        spec
    }
}
