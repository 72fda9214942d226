//! The implementation of `Workspaces`. It converts the results of the other modules.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use depute_actors::text::format_truncated_list;
use depute_actors::{
    AttemptId, Checkout, CheckoutSpec, ClosedCheckout, Code, DiffFormat, Error, Result, SessionId,
    Snapshot, Work, Workspaces,
};
use futures::future::BoxFuture;
use rustix::fs::{Mode, OFlags};

use super::apply::{ApplyResult, apply_work};
use super::branch_log::BranchLog;
use super::diff::read_diff;
use super::merge::{MergedWork, merge_work};
use super::metadata::{get_worktree_directory, list_worktree_names};
use super::protected::ProtectedFiles;
use super::runner::GitRunner;
use super::snapshot::take_snapshot;
use super::working_tree::WorkingTree;
use super::worktree::{CloseResult, Worktree};
use crate::config::{Config, Environment};
use crate::process::Launcher;
use crate::secrets::PathPolicy;

/// Timeout for git during admission, which a run's timeouts and cancellation do not cover.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(30);

/// Workspaces that are directories on this machine. Worktrees are stored in the state directory.
pub struct LocalWorkspaces {
    state_directory: PathBuf,
    environment: Option<Environment>,
    config_path: Option<PathBuf>,
}

impl LocalWorkspaces {
    /// Creates an instance without any I/O. git runs with this process's `PATH` and `HOME`.
    pub fn new(state_directory: impl Into<PathBuf>) -> Self {
        Self {
            state_directory: state_directory.into(),
            environment: None,
            config_path: None,
        }
    }

    /// Makes git run with the `PATH` and `HOME` of `environment` instead.
    pub fn with_environment(self, environment: Environment) -> Self {
        Self {
            environment: Some(environment),
            ..self
        }
    }

    /// Excludes the configuration file at `config_path`, which can contain keys, from snapshots.
    pub fn with_config_path(self, config_path: Option<PathBuf>) -> Self {
        Self {
            config_path,
            ..self
        }
    }

    fn build_config(&self) -> Config {
        let environment = self.environment.clone();
        Config {
            environment: environment.unwrap_or_else(Environment::current),
            path: self.config_path.clone(),
            ..Config::default()
        }
    }

    pub(super) fn create_runner(&self) -> GitRunner {
        GitRunner::new(Launcher::new(&self.build_config(), &self.state_directory))
    }

    fn list_private_paths(&self, working_tree: &WorkingTree) -> Vec<PathBuf> {
        PathPolicy::new(&self.build_config(), self.state_directory.clone())
            .list_search_exclusions(&working_tree.root)
    }

    async fn lock_worktree(&self, name: &str, runner: GitRunner) -> io::Result<Worktree> {
        Worktree::lock(runner, &self.state_directory, name).await
    }

    /// Closes the worktree of `spec`. If it has no checkout, describes its branch.
    async fn close_or_describe(
        &self,
        runner: GitRunner,
        spec: &CheckoutSpec,
        artifacts: &[String],
    ) -> io::Result<CloseResult> {
        let name = format_worktree_name(spec.attempt);
        let worktree = self.lock_worktree(&name, runner).await?;

        Ok(match worktree.close_checkout(artifacts).await? {
            Some(result) => result,
            // Nothing is unsaved, so it is no error if the workspace is not a repository.
            None => CloseResult {
                work: worktree.find_branch_work(spec).await.unwrap_or_default(),
                ..CloseResult::default()
            },
        })
    }

    async fn list_protected_files(
        &self,
        directory: &Path,
        globs: &[String],
    ) -> io::Result<ProtectedFiles> {
        let runner = self.create_runner();
        ProtectedFiles::list_files(&runner, &self.state_directory, directory, globs).await
    }

