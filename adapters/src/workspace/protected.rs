//! Detection of changes to a task's `protected_paths`.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use super::blocking::run_blocking;
use super::fingerprint::Fingerprint;
use super::git::GitClient;
use super::ignore_rules::IgnoreRules;
use super::index::{format_paths, split_paths};
use super::metadata::find_containing_worktree;
use super::runner::GitRunner;

/// Directories that running tests creates next to them, even in a project that does not ignore them.
const CACHE_DIRECTORIES: [&str; 2] = ["__pycache__", ".pytest_cache"];

/// The files under one directory that match a task's globs.
pub(super) struct ProtectedFiles {
    directory: PathBuf,
    glob_set: GlobSet,
    /// `None` if git lists no file: outside a repository, and in a directory that one ignores.
    git: Option<GitClient>,
    /// The paths that git tracks or does not ignore, in its `-z` format.
    listing: Vec<u8>,
}

/// The state of the protected files before the child starts.
#[derive(Serialize, Deserialize)]
struct Baseline {
    fingerprints: Vec<Fingerprint>,
    /// These decide whether a new file counts, because the child can edit the current rules.
    ignore_rules: IgnoreRules,
}

impl ProtectedFiles {
    pub async fn list_files(
        runner: &GitRunner,
        state_directory: &Path,
        directory: &Path,
        globs: &[String],
    ) -> io::Result<Self> {
        let glob_set = compile_globs(globs)?;

        let (git, listing) = match list_git_files(runner, state_directory, directory).await {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
            Ok((git, listing)) if !listing.is_empty() => (Some(git), listing),
            _ => (None, Vec::new()),
        };
        Ok(Self {
            directory: directory.to_owned(),
            glob_set,
            git,
            listing,
        })
    }

    /// Returns the baseline as JSON.
    pub async fn build_baseline(self) -> io::Result<String> {
        let directory = self.directory.clone();
        let mut ignore_rules = match &self.git {
            Some(git) => IgnoreRules::read_inherited_rules(git, &directory).await,
            None => IgnoreRules::default(),
        };

        run_blocking(&directory, move |root| {
            let paths = self.select_paths(ignore_rules.record_rules(root));
            let baseline = Baseline {
                fingerprints: Fingerprint::read_paths(root, paths),
                ignore_rules,
            };
            Ok(serde_json::to_string(&baseline)?)
        })
        .await
    }

    /// Returns the paths that were added, modified or deleted since `baseline`.
    pub async fn list_changes(self, baseline: &str) -> io::Result<Vec<String>> {
        let baseline: Baseline = serde_json::from_str(baseline)?;
        let directory = self.directory.clone();

        run_blocking(&directory, move |root| {
            let mut changed_paths = self.select_paths(baseline.ignore_rules.list_files(root));
            for fingerprint in baseline.fingerprints {
                if fingerprint.is_unchanged(root) {
                    changed_paths.remove(&fingerprint.path.0);
                } else {
                    changed_paths.insert(fingerprint.path.0);
                }
            }
            Ok(format_paths(changed_paths))
        })
        .await
    }

    /// Returns the protected files among `paths` and git's listing.
    fn select_paths(&self, mut paths: Vec<PathBuf>) -> BTreeSet<PathBuf> {
        for path in split_paths(&self.listing) {
            // A submodule or a nested repository is listed as one entry.
            let full_path = self.directory.join(path);
            match full_path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => {
                    let files = IgnoreRules::default().record_rules(&full_path);
                    paths.extend(files.iter().map(|file| path.join(file)));
                }
                Ok(_) => paths.push(path.to_owned()),
                Err(_) => {}
            }
        }

        paths.retain(|path| is_protected(&self.glob_set, path));
        paths.into_iter().collect()
    }
}

/// As in the `glob` tool, a pattern without a slash matches at any depth.
fn compile_globs(globs: &[String]) -> io::Result<GlobSet> {
    let mut builder = GlobSet::builder();
    for glob in globs {
        let prefix = if glob.contains('/') { "" } else { "**/" };
        let pattern = format!("{prefix}{}", glob.trim_prefix("./").trim_suffix('/'));
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        builder.add(glob.map_err(io::Error::other)?);
    }
    builder.build().map_err(io::Error::other)
}

/// True if `path` or one of its directories matches `glob_set`.
fn is_protected(glob_set: &GlobSet, path: &Path) -> bool {
    let mut ancestors = path.ancestors().filter(|ancestor| !ancestor.is_empty());

    ancestors.any(|ancestor| glob_set.is_match(ancestor)) && !is_cache_path(path)
}

/// True if `path` is in one of [`CACHE_DIRECTORIES`].
pub(super) fn is_cache_path(path: &Path) -> bool {
    path.iter()
        .any(|name| CACHE_DIRECTORIES.iter().any(|cache| name == *cache))
}

/// Lists the tracked and the untracked, unignored paths under `directory`, relative to it. Also
/// returns the client that listed them.
async fn list_git_files(
    runner: &GitRunner,
    state_directory: &Path,
    directory: &Path,
) -> io::Result<(GitClient, Vec<u8>)> {
    let git = match find_containing_worktree(&state_directory.canonicalize()?, directory) {
        Some((worktree_directory, metadata)) => {
            let git = metadata.create_client(runner, worktree_directory).await?;
            git.with_directory(directory)
        }
        None => GitClient::new(runner, directory, Vec::new()).await?,
    };

    let arguments = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ];
    let listing = git.read_output(&arguments).await?;
    Ok((git, listing))
}
