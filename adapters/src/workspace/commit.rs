//! Commits the contents of a worktree to its branch.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use depute_actors::Warning;
use tokio::fs;

use super::blocking::run_blocking;
use super::git::GitClient;
use super::index::{MISSING_MODE, RawChange, join_paths, split_paths};
use super::metadata::WorktreeMetadata;
use super::omissions::{build_warning, list_edited_included_files, list_new_ignored_files};
use super::probe::probe_file_system;
use super::runner::GitRunner;
use super::secret_files::{has_secret_history, select_secret_files};
use super::setup::list_unchanged_setup_paths;
use super::submodules::list_unsaved_submodules;
use super::tracked::{TrackedChanges, list_staged_changes, revert_entries, stage_paths};
use super::untracked::{is_nested_repository, list_untracked_paths};
use crate::filesystem::remove_fifos;
use crate::secrets::is_secret_name;

/// Stages and commits the files of one worktree.
pub(super) struct Committer<'a> {
    git: GitClient,
    runner: &'a GitRunner,
    directory: &'a Path,
    metadata: &'a WorktreeMetadata,
    /// The commit that was checked out, if the repository sets `core.fileMode=false`. The child can
    /// then change a mode in the index without changing it on disk.
    mode_baseline: Option<&'a str>,
    /// The paths that `.worktreeinclude` or `setup` produced, which are not the child's work, and
    /// `secret_paths`.
    excluded_paths: HashSet<PathBuf>,
    /// The new files that have a secret name.
    secret_paths: Vec<PathBuf>,
}

impl<'a> Committer<'a> {
    /// Creates a committer for the worktree at `directory`.
    pub async fn new(
        runner: &'a GitRunner,
        directory: &'a Path,
        metadata: &'a WorktreeMetadata,
    ) -> io::Result<Self> {
        let mut git = metadata.create_client(runner, directory).await?;

        let arguments = ["config", "--type=bool", "--default=true", "core.fileMode"];
        let mut mode_baseline = None;
        if git.run_command(&arguments).await? == "false" {
            mode_baseline = metadata.checkout_commit.as_deref();
        }

        // The repository's values describe the file system of its main working tree.
        for (key, is_enabled) in run_blocking(directory, probe_file_system).await? {
            git.override_config(key, if is_enabled { "true" } else { "false" });
        }

        let mut excluded_paths = run_blocking(directory, list_unchanged_setup_paths).await?;
        excluded_paths.extend(metadata.included_paths.iter().map(|path| path.0.clone()));

        Ok(Self {
            git,
            runner,
            directory,
            metadata,
            mode_baseline,
            excluded_paths,
            secret_paths: Vec::new(),
        })
    }

    /// Stages all changes, and `artifacts` even if git ignores them. Returns the paths whose changes
    /// could not be staged.
    pub async fn stage_files(&mut self, artifacts: &[String]) -> io::Result<Vec<PathBuf>> {
        let git_dir = &self.metadata.git_dir;

        // git treats a missing index as empty, which would delete every file that is not checked out.
        if !git_dir.join("index").is_file() {
            return Err(io::Error::other("its git index file is missing"));
        }

        // A git process that was killed with its run leaves a stale lock file.
        let _ = fs::remove_file(git_dir.join("index.lock")).await;

        // git cannot store a FIFO, and blocks on one that is named `.gitignore`, for example.
        run_blocking(self.directory, remove_fifos).await?;

        let checkout_commit = self.metadata.checkout_commit.as_deref().unwrap_or("HEAD");
        self.exclude_secret_files(checkout_commit).await?;

        let git = &self.git;
        let mut changes = TrackedChanges::find_changes(git, self.directory, git_dir).await?;
        changes.exclude_paths(&self.excluded_paths);
        changes.stage_changes(git, self.mode_baseline).await?;
        let mut unstaged_paths = self.stage_untracked_files().await?;

        // The child may have staged or committed an excluded path.
        if !self.excluded_paths.is_empty() {
            let staged_changes = list_staged_changes(git, checkout_commit).await?;
            revert_entries(git, &staged_changes, &self.excluded_paths).await?;
        }
        unstaged_paths.extend(self.stage_artifacts(artifacts).await?);

        let mut submodule_paths = changes.submodule_paths;
        submodule_paths.retain(|path| !self.excluded_paths.contains(path));
        unstaged_paths.extend(
            list_unsaved_submodules(
                self.runner,
                git,
                self.directory,
                checkout_commit,
                submodule_paths,
            )
            .await?,
        );
        Ok(unstaged_paths)
    }

    /// Excludes each file with a secret name that is not in `checkout_commit`, staged or not.
    async fn exclude_secret_files(&mut self, checkout_commit: &str) -> io::Result<()> {
        let (mut new_paths, staged_changes) = tokio::try_join!(
            self.list_untracked_files(&["--exclude-standard"]),
            list_staged_changes(&self.git, checkout_commit),
        )?;
        new_paths.extend(
            RawChange::parse_listing(&staged_changes)
                .filter(|change| change.old_mode == MISSING_MODE)
                .map(|change| change.path.to_owned())
                .filter(|path| !self.excluded_paths.contains(path)),
        );

        self.secret_paths =
            select_secret_files(&self.git, self.directory, checkout_commit, new_paths).await?;
        self.excluded_paths
            .extend(self.secret_paths.iter().cloned());
        Ok(())
    }

