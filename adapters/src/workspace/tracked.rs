//! Stages the changes to tracked files. The files on disk decide what changed, not the index's flags.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::blocking::run_blocking;
use super::comparison::find_unmodified_files;
use super::git::{GitClient, extract_stdout};
use super::index::{IndexEntry, PathKind, RawChange, StagingAction, format_index_info, join_paths};

pub(super) const DIFF_FILES_ARGUMENTS: &[&str] =
    &["diff-files", "-z", "--raw", "-0", "--ignore-submodules=all"];

/// The tracked paths whose files may differ from their index entries.
#[derive(Default)]
pub(super) struct TrackedChanges {
    pub removed_paths: Vec<PathBuf>,
    pub updated_paths: Vec<PathBuf>,
    /// Every submodule that has a directory.
    pub submodule_paths: Vec<PathBuf>,
}

impl TrackedChanges {
    /// Compares the index with the files in `directory`, and clears the flags that make git skip an
    /// existing file. Temporary files are created in `scratch_directory`.
    pub async fn find_changes(
        git: &GitClient,
        directory: &Path,
        scratch_directory: &Path,
    ) -> io::Result<Self> {
        let (index_listing, mut diff_listing) = tokio::try_join!(
            git.read_output(&["ls-files", "-z", "-v", "--stage"]),
            git.read_output(DIFF_FILES_ARGUMENTS),
        )?;
        let reported_paths: HashSet<&OsStr> = RawChange::parse_listing(&diff_listing)
            .map(|change| change.path.as_os_str())
            .collect();

        // An unmerged path has up to three entries.
        let mut entries: Vec<_> = IndexEntry::parse_listing(&index_listing)
            .filter(|entry| {
                !entry.is_compared_by_git() || reported_paths.contains(entry.path.as_os_str())
            })
            .collect();
        entries.dedup_by_key(|entry| entry.path);
        let paths: Vec<_> = entries.iter().map(|entry| entry.path.to_owned()).collect();
        let path_kinds = run_blocking(directory, move |root| read_path_kinds(root, &paths)).await?;

        let mut changes = Self::default();
        let mut reset_entries = Vec::new();
        for (entry, path_kind) in entries.iter().zip(path_kinds) {
            let action = entry.select_action(path_kind);
            if action == StagingAction::ResetAndUpdate {
                reset_entries.extend_from_slice(entry.index_info);
                reset_entries.push(0);
            }

            let paths = match action {
                StagingAction::Keep => continue,
                StagingAction::Remove => &mut changes.removed_paths,
                _ if path_kind == PathKind::Directory => &mut changes.submodule_paths,
                _ => &mut changes.updated_paths,
            };
            paths.push(entry.path.to_owned());
        }

        if !reset_entries.is_empty() {
            set_entries(git, &reset_entries).await?;
            diff_listing = git.read_output(DIFF_FILES_ARGUMENTS).await?;
        }
        let unmodified_paths =
            find_unmodified_files(git, directory, scratch_directory, &diff_listing).await?;
        changes
            .updated_paths
            .retain(|path| !unmodified_paths.contains(path));
        Ok(changes)
    }

    /// Discards the changes to `paths`.
    pub fn exclude_paths(&mut self, paths: &HashSet<PathBuf>) {
        self.removed_paths.retain(|path| !paths.contains(path));
        self.updated_paths.retain(|path| !paths.contains(path));
    }

