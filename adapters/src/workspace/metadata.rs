//! The location of worktrees in the state directory, and the metadata file of each.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::branch::select_branch;
use super::fingerprint::Fingerprint;
use super::git::GitClient;
use super::merge::MergedWork;
use super::runner::GitRunner;
use super::stored_path::StoredPath;

/// The subdirectory of the state directory that contains the worktrees.
pub(super) const WORKTREES_DIRECTORY: &str = "worktrees";

const INCOMPLETE_EXTENSION: &str = "incomplete";

/// Stored next to a worktree's directory. A child can modify the worktree's `.git` file, but not
/// this file.
#[derive(Serialize, Deserialize)]
pub(super) struct WorktreeMetadata {
    /// Empty until the worktree is registered.
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// The path of the workspace, relative to the root of its repository.
    pub prefix: PathBuf,
    /// The commit at which a new branch started. `None` if the branch is kept even without changes.
    pub base: Option<String>,
    /// The name of the branch. Files of version 0.1.0 omit it, and `load_file` supplies the default.
    #[serde(default)]
    pub branch: String,
    /// The commit that was checked out. Files of version 0.1.0 omit this and all later fields.
    pub checkout_commit: Option<String>,
    /// The merged input of the run.
    pub input: Option<MergedWork>,
    pub task_name: Option<String>,
    /// The root of the user's working tree.
    pub main_checkout: Option<PathBuf>,
    /// If true, the child starts only after the setup file is written.
    #[serde(default)]
    pub has_setup: bool,
    /// The files that were copied because `.worktreeinclude` lists them.
    #[serde(default)]
    pub included_paths: Vec<StoredPath>,
    /// The state of `included_paths` after the copy.
    #[serde(default)]
    pub included_fingerprints: Vec<Fingerprint>,
}

/// The state of a checkout, which is stored as the extension of its metadata file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CheckoutState {
    /// It is being created or removed. It contains no uncommitted change, and may lack files.
    Incomplete,
    /// Every difference from its index is a change by the child.
    Complete,
}

impl CheckoutState {
    /// Returns the path of the metadata file for `worktree_directory` in this state.
    pub fn get_metadata_path(self, worktree_directory: &Path) -> PathBuf {
        worktree_directory.with_added_extension(match self {
            Self::Incomplete => INCOMPLETE_EXTENSION,
            Self::Complete => "json",
        })
    }
}

impl WorktreeMetadata {
    /// Returns `None` if there is no valid metadata file. After a crash both files can exist, and
    /// the checkout is then complete.
    pub fn load_file(worktree_directory: &Path) -> Option<(Self, CheckoutState)> {
        [CheckoutState::Complete, CheckoutState::Incomplete]
            .into_iter()
            .find_map(|state| Some((Self::read_file(worktree_directory, state)?, state)))
    }

    fn read_file(worktree_directory: &Path, state: CheckoutState) -> Option<Self> {
        let bytes = std::fs::read(state.get_metadata_path(worktree_directory)).ok()?;
        let mut metadata: Self = serde_json::from_slice(&bytes).ok()?;

        if metadata.branch.is_empty() {
            let name = worktree_directory.file_name()?.to_str()?;
            metadata.branch = select_branch(name, &[]);
        }
        Some(metadata)
    }

    /// Writes and syncs the file for `state`.
    pub async fn save_file(
        &self,
        worktree_directory: &Path,
        state: CheckoutState,
    ) -> io::Result<()> {
        let path = state.get_metadata_path(worktree_directory);
        tokio::fs::write(&path, serde_json::to_vec(self)?).await?;

        let file = tokio::fs::File::open(&path).await?;
        file.sync_all().await
    }

    /// Returns the merged input. For a file of version 0.1.0, it is `base`, or else `branch_tip`.
    pub fn get_input(&self, branch_tip: &str) -> MergedWork {
        self.input.clone().unwrap_or_else(|| {
            MergedWork::from_snapshot(self.base.as_deref().unwrap_or(branch_tip).to_owned())
        })
    }

