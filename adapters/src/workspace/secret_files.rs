//! Keeps new secret files and included files out of a worktree's branch.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::blocking::run_blocking;
use super::comparison::compute_blob_id;
use super::git::GitClient;
use super::index::{MISSING_MODE, RawChange, to_path};
use super::stored_path::StoredPath;
use crate::secrets::is_secret_name;

/// Returns those of `new_paths` that have a secret name. A file that equals a secret file of
/// `checkout_commit`, as after a rename, exposes nothing and is not returned.
pub(super) async fn select_secret_files(
    git: &GitClient,
    directory: &Path,
    checkout_commit: &str,
    mut new_paths: Vec<PathBuf>,
) -> io::Result<Vec<PathBuf>> {
    new_paths.retain(|path| is_secret_path(path));
    if new_paths.is_empty() {
        return Ok(new_paths);
    }

    let committed_blobs = list_secret_blobs(git, checkout_commit).await?;
    let Some(id_length) = committed_blobs.iter().next().map(String::len) else {
        return Ok(new_paths);
    };

    run_blocking(directory, move |root| {
        new_paths.retain(|path| {
            let blob_id = compute_blob_id(&root.join(path), id_length);
            !blob_id.is_ok_and(|id| committed_blobs.contains(&id))
        });
        Ok(new_paths)
    })
    .await
}

/// True if a commit after `checkout_commit`, up to any of `tips`, adds a secret file or one of
/// `included_paths`.
pub(super) async fn has_secret_history(
    git: &GitClient,
    checkout_commit: &str,
    tips: &[&str],
    included_paths: &[StoredPath],
) -> io::Result<bool> {
    let arguments = [&["rev-list"], tips, &["--not", checkout_commit, "--"]].concat();
    let commits = git.read_output(&arguments).await?;

    let arguments = [
        "diff-tree",
        "--stdin",
        "--no-commit-id",
        "--root",
        "-m",
        "-r",
        "-z",
        "--raw",
    ];
    let listing = git.run_with_input(&arguments, &commits).await?;

    let included_paths: HashSet<&Path> =
        included_paths.iter().map(|path| path.0.as_path()).collect();
    let mut added_paths = HashSet::new();
    for change in RawChange::parse_listing(&listing) {
        if included_paths.contains(change.path) {
            return Ok(true);
        }
        if change.old_mode == MISSING_MODE && is_secret_path(change.path) {
            added_paths.insert(change.path);
        }
    }
    if added_paths.is_empty() {
        return Ok(false);
    }

    let committed_blobs = list_secret_blobs(git, checkout_commit).await?;
    Ok(RawChange::parse_listing(&listing).any(|change| {
        added_paths.contains(change.path)
            && change.new_mode != MISSING_MODE
            && !committed_blobs.contains(change.new_object)
    }))
}

fn is_secret_path(path: &Path) -> bool {
    path.iter().any(is_secret_name)
}

/// Returns the object IDs of the files in `commit` that have a secret name.
async fn list_secret_blobs(git: &GitClient, commit: &str) -> io::Result<HashSet<String>> {
    let listing = git.read_output(&["ls-tree", "-r", "-z", commit]).await?;

    // Each record has the form `MODE TYPE OBJECT\tPATH`.
    let parse_record = |record: &[u8]| {
        let tab_index = record.iter().position(|byte| *byte == b'\t')?;
        let (_, object) = str::from_utf8(&record[..tab_index])
            .ok()?
            .rsplit_once(' ')?;
        is_secret_path(to_path(&record[tab_index + 1..])).then(|| object.to_owned())
    };
    Ok(listing
        .split(|byte| *byte == 0)
        .filter_map(parse_record)
        .collect())
}
