//! Differences between commits. Only plumbing commands are used, which ignore the user's settings
//! for `git diff`.

use std::io;
use std::path::{Path, PathBuf};

use depute_actors::{DiffFormat, Work};

use super::git::GitClient;
use super::index::{format_paths, split_paths};
use super::merge::MergedWork;

/// The maximum size of the diff that is stored in a run's result.
const MAX_STORED_DIFF_BYTES: usize = 64 * 1024;

/// Describes `commit`, which a run created from `input`.
pub(super) async fn describe_work(
    git: &GitClient,
    input: &MergedWork,
    commit: String,
    branch: Option<String>,
) -> Work {
    let mut files = Vec::new();
    let mut diff = String::new();

    // The work is already committed, so a failure here must not lose it. In a partial clone, for
    // example, the old version of a file can be missing.
    if commit != input.commit {
        let (paths, patch) = tokio::join!(
            list_changed_paths(git, &input.commit, &commit),
            read_stored_diff(git, &input.commit, &commit),
        );
        files = format_paths(paths.unwrap_or_default());
        diff = patch.unwrap_or_else(|error| format!("[The diff is unavailable: {error}.]\n"));
    }

    Work {
        snapshot: input.snapshot.clone(),
        commits: vec![commit],
        branch,
        files,
        diff,
    }
}

/// Returns the difference between the commits `old` and `new`.
pub(super) async fn read_diff(
    git: &GitClient,
    old: &str,
    new: &str,
    format: DiffFormat,
) -> io::Result<Vec<u8>> {
    git.read_output(&build_diff_arguments(old, new, format))
        .await
}

/// Returns the paths that differ between `old` and `new`. A rename has two.
pub(super) async fn list_changed_paths(
    git: &GitClient,
    old: &str,
    new: &str,
) -> io::Result<Vec<PathBuf>> {
    let arguments = ["diff-tree", "-r", "-z", "--name-only", old, new, "--"];
    let listing = git.read_output(&arguments).await?;
    Ok(split_paths(&listing).map(Path::to_owned).collect())
}

async fn read_stored_diff(git: &GitClient, old: &str, new: &str) -> io::Result<String> {
    let arguments = build_diff_arguments(old, new, DiffFormat::Patch);
    let mut patch = git
        .run_with_output_limit(&arguments, MAX_STORED_DIFF_BYTES)
        .await?;

    if patch.len() == MAX_STORED_DIFF_BYTES {
        let last_newline = patch.iter().rposition(|byte| *byte == b'\n');
        patch.truncate(last_newline.map_or(0, |index| index + 1));
        patch.extend_from_slice(b"[The diff is truncated at 64 KiB.]\n");
    }
    Ok(String::from_utf8_lossy_owned(patch))
}

fn build_diff_arguments<'a>(old: &'a str, new: &'a str, format: DiffFormat) -> [&'a str; 9] {
    let format_option = match format {
        DiffFormat::Patch => "--patch",
        DiffFormat::Binary => "--binary",
        DiffFormat::Stat => "--stat",
    };
    [
        "diff-tree",
        "-r",
        "--find-renames",
        "--no-ext-diff",
        "--no-textconv",
        format_option,
        old,
        new,
        "--",
    ]
}
