//! The changes that a task's `setup` command made to a checkout.
//!
//! Their fingerprints are stored in a file next to the checkout. Its existence means that `setup`
//! has succeeded.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::blocking::run_blocking;
use super::fingerprint::Fingerprint;
use super::git::GitClient;
use super::index::RawChange;
use super::metadata::WorktreeMetadata;
use super::tracked::DIFF_FILES_ARGUMENTS;
use super::untracked::list_untracked_paths;

pub(super) fn get_setup_path(worktree_directory: &Path) -> PathBuf {
    worktree_directory.with_added_extension("setup")
}

/// True if the task has a `setup` command that has not succeeded, so that the child has not started.
pub(super) fn is_setup_pending(worktree_directory: &Path, metadata: &WorktreeMetadata) -> bool {
    metadata.has_setup && !get_setup_path(worktree_directory).exists()
}

/// Stores a fingerprint of each path that is modified, or untracked and not ignored.
pub(super) async fn record_setup_changes(
    git: &GitClient,
    worktree_directory: &Path,
) -> io::Result<()> {
    let (mut paths, diff_listing) = tokio::try_join!(
        list_untracked_paths(git, &["--exclude-standard"]),
        git.read_output(DIFF_FILES_ARGUMENTS),
    )?;
    let changes = RawChange::parse_listing(&diff_listing).filter(|change| change.status != "U");
    paths.extend(changes.map(|change| change.path.to_owned()));

    run_blocking(worktree_directory, |root| {
        let fingerprints = Fingerprint::read_paths(root, paths);

        let parent = root.parent().ok_or(io::ErrorKind::NotFound)?;
        let mut file = tempfile::Builder::new()
            .prefix(".setup")
            .tempfile_in(parent)?;
        file.write_all(&serde_json::to_vec(&fingerprints)?)?;
        file.as_file().sync_all()?;
        file.persist(get_setup_path(root))?;

        // Without the file, the child's changes would be discarded.
        File::open(parent)?.sync_all()
    })
    .await
}

/// Returns the paths that are still as `setup` left them.
pub(super) fn list_unchanged_setup_paths(
    worktree_directory: &Path,
) -> io::Result<HashSet<PathBuf>> {
    let bytes = match fs::read(get_setup_path(worktree_directory)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HashSet::new()),
        result => result?,
    };
    let fingerprints: Vec<Fingerprint> = serde_json::from_slice(&bytes)?;

    Ok(fingerprints
        .into_iter()
        .filter(|fingerprint| fingerprint.is_unchanged(worktree_directory))
        .map(|fingerprint| fingerprint.path.0)
        .collect())
}
