//! Access to working directories and git worktrees.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::domain::{AttemptId, Code, Error, Result, SessionId, Warning, Work};

/// A commit that contains the workspace's files, including uncommitted changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// The commit id.
    pub commit: String,
    /// One warning for each kind of path that was omitted.
    pub warnings: Vec<Warning>,
}

/// The description of an attempt's worktree.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckoutSpec {
    /// The session's workspace.
    pub workspace: PathBuf,
    /// The attempt that owns the worktree. It is the same on every resume.
    pub attempt: AttemptId,
    /// The task's name, for commit messages.
    pub task_name: String,
    /// The commit to start from if `inputs` is empty. `None` selects `HEAD`.
    pub snapshot: Option<String>,
    /// The upstream work to merge.
    pub inputs: Vec<Work>,
    /// True if the task has a `setup` command.
    pub has_setup: bool,
}

/// An open worktree.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    /// The directory in the worktree that corresponds to the workspace.
    pub directory: PathBuf,
    /// The paths with unresolved merge conflicts.
    pub conflicts: Vec<String>,
    /// True if the task's `setup` command has not yet succeeded in this checkout.
    pub needs_setup: bool,
}

/// The result of closing a worktree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClosedCheckout {
    /// The committed work. It is the input commit if the attempt changed nothing.
    pub work: Option<Work>,
    /// One warning for each kind of change that was discarded.
    pub warnings: Vec<Warning>,
    /// The reason that some changes were not committed. The checkout is then kept.
    pub error: Option<Error>,
}

/// The form in which work is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffFormat {
    /// A unified diff that only names binary files.
    #[default]
    Patch,
    /// A unified diff that includes binary files, for `git apply`.
    Binary,
    /// The number of changed lines in each file.
    Stat,
}

