//! Construction of the sandbox for a child's commands.

use std::io;
use std::path::{Path, PathBuf};

use depute_actors::{Permissions, Policy};

use crate::process::create_private_directory;
use crate::sandbox::{self, Sandbox};
use crate::secrets::{PathPolicy, SandboxKind};
use crate::workspace::list_commit_directories;

/// Returns true if commands run in a sandbox under `policy` on this machine.
pub(crate) fn is_sandboxed(policy: &Policy) -> bool {
    policy.permissions < Permissions::Full && sandbox::is_available()
}

/// Creates the sandbox for commands in `workspace`, which is writable only if `may_write` is true.
/// The commands may also write to `temp_directories` and read `readable_paths`.
pub(crate) fn create_sandbox(
    path_policy: &PathPolicy,
    workspace: &Path,
    may_write: bool,
    temp_directories: Vec<PathBuf>,
    readable_paths: Vec<PathBuf>,
) -> io::Result<Sandbox> {
    // The state directory can be hidden only if it exists.
    create_private_directory(path_policy.state_directory(), "")?;

    let mut policy = path_policy.build_sandbox_policy(
        SandboxKind::BuiltIn,
        workspace,
        may_write,
        temp_directories,
    );
    policy.readable.extend(readable_paths);
    for directory in list_commit_directories(path_policy.resolve_state_directory(), workspace) {
        policy.allow_path(directory, may_write);
    }

    Sandbox::new(&policy)
}
