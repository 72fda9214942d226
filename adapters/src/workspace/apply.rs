//! Merges work into the files of the user's working tree.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use depute_actors::text::format_truncated_list;

use super::blocking::run_blocking;
use super::comparison::is_blob;
use super::filters::{AttributeSource, find_filtered_paths};
use super::git::GitClient;
use super::index::{
    MISSING_MODE, PathKind, RawChange, SUBMODULE_MODE, format_index_info, format_paths, join_paths,
};
use super::locks::lock_path;
use super::merge::{MergedWork, create_commit, merge_trees};
use super::snapshot::TreeCapture;
use super::tracked::{read_path_kinds, set_entries};
use super::transaction::{FileChange, FileTransaction};
use super::working_tree::WorkingTree;
use crate::secrets::is_secret_name;

/// The result of an apply that had no I/O error.
pub(super) enum ApplyResult {
    /// These paths were written or deleted.
    Applied(Vec<String>),
    /// Nothing changed, because the work conflicts with the working tree at these paths.
    Conflicted(Vec<String>),
}

/// Performs a three-way merge of `work` and the files of `working_tree`, with the snapshot as the
/// base. Secret files and those under `private_paths` are never written to the object database.
pub(super) async fn apply_work(
    working_tree: &WorkingTree,
    state_directory: &Path,
    private_paths: Vec<PathBuf>,
    work: &MergedWork,
) -> io::Result<ApplyResult> {
    let root = &working_tree.root;
    let _guard = lock_path(&working_tree.git_dir.join("index")).await;
    let transaction = FileTransaction::begin(state_directory, root, &working_tree.prefix)?;

    let listing = list_tree_changes(&working_tree.git, &work.snapshot, &work.commit).await?;
    let work_changes: Vec<_> = RawChange::parse_listing(&listing).collect();
    check_no_filter(
        &working_tree.git,
        &work_changes,
        AttributeSource::WorkingTree,
    )
    .await?;

    let mut capture = TreeCapture::new(working_tree, state_directory).await?;
    let head = working_tree.git.resolve_revision("HEAD").await?;
    let required_files = list_required_files(root, &work_changes, private_paths.clone()).await?;
    let current_tree = capture
        .write_tree(&head, private_paths, &required_files)
        .await?;

    let git = &capture.git;
    let current_commit = create_commit(
        git,
        &current_tree,
        &[&work.snapshot],
        "depute: working tree",
    )
    .await?;
    let (merged_tree, conflicts) = merge_trees(git, &current_commit, &work.commit).await?;
    if !conflicts.is_empty() {
        let paths = conflicts.iter().map(|conflict| &conflict.path.0);
        return Ok(ApplyResult::Conflicted(format_paths(paths)));
    }

    let listing = list_tree_changes(git, &current_tree, &merged_tree).await?;
    let raw_changes: Vec<_> = RawChange::parse_listing(&listing).collect();
    check_no_submodule(&raw_changes)?;

    let changes: Vec<_> = raw_changes.iter().map(to_file_change).collect();
    let mut omitted_paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
    omitted_paths.retain(|path| capture.is_omitted(path));
    if !omitted_paths.is_empty() {
        return Ok(ApplyResult::Conflicted(format_paths(omitted_paths)));
    }

    check_out_new_files(&capture, &raw_changes, &transaction.get_staging_directory()).await?;

    // The merge follows the user's renames, and the index now has the work's `.gitattributes`.
    for source in [AttributeSource::WorkingTree, AttributeSource::Index] {
        check_no_filter(git, &raw_changes, source).await?;
    }

    run_blocking(root, move |_| {
        let blocked_paths = transaction.list_blocked_paths(&changes)?;
        if !blocked_paths.is_empty() {
            return Ok(ApplyResult::Conflicted(format_paths(blocked_paths)));
        }

        transaction.commit_changes(&changes)?;
        let paths = changes.iter().map(|change| &change.path);
        Ok(ApplyResult::Applied(format_paths(paths)))
    })
    .await
}

/// Returns the differences between the trees of `old` and `new`, for [`RawChange::parse_listing`].
async fn list_tree_changes(git: &GitClient, old: &str, new: &str) -> io::Result<Vec<u8>> {
    git.read_output(&["diff-tree", "-r", "-z", "--raw", old, new, "--"])
        .await
}

/// Returns the paths of `changes` that are files or symlinks under `root`. Staging a file writes it
/// to the object database, so a secret or private one is returned only if it equals its new blob.
async fn list_required_files(
    root: &Path,
    changes: &[RawChange<'_>],
    private_paths: Vec<PathBuf>,
) -> io::Result<HashSet<PathBuf>> {
    let (paths, new_objects): (Vec<_>, Vec<_>) = changes
        .iter()
        .map(|change| (change.path.to_owned(), change.new_object.to_owned()))
        .unzip();

    run_blocking(root, move |root| {
        let path_kinds = read_path_kinds(root, &paths)?;

        let mut files = HashSet::new();
        for ((path, new_object), path_kind) in paths.into_iter().zip(new_objects).zip(path_kinds) {
            let full_path = root.join(&path);
            let is_confidential = path.iter().any(is_secret_name)
                || private_paths
                    .iter()
                    .any(|other| full_path.starts_with(other));

            if path_kind == PathKind::File && (!is_confidential || is_blob(&full_path, &new_object))
            {
                files.insert(path);
            }
        }
        Ok(files)
    })
    .await
}

/// Fails if a path of `changes` has a filter. Its blob would replace the file's real contents.
async fn check_no_filter(
    git: &GitClient,
    changes: &[RawChange<'_>],
    source: AttributeSource,
) -> io::Result<()> {
    let paths = join_paths(changes.iter().map(|change| change.path));
    let filtered_paths = find_filtered_paths(git, &paths, source).await?;
    if filtered_paths.is_empty() {
        return Ok(());
    }

    Err(io::Error::other(format!(
        "it changes files with a git filter, such as Git LFS or git-crypt, which depute does not \
         run: {}. No file was modified. Review the branch, and use `git merge`",
        format_truncated_list(format_paths(filtered_paths))
    )))
}

/// A submodule's commit is stored only in the index, which an apply does not modify.
fn check_no_submodule(changes: &[RawChange]) -> io::Result<()> {
    let is_submodule =
        |change: &&RawChange| [change.old_mode, change.new_mode].contains(&SUBMODULE_MODE);

    match changes.iter().find(is_submodule) {
        None => Ok(()),
        Some(change) => Err(io::Error::other(format!(
            "it changes the submodule {}, which only `git merge` of its branch can do",
            change.path.display()
        ))),
    }
}

fn to_file_change(change: &RawChange) -> FileChange {
    FileChange {
        path: change.path.to_owned(),
        has_old_file: change.old_mode != MISSING_MODE,
        has_new_file: change.new_mode != MISSING_MODE,
    }
}

/// Writes the new version of each file to `directory`, with git's line ending conversions.
async fn check_out_new_files(
    capture: &TreeCapture<'_>,
    changes: &[RawChange<'_>],
    directory: &Path,
) -> io::Result<()> {
    let records: Vec<u8> = changes
        .iter()
        .flat_map(|change| format_index_info(change.new_mode, change.new_object, change.path))
        .collect();
    set_entries(&capture.git, &records).await?;

    let new_files = changes
        .iter()
        .filter(|change| change.new_mode != MISSING_MODE);
    let paths = join_paths(new_files.map(|change| change.path));

    fs::create_dir(directory)?;
    let git = capture.git.with_work_tree(directory);
    git.run_with_input(&["checkout-index", "-z", "--stdin"], &paths)
        .await?;
    Ok(())
}
