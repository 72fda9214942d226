//! Finds the files that git reports as modified although nobody changed them.
//!
//! Staging such a file could change its blob, because a conversion such as `text` or `ident` is not
//! always reversible.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use super::blocking::run_blocking;
use super::fingerprint::{format_hex, hash_file, open_regular_file};
use super::git::GitClient;
use super::index::{RawChange, join_paths};

/// The number of hexadecimal digits of an object ID in a SHA-1 repository.
const SHA1_ID_LENGTH: usize = 40;

/// Returns the files in `directory` that `diff_listing` reports as modified, but that equal their
/// blob or a new checkout of it. The checkout is made in `scratch_directory`.
pub(super) async fn find_unmodified_files(
    git: &GitClient,
    directory: &Path,
    scratch_directory: &Path,
    diff_listing: &[u8],
) -> io::Result<HashSet<PathBuf>> {
    let files: Vec<(PathBuf, String)> = RawChange::parse_listing(diff_listing)
        .filter(RawChange::is_content_change)
        .map(|change| (change.path.to_owned(), change.old_object.to_owned()))
        .collect();

    let (mut unmodified_paths, candidates) = run_blocking(directory, |root| {
        let mut unmodified_paths = HashSet::new();
        let mut candidates = Vec::new();
        for (path, object) in files {
            if is_blob(&root.join(&path), &object) {
                unmodified_paths.insert(path);
            } else {
                candidates.push(path);
            }
        }
        Ok((unmodified_paths, candidates))
    })
    .await?;
    if candidates.is_empty() {
        return Ok(unmodified_paths);
    }

    let baseline_directory = tempfile::tempdir_in(scratch_directory)?;
    let arguments = ["checkout-index", "-z", "--stdin"];
    let output = git
        .with_work_tree(baseline_directory.path())
        .run_process(&arguments, &join_paths(&candidates))
        .await?;

    // A partial clone can lack a blob. All candidates are then staged.
    if !output.status.success() {
        return Ok(unmodified_paths);
    }

    run_blocking(directory, move |root| {
        unmodified_paths.extend(candidates.into_iter().filter(|path| {
            let baseline_path = baseline_directory.path().join(path);
            has_same_contents(&root.join(path), &baseline_path).unwrap_or(false)
        }));
        Ok(unmodified_paths)
    })
    .await
}

/// True if the bytes of the file at `path`, without any conversion, have the blob ID `object`.
pub(super) fn is_blob(path: &Path, object: &str) -> bool {
    compute_blob_id(path, object.len()).is_ok_and(|id| id == object)
}

/// Returns the blob ID, of `id_length` digits, of the bytes of the file at `path`.
pub(super) fn compute_blob_id(path: &Path, id_length: usize) -> io::Result<String> {
    let mut context = Context::new(match id_length {
        SHA1_ID_LENGTH => &SHA1_FOR_LEGACY_USE_ONLY,
        _ => &SHA256,
    });

    let file = open_regular_file(path)?;
    context.update(format!("blob {}\0", file.metadata()?.len()).as_bytes());
    hash_file(file, &mut context)?;
    Ok(format_hex(context.finish().as_ref()))
}

fn has_same_contents(left_path: &Path, right_path: &Path) -> io::Result<bool> {
    let mut left_reader = BufReader::new(File::open(left_path)?);
    let mut right_reader = BufReader::new(File::open(right_path)?);

    loop {
        let left = left_reader.fill_buf()?;
        let right = right_reader.fill_buf()?;
        let byte_count = left.len().min(right.len());
        if byte_count == 0 || left[..byte_count] != right[..byte_count] {
            return Ok(left.is_empty() && right.is_empty());
        }

        left_reader.consume(byte_count);
        right_reader.consume(byte_count);
    }
}