    /// Merges `work` in the repository of `workspace`. A conflict is an error.
    async fn merge_final_work(
        &self,
        workspace: &Path,
        work: &[Work],
    ) -> Result<(WorkingTree, MergedWork)> {
        let map_error = |error| build_error("read the work", &error);
        let working_tree = WorkingTree::open(&self.create_runner(), workspace)
            .await
            .map_err(map_error)?;
        let merged = merge_work(&working_tree.git, work, None)
            .await
            .map_err(map_error)?;

        if merged.has_conflicts() {
            let message = format!(
                "The final tasks conflict with each other in {}. Pass the id of one run, or add a \
                 task that depends on them and resolves the conflict.",
                format_truncated_list(merged.format_conflicted_paths())
            );
            return Err(Error::new(Code::MergeConflict, message));
        }
        Ok((working_tree, merged))
    }
}

#[async_trait]
impl Workspaces for LocalWorkspaces {
    fn resolve(&self, directory: &Path) -> Result<PathBuf> {
        let cause = match directory.canonicalize() {
            Ok(real_path) if real_path.is_dir() => return Ok(real_path),
            Ok(_) => "it is not a directory".to_owned(),
            Err(error) => error.to_string(),
        };

        let message = format!(
            "Cannot use {} as the workspace: {cause}. Specify an existing directory.",
            directory.display()
        );
        Err(Error::new(Code::InvalidConfig, message))
    }

    async fn persist(&self, directory: &Path, paths: &[String]) -> Vec<Result<(), io::ErrorKind>> {
        if paths.is_empty() {
            return Vec::new();
        }

        let directory = directory.to_owned();
        let owned_paths = paths.to_vec();
        let sync_paths = move || {
            owned_paths
                .iter()
                .map(|path| sync_path(&directory, path).map_err(|error| error.kind()))
                .collect()
        };

        tokio::task::spawn_blocking(sync_paths)
            .await
            .unwrap_or_else(|_| vec![Err(io::ErrorKind::Other); paths.len()])
    }

    async fn read_file_stamp(&self, directory: &Path, path: &str) -> Option<String> {
        let metadata = tokio::fs::metadata(directory.join(path)).await.ok()?;
        Some(format!(
            "{}:{}:{}.{}",
            metadata.ino(),
            metadata.len(),
            metadata.mtime(),
            metadata.mtime_nsec()
        ))
    }

    fn list_worktrees(&self) -> Vec<String> {
        list_worktree_names(&self.state_directory)
    }

    async fn close_orphaned_worktree(&self, name: &str) -> io::Result<()> {
        let worktree = self.lock_worktree(name, self.create_runner()).await?;
        let result = worktree.close_checkout(&[]).await?;
        result.and_then(|result| result.error).map_or(Ok(()), Err)
    }

    async fn check_worktree(&self, workspace: &Path) -> Result<()> {
        let runner = self.create_runner();
        let verify_head = async {
            let working_tree = WorkingTree::open(&runner, workspace).await?;
            working_tree.git.resolve_revision("HEAD").await?;
            Ok(())
        };

        tokio::time::timeout(ADMISSION_TIMEOUT, verify_head)
            .await
            .unwrap_or_else(|_| {
                let seconds = ADMISSION_TIMEOUT.as_secs();
                Err(io::Error::other(format!("git timed out after {seconds} s")))
            })
            .map_err(|error| build_creation_error(workspace, &error))
    }

    async fn take_snapshot(&self, workspace: &Path) -> Result<Option<Snapshot>> {
        let runner = self.create_runner().with_idle_timeout(ADMISSION_TIMEOUT);
        let working_tree = WorkingTree::open(&runner, workspace)
            .await
            .map_err(|error| build_creation_error(workspace, &error))?;
        let private_paths = self.list_private_paths(&working_tree);

        take_snapshot(&working_tree, &self.state_directory, private_paths)
            .await
            .map(Some)
            .map_err(|error| build_error("take a snapshot of the workspace", &error))
    }

