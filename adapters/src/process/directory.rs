//! Creation of directories that only the user can access.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Creates the directory `name` in `state_directory`, and any missing ancestors, with mode 0700.
pub(crate) fn create_private_directory(state_directory: &Path, name: &str) -> io::Result<PathBuf> {
    let directory = state_directory.join(name);

    match DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&directory)
    {
        Ok(()) => Ok(directory),
        Err(error) => Err(io::Error::other(format!(
            "cannot create {}: {error}",
            directory.display()
        ))),
    }
}
