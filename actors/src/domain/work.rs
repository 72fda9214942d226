//! The code that a worktree run produced.

/// The commits that contain the code of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// The commit of the workspace snapshot that all of `commits` descend from.
    pub snapshot: String,
    /// One commit for a run, which is its input commit if it changed nothing. A group has the
    /// commits of its final members.
    pub commits: Vec<String>,
    /// The branch that was created for the commit. `None` if the commit is the snapshot.
    pub branch: Option<String>,
    /// The paths that the run itself changed, relative to the root of the repository.
    pub files: Vec<String>,
    /// The run's own changes, as a unified diff of at most 64 KiB.
    pub diff: String,
}

impl Work {
    /// Describes work of which only the branch is known.
    pub fn from_branch(branch: String) -> Self {
        let reference = format!("refs/heads/{branch}");
        Self {
            snapshot: reference.clone(),
            commits: vec![reference],
            branch: Some(branch),
            ..Self::default()
        }
    }
}