    async fn open_checkout(&self, spec: &CheckoutSpec) -> Result<Checkout> {
        let runner = self.create_runner();
        let _halt_on_drop = runner.halt_token.clone().drop_guard();

        let open_checkout = async {
            let worktree = self
                .lock_worktree(&format_worktree_name(spec.attempt), runner)
                .await?;
            let spec = spec.clone();

            // The task outlives a dropped caller, so that git is not killed while it holds a lock
            // file. It owns the worktree's lock, for which `close_checkout` waits.
            tokio::spawn(async move { worktree.open_checkout(&spec).await }).await?
        };

        open_checkout
            .await
            .map_err(|error| build_creation_error(&spec.workspace, &error))
    }

    async fn finish_setup(&self, attempt: AttemptId) -> Result<()> {
        let name = format_worktree_name(attempt);
        let finish_setup = async {
            let worktree = self.lock_worktree(&name, self.create_runner()).await?;
            worktree.finish_setup().await
        };

        finish_setup
            .await
            .map_err(|error| build_error("list the files that `setup` wrote", &error))
    }

    async fn list_conflicts(&self, attempt: AttemptId) -> Result<Vec<String>> {
        let name = format_worktree_name(attempt);
        let list_conflicts = async {
            let worktree = self.lock_worktree(&name, self.create_runner()).await?;
            worktree.list_conflicts().await
        };

        list_conflicts
            .await
            .map_err(|error| build_error("check the worktree for conflicts", &error))
    }

    async fn close_checkout(
        &self,
        spec: &CheckoutSpec,
        artifacts: &[String],
        halt_signal: BoxFuture<'_, ()>,
    ) -> ClosedCheckout {
        let mut runner = self.create_runner();
        runner.waits_while_active = true;
        let halt_token = runner.halt_token.clone();

        let mut close_checkout = Box::pin(self.close_or_describe(runner, spec, artifacts));
        let result = tokio::select! {
            result = &mut close_checkout => result,
            () = halt_signal => {
                halt_token.cancel();
                close_checkout.await
            }
        };
        let result = result.unwrap_or_else(|error| CloseResult {
            error: Some(error),
            ..CloseResult::default()
        });

        let error = result.error.map(|error| {
            let name = format_worktree_name(spec.attempt);
            let message = format!(
                "Cannot save the worktree: {error}. The changes are still in {}.",
                get_worktree_directory(&self.state_directory, &name).display()
            );
            Error::new(Code::RuntimeError, message)
        });
        ClosedCheckout {
            work: result.work,
            warnings: result.warnings,
            error,
        }
    }

    async fn record_protected_paths(&self, directory: &Path, globs: &[String]) -> Result<String> {
        let build_baseline = async {
            let files = self.list_protected_files(directory, globs).await?;
            files.build_baseline().await
        };

        build_baseline
            .await
            .map_err(|error| build_error("read `protected_paths`", &error))
    }

    async fn list_protected_changes(
        &self,
        directory: &Path,
        globs: &[String],
        baseline: &str,
    ) -> Result<Vec<String>> {
        let list_changes = async {
            let files = self.list_protected_files(directory, globs).await?;
            files.list_changes(baseline).await
        };

        list_changes
            .await
            .map_err(|error| build_error("read `protected_paths`", &error))
    }

    async fn diff_work(
        &self,
        workspace: &Path,
        work: &[Work],
        format: DiffFormat,
    ) -> Result<Vec<u8>> {
        let (working_tree, merged) = self.merge_final_work(workspace, work).await?;

        read_diff(&working_tree.git, &merged.snapshot, &merged.commit, format)
            .await
            .map_err(|error| build_error("read the work", &error))
    }