    /// Returns warnings about the changes that `commit`, the result of [`Self::commit_index`], omits.
    pub async fn build_warnings(&self, commit: &str) -> io::Result<Vec<Warning>> {
        let included_files = list_edited_included_files(self.directory, self.metadata).await?;

        // Next to other changes, ignored files are assumed to be build output.
        let mut ignored_files = Vec::new();
        if self.metadata.checkout_commit.as_deref() == Some(commit) {
            ignored_files =
                list_new_ignored_files(&self.git, self.directory, self.metadata).await?;
        }

        let warnings = [
            build_warning(
                "new files that may contain secrets",
                self.secret_paths.clone(),
            ),
            build_warning(
                "changes to files that .worktreeinclude lists",
                included_files,
            ),
            build_warning(
                "files that git ignores, and the run changed no others",
                ignored_files,
            ),
        ];
        Ok(warnings.into_iter().flatten().collect())
    }

    /// Stages the untracked files that git does not ignore. Returns those that git skipped, which
    /// it does without failing if a name is reserved.
    async fn stage_untracked_files(&self) -> io::Result<Vec<PathBuf>> {
        let untracked_files = self.list_untracked_files(&["--exclude-standard"]).await?;
        let has_warning = stage_paths(&self.git, &join_paths(untracked_files)).await?;

        if !has_warning {
            return Ok(Vec::new());
        }
        self.list_untracked_files(&["--exclude-standard"]).await
    }

    /// Stages the ignored `artifacts`, and returns those that could not be staged.
    async fn stage_artifacts(&self, artifacts: &[String]) -> io::Result<Vec<PathBuf>> {
        if artifacts.is_empty() {
            return Ok(Vec::new());
        }

        // Only artifacts with no staged file are force-added. In a partly staged directory, the
        // ignored remainder is content such as `node_modules`.
        let unstaged_artifacts = self.list_unstaged_artifacts(artifacts).await?;
        if unstaged_artifacts.is_empty() {
            return Ok(unstaged_artifacts);
        }
        for path in &unstaged_artifacts {
            self.stage_ignored_files(path).await?;
        }
        self.list_unstaged_artifacts(artifacts).await
    }

    /// Commits the index with `message` unless it is already committed. Returns the ID of a commit
    /// that contains it, and that descends from `branch_tip` and from the checked-out commit. If the
    /// child committed a secret or included file, its commits are squashed instead.
    pub async fn commit_index(
        &self,
        branch_tip: Option<String>,
        message: &str,
    ) -> io::Result<String> {
        let git = &self.git;
        let tree = git.run_command(&["write-tree"]).await?;

        // The child may have moved `HEAD` off the branch, or reset both.
        let head = git.find_revision("HEAD").await?;
        let mut arguments = vec!["merge-base", "--independent"];
        arguments.extend(
            [&head, &branch_tip, &self.metadata.checkout_commit]
                .into_iter()
                .flatten()
                .map(String::as_str),
        );
        let mut parents = git.run_command(&arguments).await?;

        if let Some(checkout_commit) = &self.metadata.checkout_commit
            && parents != *checkout_commit
        {
            let tips: Vec<&str> = parents.lines().collect();
            let included_paths = &self.metadata.included_paths;
            if has_secret_history(git, checkout_commit, &tips, included_paths).await? {
                parents.clone_from(checkout_commit);
            }
        }

        if self.is_tree_committed(&tree, &parents).await? {
            return Ok(parents);
        }

        let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", message, &tree];
        arguments.extend(parents.lines().flat_map(|parent| ["-p", parent]));
        git.run_command(&arguments).await
    }

    /// Returns true if `parents`, which has one commit ID per line, is a single commit of `tree`.
    async fn is_tree_committed(&self, tree: &str, parents: &str) -> io::Result<bool> {
        if parents.contains('\n') {
            return Ok(false);
        }

        let revision = format!("{parents}^{{tree}}");
        let parent_tree = self.git.run_command(&["rev-parse", &revision]).await?;
        Ok(parent_tree == tree)
    }

    /// Stages the untracked files under `path`, including ignored ones but never secret ones.
    async fn stage_ignored_files(&self, path: &Path) -> io::Result<()> {
        let pathspec = format!(":(literal){}", path.display());
        let mut files = self.list_untracked_files(&["--", &pathspec]).await?;

        files.retain(|path| !path.iter().any(is_secret_name));
        stage_paths(&self.git, &join_paths(files)).await?;
        Ok(())
    }

    /// Returns the `artifacts` that exist in the worktree and have no file in the index. The paths
    /// have symlinks resolved, and are relative to the worktree.
    async fn list_unstaged_artifacts(&self, artifacts: &[String]) -> io::Result<Vec<PathBuf>> {
        let tracked_files = self.git.read_output(&["ls-files", "-z"]).await?;
        let staged_paths: HashSet<&Path> = split_paths(&tracked_files)
            .flat_map(Path::ancestors)
            .collect();

        let workspace = self.directory.join(&self.metadata.prefix);
        let mut unstaged_paths = Vec::new();
        for artifact in artifacts {
            if let Ok(real_path) = workspace.join(artifact).canonicalize()
                && let Ok(relative_path) = real_path.strip_prefix(self.directory)
                && !staged_paths.contains(relative_path)
            {
                unstaged_paths.push(relative_path.to_owned());
            }
        }
        Ok(unstaged_paths)
    }

    /// Lists the untracked files that `filter_arguments` select. Removes the `.git` entry of each
    /// nested repository that the child created, because git would stage none of its files.
    async fn list_untracked_files(&self, filter_arguments: &[&str]) -> io::Result<Vec<PathBuf>> {
        loop {
            let mut paths = list_untracked_paths(&self.git, filter_arguments).await?;
            paths.retain(|path| !self.excluded_paths.contains(path));

            let Some(repository) = paths.iter().find(|path| is_nested_repository(path)) else {
                return Ok(paths);
            };

            let git_path = self.directory.join(repository).join(".git");
            if git_path.is_dir() {
                fs::remove_dir_all(git_path).await?;
            } else {
                fs::remove_file(git_path).await?;
            }
        }
    }
}
