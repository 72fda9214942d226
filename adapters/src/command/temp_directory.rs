//! The temporary directory of sandboxed commands.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use depute_actors::Policy;

use crate::filesystem::TempPath;

/// Creates a temporary directory, with mode 0700, for the sandboxed commands of one attempt.
pub(crate) fn create_temp_directory(state_directory: &Path) -> io::Result<TempPath> {
    let parent_directory = std::path::absolute(tempfile::env::temp_dir())?;
    let temp_directory = TempPath::new(state_directory, &parent_directory, "depute-");

    DirBuilder::new()
        .mode(0o700)
        .create(temp_directory.path())?;
    Ok(temp_directory)
}

/// Returns the environment variables that redirect build tools to `temp_directory`, because their
/// default cache directories are not writable in the sandbox.
pub(crate) fn build_temp_variables(
    temp_directory: &Path,
    policy: &Policy,
) -> Vec<(&'static str, PathBuf)> {
    let mut variables = vec![
        ("XDG_CACHE_HOME", temp_directory.join("cache")),
        ("npm_config_cache", temp_directory.join("npm")),
        ("GOCACHE", temp_directory.join("go")),
    ];
    if !policy.may_write() {
        variables.push(("CARGO_TARGET_DIR", temp_directory.join("target")));
    }
    variables.push(("TMPDIR", temp_directory.to_owned()));
    variables
}
