//! Creation and removal of an attempt's git worktree.
//!
//! A metadata file exists from before the first change to the repository until after the last, so
//! `close_checkout` can clean up after an interruption at any step.

use std::io;
use std::path::{Path, PathBuf};

use depute_actors::{Checkout, CheckoutSpec, Warning, Work};
use tokio::fs;
use tokio::sync::OwnedMutexGuard;

use super::blocking::run_blocking;
use super::branch_log::BranchLog;
use super::commit::Committer;
use super::conflicts::{list_unresolved_paths, stage_conflicts};
use super::diff::describe_work;
use super::git::GitClient;
use super::include::copy_included_files;
use super::locks::lock_path;
use super::merge::{MergedWork, merge_inputs};
use super::metadata::CheckoutState::{Complete, Incomplete};
use super::metadata::{WORKTREES_DIRECTORY, WorktreeMetadata, get_worktree_directory};
use super::repository::Repository;
use super::runner::GitRunner;
use super::setup::{get_setup_path, is_setup_pending, record_setup_changes};
use super::working_tree::WorkingTree;
use crate::filesystem::remove_path;
use crate::process::create_private_directory;

/// The result of closing a checkout.
#[derive(Default)]
pub(super) struct CloseResult {
    pub work: Option<Work>,
    pub warnings: Vec<Warning>,
    /// Set if the branch lacks some changes. The checkout is then kept.
    pub error: Option<io::Error>,
}

/// Exclusive access to one attempt's checkout and branch. Neither needs to exist.
pub(super) struct Worktree {
    runner: GitRunner,
    name: String,
    directory: PathBuf,
    branch_log: BranchLog,
    _guard: OwnedMutexGuard<()>,
}

impl Worktree {
    /// Waits until no other operation uses the worktree `name`.
    pub async fn lock(runner: GitRunner, state_directory: &Path, name: &str) -> io::Result<Self> {
        create_private_directory(state_directory, WORKTREES_DIRECTORY)?;
        let directory = get_worktree_directory(&state_directory.canonicalize()?, name);

        Ok(Self {
            runner,
            name: name.to_owned(),
            branch_log: BranchLog::for_worktree(state_directory, name),
            _guard: lock_path(&directory).await,
            directory,
        })
    }

    /// Creates the checkout unless it exists.
    pub async fn open_checkout(&self, spec: &CheckoutSpec) -> io::Result<Checkout> {
        let metadata = match WorktreeMetadata::load_file(&self.directory) {
            Some((metadata, Complete)) if self.directory.exists() => metadata,
            Some((metadata, _)) => {
                let repository = Repository::open(&self.runner, &metadata.common_dir).await?;
                self.remove_checkout(&repository, &metadata).await?;
                self.create_checkout(spec).await?
            }
            None => self.create_checkout(spec).await?,
        };

        // `git gc` removes these directories, and a sandboxed command cannot create them.
        for directory in metadata.list_reference_directories() {
            fs::create_dir_all(directory).await?;
        }

        // Unlike `join`, collecting the components leaves no trailing slash.
        let working_directory: PathBuf = self
            .directory
            .components()
            .chain(metadata.prefix.components())
            .collect();
        fs::create_dir_all(&working_directory).await?;

        let mut conflicts = Vec::new();
        if metadata
            .input
            .as_ref()
            .is_some_and(MergedWork::has_conflicts)
        {
            conflicts = list_unresolved_paths(&self.runner, &self.directory, &metadata).await?;
        }
        Ok(Checkout {
            directory: working_directory,
            conflicts,
            needs_setup: is_setup_pending(&self.directory, &metadata),
        })
    }

    /// Records the changes that `setup` made to the open checkout.
    pub async fn finish_setup(&self) -> io::Result<()> {
        let metadata = self.load_open_metadata()?;
        let git = metadata
            .create_client(&self.runner, &self.directory)
            .await?;
        record_setup_changes(&git, &self.directory).await
    }

    /// Returns the paths with unresolved conflicts in the open checkout.
    pub async fn list_conflicts(&self) -> io::Result<Vec<String>> {
        list_unresolved_paths(&self.runner, &self.directory, &self.load_open_metadata()?).await
    }

