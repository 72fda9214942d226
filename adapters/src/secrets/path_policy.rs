//! Applies the table of protected paths to the file tools and to sandboxes.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::path_rules::{
    FileToolRule, PATH_RULES, PathPattern, PathRule, SandboxRule, has_name_rule, is_secret_name,
    list_denied_paths,
};
use super::symlinks::resolve_symlinks;
use crate::config::{Config, ConfigSource};

/// Decides which paths the file tools and sandboxed commands of one client may access.
pub(crate) struct PathPolicy {
    state_directory: PathBuf,
    user_home: Option<PathBuf>,
    default_config_file: Option<PathBuf>,
    active_config_file: Option<PathBuf>,
    /// Resolved on first use, so that a session without tools resolves no symlinks.
    private_paths: OnceLock<Vec<PrivatePath>>,
}

/// The location of a rule on this machine, with symlinks resolved.
struct PrivatePath {
    path: PathBuf,
    rule: &'static PathRule,
}

/// The policy's decision on one call of a file tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileAccess {
    /// The permission level alone decides.
    Allow,
    /// The call needs approval. The reason is a predicate whose subject is the path.
    Ask { reason: &'static str },
    /// The call fails, because the path is under `denied_root`.
    Deny { denied_root: &'static str },
}

/// The program that enforces a [`SandboxPolicy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SandboxKind {
    /// depute's sandbox, which confines the `shell` tool and Claude Code.
    BuiltIn,
    /// Codex's own sandbox, which restricts only writes and therefore hides no path.
    Codex,
}

/// The paths that a sandboxed command may access. Every path that is not hidden is readable.
///
/// Paths are absolute, with symlinks resolved. If several entries contain a file, the deepest
/// entry applies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SandboxPolicy {
    /// Directories that the command may modify.
    pub writable: Vec<PathBuf>,
    /// Paths that the command may read even if they are in a hidden directory.
    pub readable: Vec<PathBuf>,
    /// Files and directories whose contents the command may neither read nor modify.
    pub hidden: Vec<PathBuf>,
}

impl SandboxPolicy {
    /// Makes `path` writable if `may_write` is true, and readable otherwise.
    pub fn allow_path(&mut self, path: PathBuf, may_write: bool) {
        if may_write {
            self.writable.push(path);
        } else {
            self.readable.push(path);
        }
    }
}

impl PathPolicy {
    /// Creates the policy without any I/O.
    pub fn new(config: &Config, state_directory: PathBuf) -> Self {
        Self {
            state_directory,
            user_home: config.environment.get_home_directory(),
            default_config_file: ConfigSource::get_default_path(&config.environment),
            active_config_file: config.path.clone(),
            private_paths: OnceLock::new(),
        }
    }

    /// The state directory, as passed to [`Self::new`].
    pub fn state_directory(&self) -> &Path {
        &self.state_directory
    }

    /// Returns the state directory with symlinks resolved.
    pub fn resolve_state_directory(&self) -> &Path {
        self.get_private_paths()
            .iter()
            .find(|private_path| private_path.rule.pattern == PathPattern::StateDirectory)
            .map_or(&self.state_directory, |private_path| &private_path.path)
    }

    /// Decides on a file tool's access to `requested_path`, which resolves to `real_path`.
    pub fn check_file_access(
        &self,
        workspace: &Path,
        requested_path: &Path,
        real_path: &Path,
        is_write: bool,
    ) -> FileAccess {
        if let Some(denied_root) = list_denied_paths().find(|root| real_path.starts_with(root)) {
            return FileAccess::Deny { denied_root };
        }
        let Ok(relative_path) = real_path.strip_prefix(workspace) else {
            return FileAccess::Ask {
                reason: "is outside the workspace",
            };
        };

        // The name of a symlink counts as well as the names in its target.
        let mut names = relative_path.iter().chain(requested_path.file_name());
        let mut private_paths = self.list_private_paths_under(workspace);

        let reason = if names.clone().any(is_secret_name) {
            "may contain secrets"
        } else if private_paths.any(|private_path| real_path.starts_with(private_path)) {
            "contains credentials or depute's own state"
        } else if is_write && names.any(|name| has_name_rule(name, FileToolRule::AskOnWrite)) {
            "is under .git"
        } else {
            return FileAccess::Allow;
        };
        FileAccess::Ask { reason }
    }

