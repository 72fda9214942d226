//! Captures the user's working tree through a copy of its index.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use depute_actors::text::format_truncated_list;
use depute_actors::{Snapshot, Warning};

use super::blocking::run_blocking;
use super::filters::{AttributeSource, find_filtered_paths};
use super::git::GitClient;
use super::index::{RawChange, format_paths, join_paths, split_paths};
use super::merge::create_commit;
use super::tracked::{TrackedChanges, list_staged_changes, revert_entries, stage_paths};
use super::untracked::{is_nested_repository, list_untracked_paths};
use super::working_tree::WorkingTree;
use crate::filesystem::TempPath;
use crate::process::create_private_directory;
use crate::secrets::is_secret_name;

/// The subdirectory of the state directory that contains the copies of the index.
const INDEXES_DIRECTORY: &str = "indexes";

const MAX_UNTRACKED_FILE_BYTES: u64 = 100 * 1024 * 1024;

const WARNING_CODE: &str = "SNAPSHOT_INCOMPLETE";

/// The reason that a path keeps its state in `HEAD`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum OmissionReason {
    /// It is depute's state or configuration, or a credential in the user's home directory.
    Private,
    Secret,
    Filter,
    NestedRepository,
    Size,
    Unreadable,
}

impl OmissionReason {
    fn describe_paths(self) -> Option<&'static str> {
        Some(match self {
            Self::Private => return None,
            Self::Secret => "uncommitted changes to files that may contain secrets",
            Self::Filter => "any uncommitted changes to files with a git filter",
            Self::NestedRepository => "untracked nested repositories",
            Self::Size => "untracked files over 100 MiB",
            Self::Unreadable => "unreadable files",
        })
    }
}

/// A private copy of the index of a working tree.
pub(super) struct TreeCapture<'a> {
    working_tree: &'a WorkingTree,
    /// A client that uses the copy.
    pub git: GitClient,
    scratch_directory: TempPath,
    omissions: BTreeMap<PathBuf, OmissionReason>,
}

impl<'a> TreeCapture<'a> {
    pub async fn new(working_tree: &'a WorkingTree, state_directory: &Path) -> io::Result<Self> {
        let parent = create_private_directory(state_directory, INDEXES_DIRECTORY)?;
        let scratch_directory = TempPath::new(state_directory, &parent.canonicalize()?, "index-");
        fs::create_dir(scratch_directory.path())?;

        let index_path = scratch_directory.path().join("index");
        let source_path = working_tree.git_dir.join("index");
        run_blocking(&index_path, move |path| copy_index(&source_path, path)).await?;

        let git = working_tree.git.with_variable("GIT_INDEX_FILE", index_path);
        Ok(Self {
            working_tree,
            git: git.without_sparse_patterns(),
            scratch_directory,
            omissions: BTreeMap::new(),
        })
    }

    /// Stages the files on disk, and returns the ID of the tree. Nothing under `private_paths`, which
    /// are absolute, is staged. `required_files` are staged even if they would be omitted or are
    /// ignored.
    pub async fn write_tree(
        &mut self,
        head: &str,
        private_paths: Vec<PathBuf>,
        required_files: &HashSet<PathBuf>,
    ) -> io::Result<String> {
        let git = &self.git;
        let root = &self.working_tree.root;
        let staged_changes = list_staged_changes(git, head).await?;
        let (mut changes, mut untracked_paths) = tokio::try_join!(
            TrackedChanges::find_changes(git, root, self.scratch_directory.path()),
            list_untracked_paths(git, &["--exclude-standard"]),
        )?;

        let tracked_paths = RawChange::parse_listing(&staged_changes)
            .map(|change| change.path.to_owned())
            .chain(changes.updated_paths.iter().cloned());
        let candidates: Vec<_> = tracked_paths
            .map(|path| (path, true))
            .chain(untracked_paths.iter().map(|path| (path.clone(), false)))
            .filter(|(path, _)| !required_files.contains(path))
            .collect();
        self.omissions = find_omissions(git, root, candidates, private_paths).await?;

        let omitted_paths = self.omissions.keys().cloned().collect();
        revert_entries(git, &staged_changes, &omitted_paths).await?;
        changes.exclude_paths(&omitted_paths);
        changes.stage_changes(git, None).await?;

        untracked_paths.retain(|path| !omitted_paths.contains(path));
        untracked_paths.extend(self.list_ignored_files(required_files).await?);
        stage_paths(git, &join_paths(untracked_paths)).await?;
        git.run_command(&["write-tree"]).await
    }

