//! Listing of untracked files.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::GitClient;
use super::index::split_paths;
use crate::filesystem::{TEMP_FILE_PREFIX, TEMP_ID_LENGTH};

/// Returns the untracked files and nested repositories that `filter_arguments` select.
pub(super) async fn list_untracked_paths(
    git: &GitClient,
    filter_arguments: &[&str],
) -> io::Result<Vec<PathBuf>> {
    // A power failure during a write can leave a temporary file that recovery has no record of.
    let id_pattern = "[0-9a-f]".repeat(TEMP_ID_LENGTH);
    let exclude_option = format!("--exclude={TEMP_FILE_PREFIX}{id_pattern}");
    let arguments = [
        &["ls-files", "-z", "--others", &exclude_option],
        filter_arguments,
    ]
    .concat();

    let listing = git.read_output(&arguments).await?;
    Ok(split_paths(&listing).map(Path::to_owned).collect())
}

/// git lists a nested repository as a directory, with a trailing slash.
pub(super) fn is_nested_repository(listed_path: &Path) -> bool {
    listed_path.as_os_str().as_bytes().ends_with(b"/")
}