    /// Commits and removes the checkout. Returns `None` if there was none.
    pub async fn close_checkout(&self, artifacts: &[String]) -> io::Result<Option<CloseResult>> {
        let Some((metadata, state)) = WorktreeMetadata::load_file(&self.directory) else {
            if self.directory.exists() {
                return Err(io::Error::other("its metadata file is missing or invalid"));
            }

            // A crash can truncate this file, which is written before anything else is created.
            remove_path(&Incomplete.get_metadata_path(&self.directory))?;
            return Ok(None);
        };

        let repository = Repository::open(&self.runner, &metadata.common_dir).await?;
        let mut result = CloseResult::default();
        let mut unsaved_path = None;
        let commit = if state == Complete && !is_setup_pending(&self.directory, &metadata) {
            let mut committer = Committer::new(&self.runner, &self.directory, &metadata).await?;
            unsaved_path = committer.stage_files(artifacts).await?.into_iter().next();
            let commit = self
                .commit_to_branch(&committer, &repository, &metadata)
                .await?;
            result.warnings = committer.build_warnings(&commit).await?;
            Some(commit)
        } else {
            repository.find_branch_tip(&metadata.branch).await?
        };

        if let Some(commit) = commit {
            let has_branch = Some(&commit) != metadata.base.as_ref();
            let branch = has_branch.then(|| metadata.branch.clone());
            let input = metadata.get_input(&commit);
            result.work = Some(describe_work(repository.git(), &input, commit, branch).await);
        }

        result.error = match unsaved_path {
            None => self.remove_checkout(&repository, &metadata).await.err(),
            Some(path) => Some(io::Error::other(format!(
                "the branch {} contains everything except {}, which is in a submodule, is a \
                 new secret file, is listed in .worktreeinclude, is an empty directory or has a \
                 name that git reserves",
                metadata.branch,
                path.display()
            ))),
        };
        Ok(Some(result))
    }

    /// Returns the work that an earlier attempt left on the branch, if the branch exists.
    pub async fn find_branch_work(&self, spec: &CheckoutSpec) -> io::Result<Option<Work>> {
        let working_tree = WorkingTree::open(&self.runner, &spec.workspace).await?;
        let repository = Repository::open(&self.runner, &working_tree.common_dir).await?;
        let branch = repository.select_branch(&self.name).await?;
        let Some(branch_tip) = repository.find_branch_tip(&branch).await? else {
            return Ok(None);
        };

        let input = merge_inputs(&working_tree.git, spec, Some(&branch_tip)).await?;
        let work = describe_work(repository.git(), &input, branch_tip, Some(branch)).await;
        Ok(Some(work))
    }

    fn load_open_metadata(&self) -> io::Result<WorktreeMetadata> {
        match WorktreeMetadata::load_file(&self.directory) {
            Some((metadata, Complete)) => Ok(metadata),
            _ => Err(io::Error::other("its metadata file is missing or invalid")),
        }
    }

    async fn create_checkout(&self, spec: &CheckoutSpec) -> io::Result<WorktreeMetadata> {
        let working_tree = WorkingTree::open(&self.runner, &spec.workspace).await?;
        let git = &working_tree.git;
        let repository = Repository::open(&self.runner, &working_tree.common_dir).await?;

        let branch = repository.select_branch(&self.name).await?;
        let branch_tip = repository.find_branch_tip(&branch).await?;
        let mut input = merge_inputs(git, spec, branch_tip.as_deref()).await?;
        let checkout_commit = match &branch_tip {
            Some(branch_tip) => input.merge_into(git, branch_tip).await?,
            None => input.commit.clone(),
        };

        // Only its branch keeps a new merge commit reachable.
        let is_disposable = branch_tip.is_none() && input.merged_commits.is_empty();
        let mut metadata = WorktreeMetadata {
            git_dir: PathBuf::new(),
            common_dir: working_tree.common_dir.clone(),
            prefix: working_tree.prefix.clone(),
            base: is_disposable.then(|| checkout_commit.clone()),
            branch,
            checkout_commit: Some(checkout_commit.clone()),
            input: Some(input),
            task_name: Some(spec.task_name.clone()),
            main_checkout: Some(working_tree.root.clone()),
            has_setup: spec.has_setup,
            included_paths: Vec::new(),
            included_fingerprints: Vec::new(),
        };
        self.check_not_halted()?;
        self.branch_log.record_repository(&metadata.common_dir)?;
        metadata.save_file(&self.directory, Incomplete).await?;

        if branch_tip.as_ref() != Some(&checkout_commit) {
            repository
                .update_branch(&metadata.branch, &checkout_commit)
                .await?;
        }
        run_blocking(&self.directory, remove_path).await?;
        repository.unregister_worktree(&self.directory).await?;
        repository
            .register_worktree(git, &self.directory, &metadata.branch)
            .await?;

        self.check_not_halted()?;
        metadata.git_dir = self.check_out_files().await?;
        stage_conflicts(&self.runner, &self.directory, &mut metadata).await?;

        let fingerprints = copy_included_files(&working_tree, &self.directory).await?;
        metadata.included_paths = fingerprints.iter().map(|file| file.path.clone()).collect();
        metadata.included_fingerprints = fingerprints;

        metadata.save_file(&self.directory, Complete).await?;
        fs::remove_file(Incomplete.get_metadata_path(&self.directory)).await?;
        Ok(metadata)
    }