    /// Updates the index. An entry whose executable bit differs from that in the commit
    /// `mode_baseline` keeps its mode.
    pub async fn stage_changes(
        &self,
        git: &GitClient,
        mode_baseline: Option<&str>,
    ) -> io::Result<()> {
        let removals = join_paths(&self.removed_paths);
        update_index(git, &["--force-remove", "--stdin"], &removals).await?;

        let mut paths: Vec<_> = self.updated_paths.iter().collect();
        if let Some(commit) = mode_baseline {
            let listing = list_staged_changes(git, commit).await?;
            let mode_changes: HashSet<&Path> = RawChange::parse_listing(&listing)
                .filter(RawChange::is_mode_change)
                .map(|change| change.path)
                .collect();
            let content_only_paths =
                join_paths(paths.extract_if(.., |path| mode_changes.contains(path.as_path())));

            let mut content_only_git = git.clone();
            content_only_git.override_config("core.fileMode", "false");
            stage_paths(&content_only_git, &content_only_paths).await?;
        }

        paths.extend(&self.submodule_paths);
        stage_paths(git, &join_paths(paths)).await?;
        Ok(())
    }
}

/// Returns the differences between `commit` and the index, for [`RawChange::parse_listing`].
pub(super) async fn list_staged_changes(git: &GitClient, commit: &str) -> io::Result<Vec<u8>> {
    git.read_output(&["diff-index", "-z", "--raw", "--cached", commit, "--"])
        .await
}

/// Reverts the index entries of `paths` to their old state in `staged_changes`, which is a result
/// of [`list_staged_changes`].
pub(super) async fn revert_entries(
    git: &GitClient,
    staged_changes: &[u8],
    paths: &HashSet<PathBuf>,
) -> io::Result<()> {
    let records: Vec<u8> = RawChange::parse_listing(staged_changes)
        .filter(|change| paths.contains(change.path))
        .flat_map(|change| format_index_info(change.old_mode, change.old_object, change.path))
        .collect();
    set_entries(git, &records).await
}

/// Writes `records`, in the format of `git update-index -z --index-info`, to the index.
pub(super) async fn set_entries(git: &GitClient, records: &[u8]) -> io::Result<()> {
    update_index(git, &["--index-info"], records).await?;
    Ok(())
}

/// Stages `paths`, a list in git's `-z` format. This avoids `git add`, which would run git in nested
/// repositories with their own configuration. Returns true if git printed a warning, as it does
/// when it skips a reserved name.
///
/// Fails if a path conflicts with an entry that is not checked out. `--replace` would delete that.
pub(super) async fn stage_paths(git: &GitClient, paths: &[u8]) -> io::Result<bool> {
    update_index(git, &["--add", "--stdin"], paths).await
}

/// Returns true if git printed a warning.
async fn update_index(git: &GitClient, options: &[&str], input: &[u8]) -> io::Result<bool> {
    if input.is_empty() {
        return Ok(false);
    }

    let arguments = [&["update-index", "-z"], options].concat();
    let output = git.run_process(&arguments, input).await?;
    let has_warning = !output.stderr.is_empty();
    extract_stdout(arguments[0], output)?;
    Ok(has_warning)
}

/// Returns the kind of each of `paths`, which are relative to `root`.
pub(super) fn read_path_kinds(root: &Path, paths: &[PathBuf]) -> io::Result<Vec<PathKind>> {
    let mut cache = HashMap::from([(Path::new(""), PathKind::Directory)]);
    paths
        .iter()
        .map(|path| read_path_kind(root, path, &mut cache))
        .collect()
}

fn read_path_kind<'a>(
    root: &Path,
    path: &'a Path,
    cache: &mut HashMap<&'a Path, PathKind>,
) -> io::Result<PathKind> {
    if let Some(path_kind) = cache.get(path) {
        return Ok(*path_kind);
    }
    let parent = path.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    if read_path_kind(root, parent, cache)? != PathKind::Directory {
        return Ok(PathKind::Missing);
    }

    let path_kind = match fs::symlink_metadata(root.join(path)) {
        Ok(metadata) if metadata.is_dir() => PathKind::Directory,
        Ok(metadata) if metadata.is_file() || metadata.is_symlink() => PathKind::File,
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Ok(_) | Err(_) => PathKind::Missing,
    };
    cache.insert(path, path_kind);
    Ok(path_kind)
}
