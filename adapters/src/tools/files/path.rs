//! Validation and resolution of a tool's `path` argument.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use depute_actors::{Access, Action};

use crate::secrets::{FileAccess, PathPolicy, resolve_symlinks};
use crate::workspace::map_main_checkout_path;

const MAX_PATH_BYTES: usize = 4096;

/// A path that has its symlinks resolved and that the path policy does not deny.
pub(in crate::tools) struct ResolvedPath {
    pub real_path: PathBuf,
    /// `real_path` for messages: relative inside the workspace, and absolute otherwise.
    pub display_path: String,
    /// The workspace, or `/` for a path outside the workspace.
    pub root: PathBuf,
    /// The reason why the access needs approval, or `None` if no approval is needed.
    pub approval_reason: Option<&'static str>,
}

impl ResolvedPath {
    /// Resolves `path`, which is absolute or relative to `workspace`, and checks the result
    /// against `policy`.
    pub fn new(
        policy: &PathPolicy,
        workspace: &Path,
        path: &str,
        access: Access,
    ) -> Result<Self, String> {
        validate_path(path)?;

        let requested_path = workspace.join(path);
        let real_path = resolve_symlinks(&requested_path)
            .map_err(|error| format!("Cannot resolve {path}: {error}."))?;

        if access.may_modify_workspace()
            && let Some(worktree_path) =
                map_main_checkout_path(policy.resolve_state_directory(), workspace, &real_path)
        {
            return Err(format!(
                "{path} is in the user's checkout, which a task with a worktree does not modify. \
                 Use {} instead.",
                worktree_path.display()
            ));
        }

        let file_access = policy.check_file_access(
            workspace,
            &requested_path,
            &real_path,
            access.may_modify_workspace(),
        );
        let approval_reason = match file_access {
            FileAccess::Allow => None,
            FileAccess::Ask { reason } => Some(reason),
            FileAccess::Deny { denied_root } => {
                return Err(format!(
                    "{path} is in {denied_root}, which exposes the secrets of other processes and \
                     is never read."
                ));
            }
        };

        let (root, display_path) = match real_path.strip_prefix(workspace) {
            Ok(relative_path) => (workspace, replace_empty_with_dot(relative_path)),
            Err(_) => (Path::new("/"), real_path.as_path()),
        };
        Ok(Self {
            display_path: display_path.display().to_string(),
            root: root.to_owned(),
            real_path,
            approval_reason,
        })
    }

    pub fn build_action(&self, tool_name: &str, access: Access) -> Action {
        Action {
            sensitive: self.approval_reason.map(str::to_owned),
            ..Action::new(tool_name, access, &self.display_path)
        }
    }

    /// Returns a handle to `root`, and `real_path` relative to `root`. A file that is opened
    /// through the returned `Dir` cannot be outside `root`, even if a symlink is created
    /// concurrently.
    pub fn open_root(&self) -> io::Result<(Dir, &Path)> {
        let relative_path = self
            .real_path
            .strip_prefix(&self.root)
            .map_err(io::Error::other)?;
        let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())?;
        Ok((root, replace_empty_with_dot(relative_path)))
    }
}

fn validate_path(path: &str) -> Result<(), String> {
    if path.is_empty() || path.len() > MAX_PATH_BYTES || path.contains('\0') {
        return Err(format!(
            "Invalid arguments: `path` must be 1 to {MAX_PATH_BYTES} bytes, with no NUL, got \
             {} bytes.",
            path.len()
        ));
    }
    if path == "~" || path.starts_with("~/") {
        return Err(format!(
            "Invalid arguments: `~` is not expanded in {path}. Set `path` to a path in the \
             workspace, or to an absolute path."
        ));
    }
    Ok(())
}

fn replace_empty_with_dot(path: &Path) -> &Path {
    if path.is_empty() {
        Path::new(".")
    } else {
        path
    }
}
