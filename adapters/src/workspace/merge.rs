//! Merges commits in the object database, without a checkout.
//!
//! Every commit that is created here has the date of its newest parent. The same inputs therefore
//! give the same commit ID on a resume, and in every task that merges them.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use depute_actors::{CheckoutSpec, Work};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::git::{GitClient, extract_stdout};
use super::index::{format_paths, to_path};
use super::stored_path::StoredPath;

const MERGE_MESSAGE: &str = "depute: merge upstream work";

/// The merge of any number of commits.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct MergedWork {
    /// The snapshot that `commit` descends from.
    pub snapshot: String,
    /// The result. Its files contain the conflict markers.
    pub commit: String,
    /// The two sides of each merge, whose IDs label the conflict markers. Empty if `commit` is one
    /// of the inputs.
    pub merged_commits: Vec<String>,
    pub conflicts: Vec<Conflict>,
}

/// A path that a merge could not resolve.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Conflict {
    pub path: StoredPath,
    /// The unmerged index entries, each as `MODE OBJECT STAGE`.
    pub entries: Vec<String>,
    /// The objects of the conflicting versions, without those that contain markers of these merges.
    pub side_objects: Vec<String>,
    /// The file's modification time in nanoseconds after the checkout, if the file exists.
    pub checkout_time: Option<i64>,
}

impl MergedWork {
    pub fn from_snapshot(snapshot: String) -> Self {
        Self {
            commit: snapshot.clone(),
            snapshot,
            merged_commits: Vec::new(),
            conflicts: Vec::new(),
        }
    }

    pub fn has_conflicts(&self) -> bool {
        !self.conflicts.is_empty()
    }

    pub fn format_conflicted_paths(&self) -> Vec<String> {
        format_paths(self.conflicts.iter().map(|conflict| &conflict.path.0))
    }

    /// Returns a commit that contains `commit` and `self.commit`, and records any conflicts.
    pub async fn merge_into(&mut self, git: &GitClient, commit: &str) -> io::Result<String> {
        let own_commit = self.commit.clone();
        self.merge_commits(git, &[commit, &own_commit]).await
    }

    /// Merges `commits`, which must not be empty, in order.
    async fn merge_commits(&mut self, git: &GitClient, commits: &[&str]) -> io::Result<String> {
        let commits = select_independent_commits(git, commits).await?;
        let mut result = commits[0].to_owned();
        if commits.len() == 1 {
            return Ok(result);
        }

        let git = &use_newest_date(git, &commits).await?;
        for commit in &commits[1..] {
            let (tree, conflicts) = merge_trees(git, &result, commit).await?;
            for conflict in conflicts {
                self.add_conflict(conflict);
            }

            let merge_commit = commit_tree(git, &tree, &[&result, commit], MERGE_MESSAGE).await?;
            self.merged_commits.extend([result, commit.to_string()]);
            result = merge_commit;
        }
        Ok(result)
    }

    fn add_conflict(&mut self, mut conflict: Conflict) {
        let mut conflicts = self.conflicts.iter_mut();
        match conflicts.find(|other| other.path == conflict.path) {
            // The first side contains the markers of the earlier conflict.
            Some(earlier) => {
                earlier.side_objects.extend(conflict.side_objects.pop());
                earlier.entries = conflict.entries;
            }
            None => self.conflicts.push(conflict),
        }
    }
}

/// Returns the commit on which the run that `spec` describes starts. `branch_tip` is the tip of the
/// run's branch, if an earlier attempt left one.
pub(super) async fn merge_inputs(
    git: &GitClient,
    spec: &CheckoutSpec,
    branch_tip: Option<&str>,
) -> io::Result<MergedWork> {
    if spec.inputs.iter().any(|work| !work.commits.is_empty()) {
        return merge_work(git, &spec.inputs, spec.snapshot.as_deref()).await;
    }

    let snapshot = match (&spec.snapshot, branch_tip) {
        (Some(snapshot), _) => resolve_commits(git, [snapshot.as_str()]).await?.remove(0),
        (None, Some(tip)) => git.run_command(&["merge-base", "HEAD", tip]).await?,
        (None, None) => git.resolve_revision("HEAD").await?,
    };
    Ok(MergedWork::from_snapshot(snapshot))
}

/// Merges the commits of `work`. If they descend from different snapshots, the changes of each are
/// moved onto `newest_snapshot`, which defaults to the last snapshot in `work`.
pub(super) async fn merge_work(
    git: &GitClient,
    work: &[Work],
    newest_snapshot: Option<&str>,
) -> io::Result<MergedWork> {
    let work = || work.iter().filter(|work| !work.commits.is_empty());
    let last_work = work().next_back();
    let last_snapshot = &last_work.ok_or(io::ErrorKind::InvalidInput)?.snapshot;

    let mut commits = resolve_commits(git, work().flat_map(|work| &work.commits)).await?;
    let mut snapshots = resolve_commits(git, work().map(|work| &work.snapshot)).await?;
    let mut snapshot = snapshots[0].clone();

    // With every snapshot as a parent, the merge base of each commit is its own snapshot.
    if snapshots.len() > 1 {
        let newest_snapshot = newest_snapshot.unwrap_or(last_snapshot);
        snapshot = resolve_commits(git, [newest_snapshot]).await?.remove(0);
        snapshots.retain(|other| *other != snapshot);
        snapshots.insert(0, snapshot.clone());

        let parents: Vec<&str> = snapshots.iter().map(String::as_str).collect();
        let tree = format!("{snapshot}^{{tree}}");
        commits.insert(0, create_commit(git, &tree, &parents, MERGE_MESSAGE).await?);
    }

    let commits: Vec<&str> = commits.iter().map(String::as_str).collect();
    let mut merged = MergedWork::from_snapshot(snapshot);
    merged.commit = merged.merge_commits(git, &commits).await?;
    Ok(merged)
}

