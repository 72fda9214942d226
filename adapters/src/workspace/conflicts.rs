//! The merge conflicts of a checkout: those of its input, and those of the child's own merges.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::blocking::run_blocking;
use super::diff::list_changed_paths;
use super::fingerprint::open_regular_file;
use super::git::GitClient;
use super::index::{MISSING_MODE, format_index_info, format_paths, join_paths, split_paths};
use super::markers::has_added_markers;
use super::merge::{Conflict, merge_trees, parse_unmerged_entries};
use super::metadata::WorktreeMetadata;
use super::runner::GitRunner;
use super::tracked::set_entries;

/// Only this much of a file is searched for markers.
const MAX_SEARCHED_BYTES: usize = 64 * 1024 * 1024;

/// Marks the conflicts of the input as unmerged in the index of a new checkout, as `git merge`
/// would. A path that an earlier attempt changed is not marked.
pub(super) async fn stage_conflicts(
    runner: &GitRunner,
    directory: &Path,
    metadata: &mut WorktreeMetadata,
) -> io::Result<()> {
    let Some(mut input) = metadata.input.take_if(|input| input.has_conflicts()) else {
        return Ok(());
    };
    let git = metadata.create_client(runner, directory).await?;
    let changed_paths = list_changed_paths(&git, &input.commit, "HEAD").await?;
    let null_object = "0".repeat(input.commit.len());

    let mut records = Vec::new();
    for conflict in &mut input.conflicts {
        let path = &conflict.path.0;
        if conflict.entries.is_empty() || changed_paths.contains(path) {
            continue;
        }

        // A path outside a sparse checkout has no file, in which the child could resolve it.
        if read_modification_time(&directory.join(path)).is_none() {
            let arguments = [
                "checkout-index",
                "--ignore-skip-worktree-bits",
                "-z",
                "--stdin",
            ];
            git.run_process(&arguments, &join_paths([path])).await?;
        }
        conflict.checkout_time = read_modification_time(&directory.join(path));

        records.extend(format_index_info(MISSING_MODE, &null_object, path));
        for entry in &conflict.entries {
            records.extend(format!("{entry}\t").bytes().chain(join_paths([path])));
        }
    }

    metadata.input = Some(input);
    set_entries(&git, &records).await
}

/// Returns the paths with unresolved conflicts, relative to the child's working directory.
///
/// A conflict of the input is resolved once the file has no added markers, and has been written,
/// deleted or staged. A child therefore needs no shell to resolve one.
pub(super) async fn list_unresolved_paths(
    runner: &GitRunner,
    directory: &Path,
    metadata: &WorktreeMetadata,
) -> io::Result<Vec<String>> {
    let git = &metadata.create_client(runner, directory).await?;
    let unmerged_listing = git.read_output(&["ls-files", "-z", "--unmerged"]).await?;
    let mut unresolved_paths: BTreeSet<PathBuf> = parse_unmerged_entries(&unmerged_listing)
        .into_iter()
        .map(|conflict| conflict.path.0)
        .collect();

    if let Some(input) = &metadata.input {
        let mut has_missing_file = false;
        for conflict in &input.conflicts {
            let modification_time = read_modification_time(&directory.join(&conflict.path.0));
            has_missing_file |= modification_time.is_none();
            if modification_time != conflict.checkout_time {
                unresolved_paths.remove(&conflict.path.0);
            }
        }
        if has_missing_file {
            unresolved_paths.extend(find_labelled_markers(git, &input.merged_commits).await?);
        }

        let child_conflicts = list_child_conflicts(git, &input.commit).await?;
        for conflict in input.conflicts.iter().chain(&child_conflicts) {
            if has_markers(git, directory, conflict).await? {
                unresolved_paths.insert(conflict.path.0.clone());
            }
        }
    }

    let paths = unresolved_paths.iter();
    Ok(format_paths(
        paths.map(|path| make_relative(path, &metadata.prefix)),
    ))
}

/// Repeats each merge that the child committed after `input_commit` or has in progress, and returns
/// the conflicts.
async fn list_child_conflicts(git: &GitClient, input_commit: &str) -> io::Result<Vec<Conflict>> {
    let Some(head) = git.find_revision("HEAD").await? else {
        return Ok(Vec::new());
    };

    let mut merges = Vec::new();
    if head != input_commit {
        let range = format!("{input_commit}..{head}");
        let arguments = [
            "rev-list",
            "--merges",
            "--first-parent",
            "--parents",
            &range,
            "--",
        ];
        for line in git.run_command(&arguments).await?.lines() {
            if let [_, ours, theirs] = line.split(' ').collect::<Vec<_>>()[..] {
                merges.push((ours.to_owned(), theirs.to_owned()));
            }
        }
    }
    if let Some(merge_head) = git.find_revision("MERGE_HEAD").await? {
        merges.push((head, merge_head));
    }

    let mut conflicts = Vec::new();
    for (ours, theirs) in merges {
        conflicts.extend(merge_trees(git, &ours, &theirs).await?.1);
    }
    Ok(conflicts)
}

async fn has_markers(git: &GitClient, directory: &Path, conflict: &Conflict) -> io::Result<bool> {
    let read_file = |path: &Path| {
        let mut contents = Vec::new();
        if let Ok(file) = open_regular_file(path) {
            file.take(MAX_SEARCHED_BYTES as u64)
                .read_to_end(&mut contents)?;
        }
        Ok(contents)
    };
    let contents = run_blocking(&directory.join(&conflict.path.0), read_file).await?;
    if !has_added_markers(&contents, &[]) {
        return Ok(false);
    }

    let mut sides = Vec::new();
    for object in &conflict.side_objects {
        let arguments = ["cat-file", "blob", object];
        sides.push(
            git.run_with_output_limit(&arguments, MAX_SEARCHED_BYTES)
                .await?,
        );
    }
    Ok(has_added_markers(&contents, &sides))
}

/// Returns the files that have a marker labelled with one of `commits`. This finds a conflicted file
/// that was renamed.
async fn find_labelled_markers(git: &GitClient, commits: &[String]) -> io::Result<Vec<PathBuf>> {
    let labels: HashSet<&String> = commits.iter().collect();
    let patterns: String = labels
        .iter()
        .map(|commit| format!("^[<>]{{7,}} {commit}\n"))
        .collect();

    let arguments = ["grep", "--untracked", "--no-color", "-zlIE", "-f", "-"];
    let output = git.run_process(&arguments, patterns.as_bytes()).await?;
    Ok(split_paths(&output.stdout).map(Path::to_owned).collect())
}

fn read_modification_time(path: &Path) -> Option<i64> {
    let metadata = std::fs::symlink_metadata(path).ok()?;
    let nanoseconds = metadata.mtime().wrapping_mul(1_000_000_000);
    Some(nanoseconds.wrapping_add(metadata.mtime_nsec()))
}

/// Returns `path` relative to the directory `base`. Both are relative to the same root.
fn make_relative(path: &Path, base: &Path) -> PathBuf {
    let components = path.components().zip(base.components());
    let shared_count = components.take_while(|(left, right)| left == right).count();

    let parents = base.components().skip(shared_count);
    parents
        .map(|_| std::path::Component::ParentDir)
        .chain(path.components().skip(shared_count))
        .collect()
}
