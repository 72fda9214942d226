//! Detection of the file system properties that git takes from its configuration.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const OWNER_EXECUTE_MODE: u32 = 0o100;

/// Returns the correct values of `core.fileMode` and `core.ignoreCase` for `worktree_directory`.
pub(super) fn probe_file_system(
    worktree_directory: &Path,
) -> io::Result<[(&'static str, bool); 2]> {
    // The probe file must not be in the checkout, where a crash would leave it to be committed.
    let directory = worktree_directory.parent().ok_or(io::ErrorKind::NotFound)?;
    let probe = tempfile::Builder::new()
        .prefix(".probe")
        .tempfile_in(directory)?;
    let file = probe.as_file();

    let old_mode = file.metadata()?.permissions().mode();
    let new_mode = old_mode ^ OWNER_EXECUTE_MODE;
    let stores_mode = file
        .set_permissions(Permissions::from_mode(new_mode))
        .is_ok()
        && file.metadata()?.permissions().mode() == new_mode;

    let file_name = probe.path().file_name().unwrap_or_default();
    let ignores_case = directory.join(file_name.to_ascii_uppercase()).exists();

    Ok([
        ("core.fileMode", stores_mode),
        ("core.ignoreCase", ignores_case),
    ])
}
