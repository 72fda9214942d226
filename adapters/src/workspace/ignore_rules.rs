//! A copy of a directory's ignore rules, which later edits of its `.gitignore` files do not affect.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::fingerprint::open_regular_file;
use super::git::GitClient;
use super::stored_path::StoredPath;

const IGNORE_FILE_NAME: &str = ".gitignore";

/// Ignore files, in ascending order of precedence.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct IgnoreRules(Vec<IgnoreFile>);

#[derive(Serialize, Deserialize)]
struct IgnoreFile {
    /// The absolute path to which the patterns are relative.
    directory: StoredPath,
    patterns: String,
}

impl IgnoreRules {
    /// Reads the rules that `directory`, in which `git` runs, inherits: the user's, the
    /// repository's and those of its ancestors. There are none outside a repository.
    pub async fn read_inherited_rules(git: &GitClient, directory: &Path) -> Self {
        let location_arguments = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-path",
            "info/exclude",
        ];
        let config_arguments = [
            "config",
            "--type=path",
            "--default=~/.config/git/ignore",
            "core.excludesFile",
        ];
        let (locations, user_path) = tokio::join!(
            git.run_command(&location_arguments),
            git.run_command(&config_arguments),
        );
        let locations = locations.unwrap_or_default();
        let Some((root, repository_path)) = locations.split_once('\n') else {
            return Self::default();
        };
        let root = Path::new(root);

        let mut files = Vec::new();
        for path in [user_path.unwrap_or_default().as_str(), repository_path] {
            if let Ok(real_path) = root.join(path).canonicalize() {
                files.extend(IgnoreFile::read_file(root, &real_path));
            }
        }

        let ancestors: Vec<&Path> = directory
            .ancestors()
            .skip(1)
            .take_while(|ancestor| ancestor.starts_with(root))
            .collect();
        for ancestor in ancestors.into_iter().rev() {
            files.extend(IgnoreFile::read_file(
                ancestor,
                &ancestor.join(IGNORE_FILE_NAME),
            ));
        }
        Self(files)
    }

    /// Adds the `.gitignore` files under `root`, and then returns the same as [`Self::list_files`].
    pub fn record_rules(&mut self, root: &Path) -> Vec<PathBuf> {
        walk_directory(root, self.build_matchers(), |directory| {
            let file = IgnoreFile::read_file(directory, &directory.join(IGNORE_FILE_NAME))?;
            Some(self.0.push_mut(file).build_matcher())
        })
    }

    /// Lists the files under `root` that the rules do not ignore, relative to `root`.
    pub fn list_files(&self, root: &Path) -> Vec<PathBuf> {
        walk_directory(root, self.build_matchers(), |_| None)
    }

    fn build_matchers(&self) -> Vec<Gitignore> {
        self.0.iter().map(IgnoreFile::build_matcher).collect()
    }
}

impl IgnoreFile {
    fn read_file(directory: &Path, path: &Path) -> Option<Self> {
        let mut bytes = Vec::new();
        open_regular_file(path).ok()?.read_to_end(&mut bytes).ok()?;

        Some(Self {
            directory: StoredPath(directory.to_owned()),
            patterns: String::from_utf8_lossy_owned(bytes),
        })
    }

    fn build_matcher(&self) -> Gitignore {
        let mut builder = GitignoreBuilder::new(&self.directory.0);
        for line in self.patterns.trim_prefix('\u{feff}').lines() {
            // As in git, an invalid pattern matches nothing.
            let _ = builder.add_line(None, line);
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }
}

/// Lists the files under `root` that `matchers` do not ignore. `load_matcher` can supply another
/// matcher for each directory before it is read.
fn walk_directory(
    root: &Path,
    mut matchers: Vec<Gitignore>,
    mut load_matcher: impl FnMut(&Path) -> Option<Gitignore>,
) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending_directories = vec![root.to_owned()];

    while let Some(directory) = pending_directories.pop() {
        matchers.extend(load_matcher(&directory));
        let active_matchers: Vec<&Gitignore> = matchers
            .iter()
            .rev()
            .filter(|matcher| directory.starts_with(matcher.path()))
            .collect();

        for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let is_ignored = active_matchers
                .iter()
                .map(|matcher| matcher.matched(&path, is_directory))
                .find(|result| !result.is_none())
                .is_some_and(|result| result.is_ignore());

            if is_ignored || entry.file_name() == ".git" {
                continue;
            }
            if is_directory {
                pending_directories.push(path);
            } else {
                files.push(path.trim_prefix(root).to_owned());
            }
        }
    }
    files
}
