//! Detection of changes within submodules, which the branch of a worktree cannot contain.

use std::io;
use std::path::{Path, PathBuf};

use super::git::GitClient;
use super::index::IndexEntry;
use super::runner::GitRunner;

/// Returns those of `submodule_paths` that have changes which removing the checkout at `directory`
/// would lose. `checkout_commit` records the commits at which the submodules started.
pub(super) async fn list_unsaved_submodules(
    runner: &GitRunner,
    git: &GitClient,
    directory: &Path,
    checkout_commit: &str,
    submodule_paths: Vec<PathBuf>,
) -> io::Result<Vec<PathBuf>> {
    let mut unsaved_paths = Vec::new();
    for path in submodule_paths {
        let submodule_directory = directory.join(&path);
        if submodule_directory.read_dir()?.next().is_none() {
            continue;
        }

        let revision = format!("{checkout_commit}:{}", path.display());
        let recorded_commit = git.find_revision(&revision).await?;
        let has_changes = has_local_changes(runner, &submodule_directory, recorded_commit);
        if !submodule_directory.join(".git").exists() || Box::pin(has_changes).await? {
            unsaved_paths.push(path);
        }
    }
    Ok(unsaved_paths)
}

/// True if the initialized submodule at `directory` has uncommitted changes, or a `HEAD` that is
/// neither `recorded_commit` nor on a remote.
async fn has_local_changes(
    runner: &GitRunner,
    directory: &Path,
    recorded_commit: Option<String>,
) -> io::Result<bool> {
    let git = GitClient::new(runner, directory, vec![("GIT_WORK_TREE", directory.into())]).await?;

    // Without this option, git would run in nested submodules with their own configuration.
    let arguments = [
        "status",
        "--porcelain",
        "-unormal",
        "--ignore-submodules=dirty",
    ];
    if !git.read_output(&arguments).await?.is_empty() {
        return Ok(true);
    }

    if git.find_revision("HEAD").await? != recorded_commit {
        let arguments = ["rev-list", "-1", "HEAD", "--not", "--remotes", "--"];
        if !git.read_output(&arguments).await?.is_empty() {
            return Ok(true);
        }
    }

    let listing = git
        .read_output(&["ls-files", "-z", "-v", "--stage"])
        .await?;
    let nested_paths = IndexEntry::parse_listing(&listing)
        .filter(|entry| entry.is_submodule() && directory.join(entry.path).is_dir())
        .map(|entry| entry.path.to_owned())
        .collect();
    let unsaved_paths =
        list_unsaved_submodules(runner, &git, directory, "HEAD", nested_paths).await?;
    Ok(!unsaved_paths.is_empty())
}