    /// Returns the paths that a search starting at `directory` must skip.
    pub fn list_search_exclusions(&self, directory: &Path) -> Vec<PathBuf> {
        self.list_private_paths_under(directory)
            .map(Path::to_owned)
            .chain(list_denied_paths().map(PathBuf::from))
            .collect()
    }

    /// Builds the policy for commands that run in `workspace`, which is writable only if
    /// `may_write` is true. `temp_directories` are always writable.
    pub fn build_sandbox_policy(
        &self,
        kind: SandboxKind,
        workspace: &Path,
        may_write: bool,
        temp_directories: Vec<PathBuf>,
    ) -> SandboxPolicy {
        let hidden = match kind {
            SandboxKind::BuiltIn => self.list_hidden_paths(workspace),
            SandboxKind::Codex => Vec::new(),
        };

        let mut policy = SandboxPolicy {
            writable: temp_directories,
            readable: Vec::new(),
            hidden,
        };
        policy.allow_path(workspace.to_owned(), may_write);
        policy
    }

    /// Returns the existing paths that the built-in sandbox hides from commands in `workspace`.
    fn list_hidden_paths(&self, workspace: &Path) -> Vec<PathBuf> {
        let workspace_config_file = self
            .resolve_active_config_file()
            .filter(|path| path.starts_with(workspace));
        let is_hidden = |private_path: &PrivatePath| match private_path.rule.sandbox {
            SandboxRule::Inherit => false,
            SandboxRule::Hide | SandboxRule::HideInUserHome => true,
            SandboxRule::HideOutsideWorkspace => {
                workspace_config_file.as_ref() != Some(&private_path.path)
            }
        };

        self.get_private_paths()
            .iter()
            .filter(|private_path| is_hidden(private_path) && private_path.path.exists())
            .map(|private_path| private_path.path.clone())
            .collect()
    }

    fn list_private_paths_under(&self, directory: &Path) -> impl Iterator<Item = &Path> {
        self.get_private_paths()
            .iter()
            .map(|private_path| private_path.path.as_path())
            .filter(move |path| path.starts_with(directory))
    }

    fn get_private_paths(&self) -> &[PrivatePath] {
        let resolve_rule = |rule: &'static PathRule| {
            let path = self.locate_rule(rule)?;
            let real_path = std::path::absolute(&path).and_then(|path| resolve_symlinks(&path));
            Some(PrivatePath {
                path: real_path.unwrap_or(path),
                rule,
            })
        };
        self.private_paths
            .get_or_init(|| PATH_RULES.iter().filter_map(resolve_rule).collect())
    }

    /// Returns the path that `rule` selects for this client, or `None` if the rule does not depend
    /// on the client.
    fn locate_rule(&self, rule: &PathRule) -> Option<PathBuf> {
        match (rule.pattern, rule.sandbox) {
            (PathPattern::StateDirectory, _) => Some(self.state_directory.clone()),
            (PathPattern::DefaultConfigFile, _) => self.default_config_file.clone(),
            (PathPattern::ActiveConfigFile, _) => self.resolve_active_config_file(),
            (PathPattern::InUserHome(path), _)
            | (PathPattern::Name(path), SandboxRule::HideInUserHome) => {
                Some(self.user_home.as_ref()?.join(path))
            }
            _ => None,
        }
    }

    fn resolve_active_config_file(&self) -> Option<PathBuf> {
        let real_path = self.active_config_file.as_ref()?.canonicalize().ok();
        real_path.filter(|path| path.is_file())
    }
}
