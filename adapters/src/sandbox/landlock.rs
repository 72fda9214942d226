//! Translation of a [`SandboxPolicy`] into a Landlock ruleset.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use crate::secrets::SandboxPolicy;

/// Earlier versions (before Linux 6.2) cannot prevent the truncation of a file.
const MIN_ABI: ABI = ABI::V3;
const MAX_ABI: ABI = ABI::V9;

/// The rest of `/dev` is hidden, because it contains block devices and other sessions' terminals.
const ALLOWED_DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];

/// Contains POSIX semaphores, which Python's `multiprocessing` requires.
const SHARED_MEMORY_DIRECTORY: &str = "/dev/shm";

/// A ruleset that has been created in the kernel.
pub(super) struct LandlockRuleset {
    pub descriptor: OwnedFd,
    /// True if this kernel also applies the rules to connections to Unix sockets.
    pub restricts_unix_sockets: bool,
}

/// A path, and the access rights for it and its descendants.
type Grant = (PathBuf, BitFlags<AccessFs>);

/// Creates a ruleset that denies all file access.
pub(super) fn build_empty_ruleset() -> io::Result<LandlockRuleset> {
    create_ruleset(Vec::new())
}

/// Creates the ruleset that enforces `policy`.
pub(super) fn build_ruleset(policy: &SandboxPolicy) -> io::Result<LandlockRuleset> {
    let read_access = AccessFs::from_read(MAX_ABI);
    let write_access = AccessFs::from_all(MAX_ABI) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let hidden_paths: Vec<&Path> = policy
        .hidden
        .iter()
        .map(PathBuf::as_path)
        .chain([Path::new("/dev")])
        .collect();

    // A right on a directory applies to all its descendants, so listing `/` is possible only if
    // every directory can be listed.
    let mut grants = vec![(PathBuf::from("/"), AccessFs::ReadDir.into())];
    for device in ALLOWED_DEVICES {
        grants.push((device.into(), AccessFs::ReadFile | AccessFs::WriteFile));
    }

    grant_unhidden_paths(Path::new("/"), read_access, &hidden_paths, &mut grants);
    for path in &policy.readable {
        grant_unhidden_paths(path, read_access, &hidden_paths, &mut grants);
    }
    for path in &policy.writable {
        grant_unhidden_paths(path, write_access, &hidden_paths, &mut grants);
    }

    let mut protected_paths = policy.readable.iter().chain(&policy.hidden);
    if !protected_paths.any(|path| path.starts_with(SHARED_MEMORY_DIRECTORY)) {
        grants.push((SHARED_MEMORY_DIRECTORY.into(), write_access));
    }

    create_ruleset(grants)
}

/// Grants `access` to `path`. If `path` contains one of `hidden_paths`, recurses into its entries
/// instead, so that only the siblings of the hidden path and of its ancestors are granted.
fn grant_unhidden_paths(
    path: &Path,
    access: BitFlags<AccessFs>,
    hidden_paths: &[&Path],
    grants: &mut Vec<Grant>,
) {
    if !hidden_paths
        .iter()
        .any(|hidden_path| hidden_path.starts_with(path))
    {
        grants.push((path.to_owned(), access));
        return;
    }
    if hidden_paths.contains(&path) {
        return;
    }

    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        // A rule on a symlink would apply to its target.
        if entry
            .file_type()
            .is_ok_and(|file_type| !file_type.is_symlink())
        {
            grant_unhidden_paths(&entry.path(), access, hidden_paths, grants);
        }
    }
}

fn create_ruleset(grants: Vec<Grant>) -> io::Result<LandlockRuleset> {
    let descriptor = create_descriptor(grants)
        .map_err(io::Error::other)?
        .ok_or_else(|| io::Error::other("Landlock is disabled"))?;

    Ok(LandlockRuleset {
        descriptor,
        restricts_unix_sockets: require_access(AccessFs::ResolveUnix.into()).is_ok(),
    })
}

/// Returns `None` if the kernel does not support Landlock.
fn create_descriptor(grants: Vec<Grant>) -> Result<Option<OwnedFd>, RulesetError> {
    let mut ruleset = require_access(AccessFs::from_all(MIN_ABI))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(MAX_ABI))?
        .scope(Scope::from_all(MAX_ABI))?
        .create()?;

    for (path, access) in grants {
        ruleset = ruleset.add_rules(path_beneath_rules([path], access))?;
    }
    Ok(ruleset.into())
}

/// Starts a ruleset that handles `access`. Fails if the kernel cannot restrict all those rights.
fn require_access(access: BitFlags<AccessFs>) -> Result<Ruleset, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(access)
}
