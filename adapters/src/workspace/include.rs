//! Copies the files that `.worktreeinclude` lists into a new checkout.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::blocking::run_blocking;
use super::fingerprint::Fingerprint;
use super::index::split_paths;
use super::untracked::list_untracked_paths;
use super::working_tree::WorkingTree;
use crate::secrets::is_secret_name;

/// A file in the root of the working tree, with the syntax of `.gitignore`.
const INCLUDE_FILE_NAME: &str = ".worktreeinclude";

/// Copies each listed file that a snapshot omits as ignored or secret, unless the checkout at
/// `worktree_directory` has that path. Returns a fingerprint of each copy.
pub(super) async fn copy_included_files(
    working_tree: &WorkingTree,
    worktree_directory: &Path,
) -> io::Result<Vec<Fingerprint>> {
    let include_path = working_tree.root.join(INCLUDE_FILE_NAME);
    if !include_path.is_file() {
        return Ok(Vec::new());
    }

    // git does not treat a lone carriage return as a line ending.
    let mut patterns = fs::read(include_path)?;
    for byte in patterns.iter_mut().filter(|byte| **byte == b'\r') {
        *byte = b'\n';
    }
    let parent = worktree_directory.parent().ok_or(io::ErrorKind::NotFound)?;
    let pattern_file = tempfile::Builder::new()
        .prefix(".include")
        .tempfile_in(parent)?;
    fs::write(pattern_file.path(), patterns)?;

    let git = &working_tree.git;
    let option = format!("--exclude-from={}", pattern_file.path().display());
    let arguments = ["ls-files", "-z", "--others", "--ignored", &option];
    let (listing, unignored_paths) = tokio::try_join!(
        git.read_output(&arguments),
        list_untracked_paths(git, &["--exclude-standard"]),
    )?;
    let unignored_paths: HashSet<PathBuf> = unignored_paths.into_iter().collect();

    // The state directory can be in the working tree.
    let source_root = working_tree.root.clone();
    let state_directory = worktree_directory.ancestors().nth(2);
    let paths: Vec<PathBuf> = split_paths(&listing)
        .filter(|path| !unignored_paths.contains(*path) || path.iter().any(is_secret_name))
        .filter(|path| {
            let is_inside = |directory: &Path| {
                directory.starts_with(&source_root) && source_root.join(path).starts_with(directory)
            };
            !state_directory.is_some_and(is_inside)
        })
        .map(Path::to_owned)
        .collect();

    run_blocking(worktree_directory, move |root| {
        // Upstream work can contain a symlink that points out of the checkout.
        let destination = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;

        let mut copied_paths = Vec::new();
        for path in paths {
            let is_copied = copy_file(&source_root, &destination, &path).map_err(|error| {
                let path = path.display();
                io::Error::other(format!(
                    "cannot copy {path} for {INCLUDE_FILE_NAME}: {error}"
                ))
            })?;
            if is_copied {
                copied_paths.push(path);
            }
        }
        Ok(Fingerprint::read_paths(root, copied_paths))
    })
    .await
}

/// Returns false if `destination` already has `path`, or if it is neither a file nor a symlink.
fn copy_file(source_root: &Path, destination: &Dir, path: &Path) -> io::Result<bool> {
    let source_path = source_root.join(path);
    let metadata = fs::symlink_metadata(&source_path)?;
    if !(metadata.is_file() || metadata.is_symlink()) || destination.symlink_metadata(path).is_ok()
    {
        return Ok(false);
    }

    if let Some(parent) = path.parent() {
        destination.create_dir_all(parent)?;
    }
    if metadata.is_symlink() {
        destination.symlink_contents(fs::read_link(source_path)?, path)?;
        return Ok(true);
    }

    let mut options = OpenOptions::new();
    options
        .write(true)
        .create_new(true)
        .mode(metadata.permissions().mode() & 0o777);
    let mut file = destination.open_with(path, &options)?.into_std();
    io::copy(&mut File::open(source_path)?, &mut file)?;
    Ok(true)
}