    /// True if the tree does not have the contents that `path` has on disk.
    pub fn is_omitted(&self, path: &Path) -> bool {
        self.omissions.contains_key(path)
    }

    /// Returns those of `files` that are untracked and ignored.
    async fn list_ignored_files(&self, files: &HashSet<PathBuf>) -> io::Result<Vec<PathBuf>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }

        // The prefix keeps a name that starts with a colon from being read as pathspec magic.
        let input = join_paths(files.iter().map(|path| Path::new(".").join(path)));
        let arguments = ["check-ignore", "-z", "--stdin"];
        let output = self.git.run_process(&arguments, &input).await?;
        Ok(split_paths(&output.stdout)
            .map(|path| path.trim_prefix(".").to_owned())
            .collect())
    }

    fn build_warnings(&self) -> Vec<Warning> {
        let mut paths_by_reason = BTreeMap::<_, Vec<_>>::new();
        for (path, reason) in &self.omissions {
            paths_by_reason.entry(*reason).or_default().push(path);
        }

        let build_warning = |(reason, paths): (OmissionReason, Vec<_>)| {
            let description = reason.describe_paths()?;
            let paths = format_truncated_list(format_paths(paths));
            Some(Warning {
                code: WARNING_CODE.to_owned(),
                message: format!("The snapshot omits {description}: {paths}."),
            })
        };
        paths_by_reason
            .into_iter()
            .filter_map(build_warning)
            .collect()
    }
}

/// Commits the files of `working_tree`, except `private_paths`. The result is `HEAD` itself if the
/// files equal it.
pub(super) async fn take_snapshot(
    working_tree: &WorkingTree,
    state_directory: &Path,
    private_paths: Vec<PathBuf>,
) -> io::Result<Snapshot> {
    let git = &working_tree.git;
    let head = git.resolve_revision("HEAD").await?;
    let head_tree = git.resolve_revision(&format!("{head}^{{tree}}")).await?;

    let mut capture = TreeCapture::new(working_tree, state_directory).await?;
    let tree = capture
        .write_tree(&head, private_paths, &HashSet::new())
        .await?;

    let commit = if tree == head_tree {
        head
    } else {
        create_commit(git, &tree, &[&head], "depute: uncommitted changes").await?
    };
    Ok(Snapshot {
        commit,
        warnings: capture.build_warnings(),
    })
}

fn copy_index(source_path: &Path, destination_path: &Path) -> io::Result<()> {
    let mut source = match File::open(source_path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        result => result?,
    };
    let mut destination = File::create_new(destination_path)?;
    io::copy(&mut source, &mut destination)?;

    // git compares the contents of each file that is not older than the index.
    destination.set_modified(source.metadata()?.modified()?)
}

/// Selects the paths to omit from `candidates`. The flag of each is true if it is in the index.
async fn find_omissions(
    git: &GitClient,
    root: &Path,
    candidates: Vec<(PathBuf, bool)>,
    private_paths: Vec<PathBuf>,
) -> io::Result<BTreeMap<PathBuf, OmissionReason>> {
    let paths = join_paths(candidates.iter().map(|(path, _)| path));
    let filtered_paths = find_filtered_paths(git, &paths, AttributeSource::WorkingTree).await?;

    run_blocking(root, move |root| {
        let find_reason = |path: &Path, is_tracked: bool| {
            let full_path = root.join(path);
            if private_paths
                .iter()
                .any(|other| full_path.starts_with(other))
            {
                return Some(OmissionReason::Private);
            }
            if is_nested_repository(path) {
                return Some(OmissionReason::NestedRepository);
            }

            // A deletion exposes nothing, and needs no filter.
            let metadata = fs::symlink_metadata(&full_path).ok();
            let is_readable =
                || rustix::fs::access(&full_path, rustix::fs::Access::READ_OK).is_ok();
            match metadata {
                None => (!is_tracked).then_some(OmissionReason::Unreadable),
                Some(_) if path.iter().any(is_secret_name) => Some(OmissionReason::Secret),
                Some(metadata) if !metadata.is_file() => None,
                Some(_) if filtered_paths.contains(path) => Some(OmissionReason::Filter),
                Some(metadata) if !is_tracked && metadata.len() > MAX_UNTRACKED_FILE_BYTES => {
                    Some(OmissionReason::Size)
                }
                Some(_) => (!is_readable()).then_some(OmissionReason::Unreadable),
            }
        };

        Ok(candidates
            .iter()
            .filter_map(|(path, is_tracked)| Some((path.clone(), find_reason(path, *is_tracked)?)))
            .collect())
    })
    .await
}