/// Manages the directories that children work in.
#[async_trait]
pub trait Workspaces: Send + Sync + 'static {
    /// Returns the canonical path of `directory`. Fails if `directory` is not a valid workspace.
    fn resolve(&self, directory: &Path) -> Result<PathBuf>;

    /// Syncs each of `paths` to disk, and returns one result for each. A path is absolute or
    /// relative to `directory`.
    async fn persist(&self, directory: &Path, paths: &[String]) -> Vec<Result<(), ErrorKind>>;

    /// Returns a value that changes when the file at `path` is written, or `None` if it does not
    /// exist. `path` is absolute or relative to `directory`.
    async fn read_file_stamp(&self, _directory: &Path, _path: &str) -> Option<String> {
        None
    }

    /// Fails if `workspace` is known not to support worktrees. Does not create a worktree.
    async fn check_worktree(&self, workspace: &Path) -> Result<()>;

    /// Opens the git worktree of `attempt`, and returns the working directory within it.
    ///
    /// A second call for the same `attempt`, as on a resume, keeps the existing changes. If
    /// `base_branch` is set, the worktree starts at the head of that branch.
    async fn open_worktree(
        &self,
        workspace: &Path,
        attempt: AttemptId,
        base_branch: Option<&str>,
    ) -> Result<PathBuf>;

    /// Commits the remaining changes in the worktree of `attempt`, and removes the worktree.
    ///
    /// Returns the branch name if the branch has any changes. `artifacts` are committed even if git
    /// ignores them. It is called at the end of every attempt with `isolation`, including one whose
    /// `open_worktree` failed, was dropped or was never called.
    async fn close_worktree(
        &self,
        workspace: &Path,
        attempt: AttemptId,
        artifacts: &[String],
    ) -> Result<Option<String>>;

    /// Like [`Self::close_worktree`], but must not block indefinitely after `halt_signal` completes,
    /// which happens when the attempt is cancelled or exceeds `limits.hard_timeout`.
    ///
    /// The default implementation ignores `halt_signal`.
    async fn close_worktree_with_halt(
        &self,
        workspace: &Path,
        attempt: AttemptId,
        artifacts: &[String],
        _halt_signal: BoxFuture<'_, ()>,
    ) -> Result<Option<String>> {
        self.close_worktree(workspace, attempt, artifacts).await
    }

    /// Commits the files of `workspace` without modifying its index, branch or files. Returns
    /// `None` if snapshots are not supported.
    async fn take_snapshot(&self, _workspace: &Path) -> Result<Option<Snapshot>> {
        Ok(None)
    }

    /// Opens the worktree that `spec` describes. A second call, as on a resume, keeps the existing
    /// changes.
    ///
    /// The default implementation calls [`Self::open_worktree`], and cannot merge.
    async fn open_checkout(&self, spec: &CheckoutSpec) -> Result<Checkout> {
        let mut commits = spec.inputs.iter().flat_map(|work| &work.commits);
        let first_commit = commits.next();
        if commits.any(|commit| Some(commit) != first_commit) {
            return Err(build_unsupported_error("merging the work of several tasks"));
        }

        let base_branch = spec.inputs.iter().find_map(|work| work.branch.as_deref());
        let directory = self
            .open_worktree(&spec.workspace, spec.attempt, base_branch)
            .await?;
        Ok(Checkout {
            directory,
            conflicts: Vec::new(),
            needs_setup: spec.has_setup,
        })
    }

    /// Records that `setup` has succeeded in the worktree of `attempt`. The files that it created or
    /// modified are not committed, unless they change again.
    async fn finish_setup(&self, _attempt: AttemptId) -> Result<()> {
        Ok(())
    }

    /// Returns the paths with unresolved merge conflicts in the worktree of `attempt`.
    async fn list_conflicts(&self, _attempt: AttemptId) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Commits and removes the worktree that `spec` describes, which need not have been opened.
    /// `artifacts` and `halt_signal` are as for [`Self::close_worktree_with_halt`], which the
    /// default implementation calls.
    async fn close_checkout(
        &self,
        spec: &CheckoutSpec,
        artifacts: &[String],
        halt_signal: BoxFuture<'_, ()>,
    ) -> ClosedCheckout {
        let result = self
            .close_worktree_with_halt(&spec.workspace, spec.attempt, artifacts, halt_signal)
            .await;

        match result {
            Ok(branch) => {
                let input_branch = || spec.inputs.iter().find_map(|work| work.branch.clone());
                ClosedCheckout {
                    work: branch.or_else(input_branch).map(Work::from_branch),
                    ..ClosedCheckout::default()
                }
            }
            Err(error) => ClosedCheckout {
                error: Some(error),
                ..ClosedCheckout::default()
            },
        }
    }

    /// Returns an opaque baseline of the files under `directory` that match `globs`.
    async fn record_protected_paths(&self, _directory: &Path, _globs: &[String]) -> Result<String> {
        Err(build_unsupported_error("`protected_paths`"))
    }

    /// Returns the paths that match `globs` and were modified, added or deleted since `baseline`.
    async fn list_protected_changes(
        &self,
        _directory: &Path,
        _globs: &[String],
        _baseline: &str,
    ) -> Result<Vec<String>> {
        Err(build_unsupported_error("`protected_paths`"))
    }

    /// Merges `work`, which is ordered oldest first, and returns its difference from its snapshot.
    async fn diff_work(
        &self,
        _workspace: &Path,
        _work: &[Work],
        _format: DiffFormat,
    ) -> Result<Vec<u8>> {
        Err(build_unsupported_error("`diff`"))
    }

    /// Merges `work` of `session`, which is ordered oldest first, into the files of `workspace`.
    /// Returns the paths that changed. On an error, no file has changed.
    async fn apply_work(
        &self,
        _workspace: &Path,
        _session: SessionId,
        _work: &[Work],
    ) -> Result<Vec<String>> {
        Err(build_unsupported_error("`apply`"))
    }

    /// Returns the short ids of the sessions that may have branches.
    fn list_branch_sessions(&self) -> Vec<String> {
        Vec::new()
    }

    /// Deletes each branch of `session` whose work was applied or is contained in another of its
    /// branches. A prune calls it for each listed session that no longer exists.
    async fn prune_branches(&self, _session: &str) -> io::Result<()> {
        Ok(())
    }

    /// Returns the names of the existing worktrees, such as those left by interrupted runs. A name
    /// is the short ID of the attempt that owns the worktree.
    fn list_worktrees(&self) -> Vec<String> {
        Vec::new()
    }

    /// Commits the contents of the worktree `name` to its branch, and removes the checkout. A prune
    /// calls it for each listed worktree whose session no longer exists.
    async fn close_orphaned_worktree(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }
}

fn build_unsupported_error(feature: &str) -> Error {
    let message = format!("The host's `Workspaces` implementation does not support {feature}.");
    Error::new(Code::CapabilityUnavailable, message)
}