/// Merges two commits, and returns the ID of the resulting tree with its conflicts.
pub(super) async fn merge_trees(
    git: &GitClient,
    ours: &str,
    theirs: &str,
) -> io::Result<(String, Vec<Conflict>)> {
    let arguments = [
        "merge-tree",
        "--write-tree",
        "-z",
        "--no-messages",
        "--allow-unrelated-histories",
        ours,
        theirs,
    ];
    let output = git.run_process(&arguments, &[]).await?;

    // The exit status is also 1 for some errors, which print no tree.
    let has_conflicts = output.status.code() == Some(1) && !output.stdout.is_empty();
    let listing = if has_conflicts {
        output.stdout
    } else {
        extract_stdout(arguments[0], output)?
    };

    let tree_length = listing.iter().take_while(|byte| **byte != 0).count();
    let (tree, entries) = listing.split_at(tree_length);
    let mut conflicts = parse_unmerged_entries(entries);

    // A conflict between directory renames has no entries.
    if has_conflicts && conflicts.is_empty() {
        conflicts.push(Conflict::new(".".into()));
    }
    Ok((String::from_utf8_lossy(tree).into_owned(), conflicts))
}

impl Conflict {
    fn new(path: PathBuf) -> Self {
        Self {
            path: StoredPath(path),
            entries: Vec::new(),
            side_objects: Vec::new(),
            checkout_time: None,
        }
    }
}

/// Parses records of the form `MODE OBJECT STAGE\tPATH`, which are sorted by path and stage.
pub(super) fn parse_unmerged_entries(listing: &[u8]) -> Vec<Conflict> {
    let mut conflicts: Vec<Conflict> = Vec::new();
    for record in listing.split(|byte| *byte == 0) {
        let Some(tab_index) = record.iter().position(|byte| *byte == b'\t') else {
            continue;
        };
        let entry = String::from_utf8_lossy(&record[..tab_index]).into_owned();
        let path = to_path(&record[tab_index + 1..]);

        let conflict = match conflicts.last_mut() {
            Some(conflict) if conflict.path.0 == path => conflict,
            _ => conflicts.push_mut(Conflict::new(path.to_owned())),
        };
        if let [_, object, "2" | "3"] = entry.split(' ').collect::<Vec<_>>()[..] {
            conflict.side_objects.push(object.to_owned());
        }
        conflict.entries.push(entry);
    }
    conflicts
}

/// Creates a commit of `tree`, and returns its ID.
pub(super) async fn create_commit(
    git: &GitClient,
    tree: &str,
    parents: &[&str],
    message: &str,
) -> io::Result<String> {
    commit_tree(
        &use_newest_date(git, parents).await?,
        tree,
        parents,
        message,
    )
    .await
}

/// Returns `commits` in order, without duplicates and without the ancestors of another.
pub(super) async fn select_independent_commits<'a>(
    git: &GitClient,
    commits: &[&'a str],
) -> io::Result<Vec<&'a str>> {
    if commits.len() < 2 {
        return Ok(commits.to_vec());
    }

    let arguments = [&["merge-base", "--independent"], commits].concat();
    let output = git.run_command(&arguments).await?;
    let mut independent_commits: HashSet<&str> = output.lines().collect();

    let mut commits = commits.to_vec();
    commits.retain(|commit| independent_commits.remove(commit));
    Ok(commits)
}

/// Returns the commit IDs of `revisions`, in order and without duplicates.
async fn resolve_commits(
    git: &GitClient,
    revisions: impl IntoIterator<Item = impl AsRef<str>>,
) -> io::Result<Vec<String>> {
    let input: String = revisions
        .into_iter()
        .map(|revision| format!("{}^{{commit}}\n", revision.as_ref()))
        .collect();
    let arguments = ["cat-file", "--batch-check=%(objectname)"];
    let output = git.run_with_input(&arguments, input.as_bytes()).await?;

    let mut commits = IndexSet::new();
    for line in String::from_utf8_lossy(&output).lines() {
        if let Some((revision, _)) = line.split_once("^{commit}") {
            let message = format!("the commit {revision} is no longer in the repository");
            return Err(io::Error::other(message));
        }
        commits.insert(line.to_owned());
    }
    Ok(commits.into_iter().collect())
}

/// Returns a client whose commits have the date of the newest of `commits`.
async fn use_newest_date(git: &GitClient, commits: &[&str]) -> io::Result<GitClient> {
    let arguments = [&["rev-list", "--no-walk", "--timestamp"], commits, &["--"]].concat();
    let output = git.run_command(&arguments).await?;
    let timestamps = output
        .lines()
        .filter_map(|line| line.split_once(' ')?.0.parse::<u64>().ok());

    let date = format!("@{} +0000", timestamps.max().unwrap_or_default());
    Ok(git
        .with_variable("GIT_AUTHOR_DATE", &date)
        .with_variable("GIT_COMMITTER_DATE", &date))
}

async fn commit_tree(
    git: &GitClient,
    tree: &str,
    parents: &[&str],
    message: &str,
) -> io::Result<String> {
    let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
    arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    git.run_command(&arguments).await
}
