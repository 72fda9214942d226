//! Warnings about the changes in a checkout that are discarded instead of committed.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use depute_actors::Warning;
use depute_actors::text::format_truncated_list;

use super::blocking::run_blocking;
use super::git::GitClient;
use super::index::format_paths;
use super::metadata::WorktreeMetadata;
use super::protected::is_cache_path;
use super::setup::get_setup_path;
use super::untracked::list_untracked_paths;

const WARNING_CODE: &str = "FILES_NOT_COMMITTED";

/// The file with which build tools mark their output directory.
const CACHE_TAG_NAME: &str = "CACHEDIR.TAG";

/// Returns `None` if `paths` is empty.
pub(super) fn build_warning(description: &str, mut paths: Vec<PathBuf>) -> Option<Warning> {
    if paths.is_empty() {
        return None;
    }

    paths.sort();
    paths.dedup();
    let paths = format_truncated_list(format_paths(paths));
    Some(Warning {
        code: WARNING_CODE.to_owned(),
        message: format!("The work omits {description}: {paths}."),
    })
}

/// Returns the included files that were modified or deleted after they were copied.
pub(super) async fn list_edited_included_files(
    directory: &Path,
    metadata: &WorktreeMetadata,
) -> io::Result<Vec<PathBuf>> {
    let fingerprints = metadata.included_fingerprints.clone();

    run_blocking(directory, |root| {
        Ok(fingerprints
            .into_iter()
            .filter(|fingerprint| !fingerprint.is_unchanged(root))
            .map(|fingerprint| fingerprint.path.0)
            .collect())
    })
    .await
}

/// Returns the ignored files that were written after `setup`, except included files and caches.
pub(super) async fn list_new_ignored_files(
    git: &GitClient,
    directory: &Path,
    metadata: &WorktreeMetadata,
) -> io::Result<Vec<PathBuf>> {
    let mut paths = list_untracked_paths(git, &["--ignored", "--exclude-standard"]).await?;

    let mut skipped_paths: HashSet<PathBuf> = paths
        .iter()
        .filter(|path| path.ends_with(CACHE_TAG_NAME))
        .filter_map(|path| path.parent().map(Path::to_owned))
        .collect();
    skipped_paths.extend(metadata.included_paths.iter().map(|path| path.0.clone()));

    run_blocking(directory, move |root| {
        let read_time = |path: PathBuf| fs::symlink_metadata(path).ok()?.modified().ok();
        let setup_time = read_time(get_setup_path(root));

        paths.retain(|path| {
            !is_cache_path(path)
                && !path.ancestors().any(|other| skipped_paths.contains(other))
                && read_time(root.join(path)) >= setup_time
        });
        Ok(paths)
    })
    .await
}
