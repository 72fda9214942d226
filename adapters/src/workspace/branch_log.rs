//! Records which repository has a session's branches and which of their commits were applied, and
//! deletes the branches that are no longer needed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::branch::{DEFAULT_NAMESPACE, format_reference, is_session_branch};
use super::index::to_path;
use super::merge::select_independent_commits;
use super::repository::Repository;
use super::runner::GitRunner;
use crate::filesystem::remove_path;
use crate::process::create_private_directory;

/// The subdirectory of the state directory that has one directory for each session with worktrees.
const BRANCHES_DIRECTORY: &str = "branches";

/// Contains the path of the repository's common directory.
const REPOSITORY_FILE: &str = "repository";

/// Has one line for each applied commit, in the form `COMMIT UNIX_MILLISECONDS`.
const APPLIED_FILE: &str = "applied";

/// The files of one session. They are not synced, because their loss only keeps a branch.
pub(super) struct BranchLog {
    state_directory: PathBuf,
    /// The session's short ID.
    session: String,
}

impl BranchLog {
    pub fn new(state_directory: &Path, session: &str) -> Self {
        Self {
            state_directory: state_directory.to_owned(),
            session: session.to_owned(),
        }
    }

    /// Returns the log of the session that owns the worktree `name`.
    pub fn for_worktree(state_directory: &Path, name: &str) -> Self {
        Self::new(state_directory, name.split('.').next().unwrap_or(name))
    }

    /// Returns the short ID of each session that has a log.
    pub fn list_sessions(state_directory: &Path) -> Vec<String> {
        let entries = fs::read_dir(state_directory.join(BRANCHES_DIRECTORY));
        entries
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect()
    }

    pub fn record_repository(&self, common_dir: &Path) -> io::Result<()> {
        let path = self.create_directory()?.join(REPOSITORY_FILE);
        fs::write(path, common_dir.as_os_str().as_bytes())
    }

    pub fn record_applied<'a>(&self, commits: impl Iterator<Item = &'a String>) -> io::Result<()> {
        let timestamp = depute_actors::get_unix_millis();
        let lines: String = commits
            .map(|commit| format!("{commit} {timestamp}\n"))
            .collect();

        let path = self.create_directory()?.join(APPLIED_FILE);
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(lines.as_bytes())
    }

    /// True if all of `commits` were applied.
    pub fn is_applied<'a>(&self, mut commits: impl Iterator<Item = &'a String>) -> bool {
        let applied_commits = self.list_applied_commits();
        commits.all(|commit| applied_commits.contains(commit))
    }

    fn list_applied_commits(&self) -> Vec<String> {
        let log = fs::read_to_string(self.get_directory().join(APPLIED_FILE)).unwrap_or_default();
        log.lines()
            .filter_map(|line| Some(line.split_once(' ')?.0.to_owned()))
            .collect()
    }

    /// Deletes each branch whose tip was applied, or is an ancestor of an applied commit or of
    /// another of the session's branches. Then removes the log.
    pub async fn prune_branches(&self, runner: &GitRunner) -> io::Result<()> {
        let directory = self.get_directory();
        let common_dir = fs::read(directory.join(REPOSITORY_FILE)).unwrap_or_default();
        let common_dir = to_path(&common_dir);

        if common_dir.is_dir() {
            let repository = Repository::open(runner, common_dir).await?;
            for branch in self.list_redundant_branches(&repository).await? {
                repository.delete_branch(&branch).await?;
            }
        }
        remove_path(&directory)
    }

    async fn list_redundant_branches(&self, repository: &Repository) -> io::Result<Vec<String>> {
        let git = repository.git();
        let pattern = format_reference(&format!("{DEFAULT_NAMESPACE}*/{}.*", self.session));

        // A branch that is checked out is in use.
        let format = "--format=%(if)%(worktreepath)%(then)%(else)\
            %(objectname) %(refname:lstrip=2)%(end)";
        let listing = git.run_command(&["for-each-ref", format, &pattern]).await?;
        let branches: Vec<(&str, &str)> = listing
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(_, branch)| is_session_branch(branch, &self.session))
            .collect();

        let mut applied_commits = Vec::new();
        for commit in self.list_applied_commits() {
            let revision = format!("{commit}^{{commit}}");
            applied_commits.extend(git.find_revision(&revision).await?);
        }

        let commits: Vec<&str> = branches
            .iter()
            .map(|(tip, _)| *tip)
            .chain(applied_commits.iter().map(String::as_str))
            .collect();
        let mut required_tips = select_independent_commits(git, &commits).await?;
        required_tips.retain(|tip| !applied_commits.iter().any(|commit| commit == tip));

        Ok(branches
            .iter()
            .filter(|(tip, _)| !required_tips.contains(tip))
            .map(|(_, branch)| branch.to_string())
            .collect())
    }

    fn get_directory(&self) -> PathBuf {
        self.state_directory
            .join(BRANCHES_DIRECTORY)
            .join(&self.session)
    }

    fn create_directory(&self) -> io::Result<PathBuf> {
        create_private_directory(&self.state_directory, BRANCHES_DIRECTORY)?;
        let directory = self.get_directory();
        fs::create_dir_all(&directory)?;
        Ok(directory)
    }
}