    async fn apply_work(
        &self,
        workspace: &Path,
        session: SessionId,
        work: &[Work],
    ) -> Result<Vec<String>> {
        let (working_tree, merged) = self.merge_final_work(workspace, work).await?;
        let private_paths = self.list_private_paths(&working_tree);
        let result = apply_work(&working_tree, &self.state_directory, private_paths, &merged)
            .await
            .map_err(|error| build_error("apply the work", &error))?;

        let log = BranchLog::new(&self.state_directory, &session.to_short_string());
        let commits = work.iter().flat_map(|work| &work.commits);
        match result {
            ApplyResult::Applied(paths) => {
                if let Err(error) = log.record_applied(commits) {
                    tracing::warn!("cannot record the applied work of session {session}: {error}");
                }
                Ok(paths)
            }
            ApplyResult::Conflicted(paths) => {
                let advice = if log.is_applied(commits) {
                    "This work was already applied, and those files have changed since."
                } else {
                    "Move those files or stash their changes, and apply again."
                };
                let message = format!(
                    "The work conflicts with changes in the working tree to {}. No file was \
                     modified. {advice}",
                    format_truncated_list(paths)
                );
                Err(Error::new(Code::MergeConflict, message))
            }
        }
    }

    fn list_branch_sessions(&self) -> Vec<String> {
        BranchLog::list_sessions(&self.state_directory)
    }

    async fn prune_branches(&self, session: &str) -> io::Result<()> {
        BranchLog::new(&self.state_directory, session)
            .prune_branches(&self.create_runner())
            .await
    }

    async fn open_worktree(
        &self,
        workspace: &Path,
        owner: AttemptId,
        base_branch: Option<&str>,
    ) -> Result<PathBuf> {
        let mut spec = build_default_spec(workspace, owner);
        spec.inputs
            .extend(base_branch.map(|branch| Work::from_branch(branch.to_owned())));
        Ok(self.open_checkout(&spec).await?.directory)
    }

    async fn close_worktree(
        &self,
        workspace: &Path,
        owner: AttemptId,
        artifacts: &[String],
    ) -> Result<Option<String>> {
        let halt_signal = Box::pin(std::future::pending());
        self.close_worktree_with_halt(workspace, owner, artifacts, halt_signal)
            .await
    }

    async fn close_worktree_with_halt(
        &self,
        workspace: &Path,
        owner: AttemptId,
        artifacts: &[String],
        halt_signal: BoxFuture<'_, ()>,
    ) -> Result<Option<String>> {
        let spec = build_default_spec(workspace, owner);
        let closed = self.close_checkout(&spec, artifacts, halt_signal).await;

        match closed.error {
            Some(error) => Err(error),
            None => Ok(closed.work.and_then(|work| work.branch)),
        }
    }
}

/// Describes a worktree of `HEAD`.
pub(super) fn build_default_spec(workspace: &Path, attempt: AttemptId) -> CheckoutSpec {
    CheckoutSpec {
        workspace: workspace.to_owned(),
        attempt,
        task_name: "task".to_owned(),
        snapshot: None,
        inputs: Vec::new(),
        has_setup: false,
    }
}

fn build_error(action: &str, cause: &io::Error) -> Error {
    Error::new(Code::RuntimeError, format!("Cannot {action}: {cause}."))
}

pub(super) fn format_worktree_name(owner: AttemptId) -> String {
    format!("{}.{}", owner.run.to_short_string(), owner.number)
}

fn build_creation_error(workspace: &Path, cause: &io::Error) -> Error {
    let message = format!(
        "Cannot create a git worktree of {}: {cause}. `isolation: worktree` requires git and a \
         repository with a commit.",
        workspace.display()
    );
    Error::new(Code::CapabilityUnavailable, message)
}

/// Syncs the file or directory at `path`, and its ancestors up to and including `workspace`.
fn sync_path(workspace: &Path, path: &str) -> io::Result<()> {
    let real_path = workspace.join(path).canonicalize()?;
    let ancestors = real_path
        .ancestors()
        .skip(1)
        .take_while(|directory| directory.starts_with(workspace));

    for path in [real_path.as_path()].into_iter().chain(ancestors) {
        // Without `NONBLOCK`, opening a FIFO would wait for a writer.
        let descriptor = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
        File::from(descriptor).sync_all()?;
    }
    Ok(())
}
