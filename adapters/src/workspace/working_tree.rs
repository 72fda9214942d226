//! The user's working tree.

use std::io;
use std::path::{Path, PathBuf};

use super::git::GitClient;
use super::runner::GitRunner;

/// The working tree that contains a workspace.
pub(super) struct WorkingTree {
    /// A client that runs in `root`, so that all paths are relative to it.
    pub git: GitClient,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// The path of the workspace, relative to `root`.
    pub prefix: PathBuf,
}

impl WorkingTree {
    pub async fn open(runner: &GitRunner, workspace: &Path) -> io::Result<Self> {
        let git = GitClient::new(runner, workspace, Vec::new()).await?;
        let arguments = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
            "--show-prefix",
        ];
        let output = match git.run_command(&arguments).await {
            Ok(output) => output,
            // With `extensions.worktreeConfig`, a linked worktree can inherit `core.bare=true`.
            Err(error) => {
                let mut ancestors = workspace.ancestors();
                let root = ancestors.find(|directory| directory.join(".git").is_file());
                let git = git.with_variable("GIT_WORK_TREE", root.ok_or(error)?);
                git.run_command(&arguments).await?
            }
        };

        let lines: Vec<&str> = output.split('\n').collect();
        let [root, git_dir, common_dir, prefix] = lines[..] else {
            return Err(io::Error::other("its path contains a newline"));
        };
        Ok(Self {
            git: git
                .with_variable("GIT_DIR", git_dir)
                .with_work_tree(root.as_ref()),
            root: root.into(),
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
            prefix: prefix.into(),
        })
    }
}