    /// Creates a client for the checkout at `worktree_directory`. It ignores the checkout's `.git`
    /// file, which the child may have modified.
    pub async fn create_client(
        &self,
        runner: &GitRunner,
        worktree_directory: &Path,
    ) -> io::Result<GitClient> {
        let variables = vec![
            ("GIT_DIR", self.git_dir.clone().into()),
            ("GIT_COMMON_DIR", self.common_dir.clone().into()),
            ("GIT_WORK_TREE", worktree_directory.into()),
        ];
        let git = GitClient::new(runner, worktree_directory, variables).await?;
        Ok(git.without_sparse_patterns())
    }

    /// Returns the directories that contain the branch's reference file and its reflog. The list
    /// is empty in a reftable repository, where `refs/heads` is a file.
    pub fn list_reference_directories(&self) -> Vec<PathBuf> {
        match self.branch.split_once('/') {
            Some((namespace, _)) if !self.common_dir.join("refs/heads").is_file() => {
                let parents = ["refs/heads", "logs/refs/heads"];
                Vec::from(parents.map(|parent| self.common_dir.join(parent).join(namespace)))
            }
            _ => Vec::new(),
        }
    }
}

pub(super) fn get_worktree_directory(state_directory: &Path, name: &str) -> PathBuf {
    state_directory.join(WORKTREES_DIRECTORY).join(name)
}

/// Returns the names of the worktrees that have a directory, or that are incomplete.
pub(super) fn list_worktree_names(state_directory: &Path) -> Vec<String> {
    let Ok(entries) = std::fs::read_dir(state_directory.join(WORKTREES_DIRECTORY)) else {
        return Vec::new();
    };

    let mut names = BTreeSet::new();
    for path in entries.flatten().map(|entry| entry.path()) {
        let name = if path.is_dir() {
            path.file_name()
        } else if path.extension() == Some(INCOMPLETE_EXTENSION.as_ref()) {
            path.file_stem()
        } else {
            None
        };
        names.extend(name.and_then(|name| name.to_str()).map(str::to_owned));
    }
    names.into_iter().collect()
}

/// Returns the directory and the metadata of the complete worktree that contains `path`.
pub(super) fn find_containing_worktree<'a>(
    state_directory: &Path,
    path: &'a Path,
) -> Option<(&'a Path, WorktreeMetadata)> {
    let worktrees_directory = state_directory.join(WORKTREES_DIRECTORY);
    let is_worktree = |directory: &&Path| directory.parent() == Some(&worktrees_directory);
    let worktree_directory = path.ancestors().find(is_worktree)?;

    let (metadata, state) = WorktreeMetadata::load_file(worktree_directory)?;
    (state == CheckoutState::Complete).then_some((worktree_directory, metadata))
}

/// If `workspace` is in a worktree, and `path` is outside it in the user's working tree, returns the
/// path in the worktree that corresponds to `path`.
pub(crate) fn map_main_checkout_path(
    state_directory: &Path,
    workspace: &Path,
    path: &Path,
) -> Option<PathBuf> {
    if path.starts_with(workspace) {
        return None;
    }

    let (worktree_directory, metadata) = find_containing_worktree(state_directory, workspace)?;
    let relative_path = path.strip_prefix(metadata.main_checkout?).ok()?;
    (!path.starts_with(worktree_directory)).then(|| worktree_directory.join(relative_path))
}

/// Returns the worktree that contains `workspace`, followed by the git directories that a commit
/// in it writes to. The list is empty if `workspace` is not in a worktree of `state_directory`.
pub(crate) fn list_commit_directories(state_directory: &Path, workspace: &Path) -> Vec<PathBuf> {
    let Some((worktree_directory, metadata)) = find_containing_worktree(state_directory, workspace)
    else {
        return Vec::new();
    };

    let reference_directories = metadata.list_reference_directories();
    let objects_directory = metadata.common_dir.join("objects");
    [
        worktree_directory.to_owned(),
        metadata.git_dir,
        objects_directory,
    ]
    .into_iter()
    .chain(reference_directories)
    .filter_map(|path| path.canonicalize().ok())
    .collect()
}
