//! Parallel traversal of a directory tree.

use std::path::{Path, PathBuf};

use depute_actors::{Access, ToolCall};
use globset::{GlobBuilder, GlobSet};
use ignore::{DirEntry, WalkBuilder, WalkParallel, WalkState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::secrets::is_secret_name;
use crate::tools::files::state::FileToolState;
use crate::tools::support::run_blocking;

pub(super) const MAX_RESULT_COUNT: usize = 1000;

const MAX_NOTICE_COUNT: usize = 20;
const MAX_GLOB_BYTES: usize = 1024;
const MAX_GLOB_ALTERNATIONS: usize = 32;

/// Visits the files under a path on all cores, without following symlinks.
pub(super) struct FileWalker {
    root: PathBuf,
    workspace: PathBuf,
    /// If set, only the files that match this glob are visited.
    glob_filter: Option<GlobSet>,
    excluded_paths: Vec<PathBuf>,
    pub skips_secret_names: bool,
    /// Cancelled when the result limit is exceeded or the call is dropped.
    pub cancellation: CancellationToken,
}

/// The result lines of each file, in the order in which the files were visited.
#[derive(Default)]
struct SearchResults {
    line_count: usize,
    files: Vec<(PathBuf, Vec<String>)>,
    /// One notice for each directory that could not be read.
    notices: Vec<String>,
}

impl FileWalker {
    /// Creates a walker for the files under `path` that match `glob`.
    pub fn new(
        state: &FileToolState,
        call: &ToolCall,
        path: &str,
        glob: Option<&str>,
    ) -> Result<Self, String> {
        let root = state
            .resolve_path_for_call(call, Access::Read, path)?
            .real_path;
        if let Err(error) = root.metadata() {
            return Err(format!("Cannot search {path}: {error}."));
        }

        Ok(Self {
            glob_filter: glob.map(|glob| compile_glob(glob, &root)).transpose()?,
            excluded_paths: state.context.path_policy.list_search_exclusions(&root),
            root,
            workspace: call.child.workspace().to_owned(),
            skips_secret_names: false,
            cancellation: CancellationToken::new(),
        })
    }

    /// Calls a visitor for each file, and returns the resulting lines, sorted by path.
    ///
    /// `create_visitor` is called once per thread. A visitor receives the directory entry and its
    /// display path, which is relative for an entry in the workspace.
    pub async fn collect_results<V>(
        mut self,
        create_visitor: impl Fn() -> V + Send + 'static,
    ) -> Result<String, String>
    where
        V: FnMut(&DirEntry, &Path) -> Vec<String> + Send,
    {
        let _cancel_on_drop = self.cancellation.clone().drop_guard();

        run_blocking(move || {
            let walk = self.build_walk();
            let walker = &self;
            let results = Mutex::new(SearchResults::default());

            walk.run(|| {
                let mut visitor = create_visitor();
                let results = &results;
                Box::new(move |entry| {
                    match entry {
                        Ok(entry) => walker.visit_entry(entry, &mut visitor, results),
                        Err(error) => results.lock().notices.extend(walker.format_error(&error)),
                    }
                    if walker.cancellation.is_cancelled() {
                        WalkState::Quit
                    } else {
                        WalkState::Continue
                    }
                })
            });
            Ok(results.into_inner().into_text())
        })
        .await
    }

    /// Configures the traversal, and moves `excluded_paths` into its filter.
    fn build_walk(&mut self) -> WalkParallel {
        let excluded_paths = std::mem::take(&mut self.excluded_paths);
        let skips_secret_names = self.skips_secret_names;
        let is_included = move |entry: &DirEntry| {
            let name = entry.file_name();
            let path = entry.path().as_os_str();
            let is_excluded = name == ".git"
                || excluded_paths
                    .iter()
                    .any(|excluded| excluded.as_os_str() == path)
                || (skips_secret_names && is_secret_name(name));
            !is_excluded
        };

        // Ignore files above the repository, such as a `*` in the home directory, must not apply.
        let is_in_repository = self
            .root
            .ancestors()
            .any(|directory| directory.join(".git").exists());

        WalkBuilder::new(&self.root)
            .require_git(is_in_repository)
            .parents(is_in_repository)
            .hidden(false)
            .git_global(false)
            .filter_entry(is_included)
            .build_parallel()
    }

    fn visit_entry(
        &self,
        entry: DirEntry,
        visitor: &mut impl FnMut(&DirEntry, &Path) -> Vec<String>,
        results: &Mutex<SearchResults>,
    ) {
        let is_directory = entry.file_type().is_none_or(|file_type| file_type.is_dir());
        if is_directory || !self.matches_glob(entry.path()) {
            return;
        }

        let lines = visitor(&entry, entry.path().trim_prefix(&self.workspace));
        if lines.is_empty() {
            return;
        }

        let mut results = results.lock();
        results.line_count += lines.len();
        results.files.push((entry.into_path(), lines));
        if results.line_count > MAX_RESULT_COUNT {
            self.cancellation.cancel();
        }
    }

    /// Formats the notice for an entry that could not be read. Returns `None` for any other
    /// `error`, such as an invalid line in an ignore file.
    fn format_error(&self, error: &ignore::Error) -> Option<String> {
        match error {
            ignore::Error::WithDepth { err, .. } => self.format_error(err),
            ignore::Error::WithPath { path, err } => {
                let cause = err.io_error()?.kind();
                let path = path.trim_prefix(&self.workspace);
                let path = if path.is_empty() {
                    Path::new(".")
                } else {
                    path
                };
                Some(format!("[{} was not searched: {cause}]", path.display()))
            }
            _ => Some(format!(
                "[An entry was not searched: {}]",
                error.io_error()?
            )),
        }
    }

    /// Returns true if `path` matches `glob_filter`. Models write a glob relative to either the
    /// search root or the workspace, so both relative paths are tested.
    fn matches_glob(&self, path: &Path) -> bool {
        let Some(glob) = &self.glob_filter else {
            return true;
        };

        glob.is_match(path.trim_prefix(&self.root))
            || (self.root != self.workspace && glob.is_match(path.trim_prefix(&self.workspace)))
    }
}

impl SearchResults {
    fn into_text(mut self) -> String {
        self.files.sort_unstable();
        let lines: Vec<String> = self
            .files
            .into_iter()
            .flat_map(|(_, lines)| lines)
            .take(MAX_RESULT_COUNT)
            .collect();
        let text = lines.join("\n");

        let mut text = match self.line_count {
            0 => "No matches.".to_owned(),
            1..=MAX_RESULT_COUNT => text,
            _ => format!("[Stopped at {MAX_RESULT_COUNT} matches. Narrow the search.]\n{text}"),
        };

        self.notices.sort_unstable();
        for notice in self.notices.iter().take(MAX_NOTICE_COUNT) {
            text += &format!("\n{notice}");
        }
        if let omitted_count @ 1.. = self.notices.len().saturating_sub(MAX_NOTICE_COUNT) {
            text += &format!("\n[{omitted_count} more paths were not searched]");
        }
        text
    }
}

/// Compiles `pattern` for paths that are relative to `root`. A pattern without a slash matches at
/// any depth.
fn compile_glob(pattern: &str, root: &Path) -> Result<GlobSet, String> {
    let relative_pattern = Path::new(pattern).trim_prefix(root);
    if relative_pattern.is_absolute() || relative_pattern.starts_with("..") {
        return Err(format!(
            "The glob `{pattern}` refers to a directory outside the search root. Pass that \
             directory as `path`."
        ));
    }

    let prefix = if pattern.contains('/') { "" } else { "**/" };
    let pattern = format!("{prefix}{}", relative_pattern.trim_prefix(".").display());
    let byte_count = pattern.len();
    let alternation_count = pattern.matches('{').count();
    if byte_count > MAX_GLOB_BYTES || alternation_count > MAX_GLOB_ALTERNATIONS {
        return Err(format!(
            "The glob is too long: got {byte_count} bytes and {alternation_count} alternations, \
             and the limits are {MAX_GLOB_BYTES} bytes and {MAX_GLOB_ALTERNATIONS} alternations."
        ));
    }

    let build_glob = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build();
    let format_error = |error: globset::Error| format!("Invalid arguments: {error}.");
    let mut globs = vec![build_glob(&pattern).map_err(format_error)?];

    // Web frameworks use directory names such as `[id]`, so brackets also match literally.
    if let Ok(literal_glob) = build_glob(&pattern.replace('[', "[[]")) {
        globs.push(literal_glob);
    }
    GlobSet::new(globs).map_err(format_error)
}