    /// Populates the registered worktree, and returns its git directory.
    async fn check_out_files(&self) -> io::Result<PathBuf> {
        // Conditional includes can define filters that apply only inside the worktree, so the
        // checkout needs a client that has read the configuration there.
        let variables = vec![("GIT_WORK_TREE", self.directory.clone().into())];
        let git = GitClient::new(&self.runner, &self.directory, variables).await?;
        let git_dir = git
            .run_command(&["rev-parse", "--absolute-git-dir"])
            .await?;

        // With `extensions.worktreeConfig`, the shared values of these keys apply to every
        // worktree, and would direct the child's git commands to another directory.
        let config_path = format!("{git_dir}/config.worktree");
        let directory = self.directory.to_string_lossy();
        for (key, value) in [("core.bare", "false"), ("core.worktree", &*directory)] {
            git.run_command(&["config", "--file", &config_path, key, value])
                .await?;
        }

        git.run_command(&["read-tree", "-u", "--reset", "HEAD"])
            .await?;
        Ok(git_dir.into())
    }

    /// Commits the index to the branch, and returns the branch's new tip.
    async fn commit_to_branch(
        &self,
        committer: &Committer<'_>,
        repository: &Repository,
        metadata: &WorktreeMetadata,
    ) -> io::Result<String> {
        let task_name = metadata.task_name.as_deref().unwrap_or("task");
        let message = format!("depute: {task_name}\n\nAttempt: {}", self.name);

        let branch_tip = repository.find_branch_tip(&metadata.branch).await?;
        let commit = committer.commit_index(branch_tip.clone(), &message).await?;
        if branch_tip.as_ref() != Some(&commit) {
            repository.update_branch(&metadata.branch, &commit).await?;
        }

        // The reflog would keep squashed or amended commits of the child reachable.
        if branch_tip != metadata.checkout_commit {
            repository
                .expire_unreachable_commits(&metadata.branch)
                .await;
        }
        Ok(commit)
    }

    /// Removes the checkout, its registration and its metadata, and the branch if it has no
    /// changes.
    async fn remove_checkout(
        &self,
        repository: &Repository,
        metadata: &WorktreeMetadata,
    ) -> io::Result<()> {
        // The state changes first, so that a partly removed checkout is never committed as
        // deletions by the child.
        let metadata_path = Incomplete.get_metadata_path(&self.directory);
        if let Some((_, Complete)) = WorktreeMetadata::load_file(&self.directory) {
            fs::rename(Complete.get_metadata_path(&self.directory), &metadata_path).await?;
        }

        run_blocking(&self.directory, remove_path).await?;
        repository.unregister_worktree(&self.directory).await?;
        repository.remove_branch_lock(&metadata.branch)?;

        let branch_tip = repository.find_branch_tip(&metadata.branch).await?;
        if branch_tip.is_some() && branch_tip == metadata.base {
            repository.delete_branch(&metadata.branch).await?;
        }

        // A crash can leave a truncated file for the complete state.
        remove_path(&Complete.get_metadata_path(&self.directory))?;
        remove_path(&get_setup_path(&self.directory))?;
        fs::remove_file(metadata_path).await
    }

    fn check_not_halted(&self) -> io::Result<()> {
        if self.runner.halt_token.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(())
    }
}
