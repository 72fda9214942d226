//! The state that all worktrees of a repository share: branches and worktree registrations.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::blocking::run_blocking;
use super::branch::{DEFAULT_NAMESPACE, format_reference, select_branch};
use super::git::GitClient;
use super::locks::lock_path;
use super::runner::GitRunner;
use crate::filesystem::remove_path;

/// A repository, addressed by its common directory and therefore independent of any working tree.
///
/// Modifications are serialized. `git worktree add` reads the files of every worktree and fails if
/// one is partly created, and a reference update can need a repository-wide lock file.
pub(super) struct Repository {
    git: GitClient,
    common_dir: PathBuf,
}

impl Repository {
    pub async fn open(runner: &GitRunner, common_dir: &Path) -> io::Result<Self> {
        // `GIT_WORK_TREE` overrides `core.worktree`, which may name a directory that was removed.
        // No command of this client accesses the working tree.
        let variables = vec![
            ("GIT_DIR", common_dir.into()),
            ("GIT_WORK_TREE", common_dir.into()),
        ];

        Ok(Self {
            git: GitClient::new(runner, common_dir, variables).await?,
            common_dir: common_dir.to_owned(),
        })
    }

    /// A client for commands that read only objects and references.
    pub fn git(&self) -> &GitClient {
        &self.git
    }

    /// Returns the name of the branch for the worktree `name`. The branch need not exist.
    pub async fn select_branch(&self, name: &str) -> io::Result<String> {
        let namespace_pattern = format_reference(&format!("{DEFAULT_NAMESPACE}*"));
        let arguments = [
            "for-each-ref",
            "--ignore-case",
            "--format=%(refname:lstrip=2)",
            &namespace_pattern,
            &format!("{namespace_pattern}/{name}"),
        ];
        let output = self.git.run_command(&arguments).await?;

        let existing_branches: Vec<&str> = output.lines().collect();
        Ok(select_branch(name, &existing_branches))
    }

    /// Returns the commit ID of `branch`, or `None` if the branch does not exist.
    pub async fn find_branch_tip(&self, branch: &str) -> io::Result<Option<String>> {
        self.git.find_revision(&format_reference(branch)).await
    }

    /// Sets `branch` to `commit`, and creates it if necessary.
    pub async fn update_branch(&self, branch: &str, commit: &str) -> io::Result<()> {
        self.remove_branch_lock(branch)?;
        self.run_exclusively(&["update-ref", &format_reference(branch), commit])
            .await
    }

    /// Removes the entries of the reflog of `branch` that name commits outside its history.
    pub async fn expire_unreachable_commits(&self, branch: &str) {
        let reference = format_reference(branch);
        let arguments = ["reflog", "expire", "--expire-unreachable=all", &reference];

        // The command fails if the branch has no reflog.
        let _ = self.run_exclusively(&arguments).await;
    }

    pub async fn delete_branch(&self, branch: &str) -> io::Result<()> {
        self.run_exclusively(&["update-ref", "-d", &format_reference(branch)])
            .await
    }

    /// Removes the lock file that a killed git process left for `branch`, which only its own
    /// worktree updates.
    pub fn remove_branch_lock(&self, branch: &str) -> io::Result<()> {
        if self.uses_reftable() {
            return Ok(());
        }
        remove_path(&self.common_dir.join(format_reference(branch) + ".lock"))
    }

    /// Registers an empty worktree at `directory`, with `HEAD` at `branch`. It inherits the sparse
    /// checkout patterns of the working tree in which `workspace_git` runs.
    pub async fn register_worktree(
        &self,
        workspace_git: &GitClient,
        directory: &Path,
        branch: &str,
    ) -> io::Result<()> {
        let directory = directory.to_string_lossy();
        let mut arguments = vec!["worktree", "add", "--no-checkout"];

        // A reftable stores all branches in the same files, so the sandbox cannot allow a write to
        // only one. A detached `HEAD` is stored in the worktree's own git directory.
        if self.uses_reftable() {
            arguments.push("--detach");
        }
        arguments.extend([&*directory, branch]);

        let _guard = lock_path(&self.common_dir).await;
        workspace_git.run_command(&arguments).await?;
        Ok(())
    }

    /// Removes the registration of the worktree at `directory`. Unlike `git worktree remove`, this
    /// also removes one that a killed `git worktree add` left incomplete.
    pub async fn unregister_worktree(&self, directory: &Path) -> io::Result<()> {
        let _guard = lock_path(&self.common_dir).await;
        let directory = directory.to_owned();

        run_blocking(&self.common_dir.join("worktrees"), move |registrations| {
            let entries = match fs::read_dir(registrations) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                result => result?,
            };
            for entry in entries {
                let git_dir = entry?.path();
                if is_registration_of(&git_dir, &directory) {
                    remove_path(&git_dir)?;
                }
            }

            // This fails while another worktree is registered.
            let _ = fs::remove_dir(registrations);
            Ok(())
        })
        .await
    }

    fn uses_reftable(&self) -> bool {
        self.common_dir.join("reftable").is_dir()
    }

    async fn run_exclusively(&self, arguments: &[&str]) -> io::Result<()> {
        let _guard = lock_path(&self.common_dir).await;
        self.git.run_command(arguments).await?;
        Ok(())
    }
}

/// Returns true if `git_dir` is the git directory of the worktree at `directory`.
fn is_registration_of(git_dir: &Path, directory: &Path) -> bool {
    let gitdir_file = git_dir.join("gitdir");
    let mut target = String::new();

    // Reading a FIFO would block.
    if gitdir_file.is_file() {
        target = fs::read_to_string(gitdir_file).unwrap_or_default();
    }

    match target.trim_suffix('\n') {
        "" => git_dir.file_name() == directory.file_name(),
        target => Path::new(target) == directory.join(".git"),
    }
}
