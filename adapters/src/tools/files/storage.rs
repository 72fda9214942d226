//! Bounded reads and atomic writes of files.

use std::io::{self, Read, Write};
use std::path::Path;

use cap_std::fs::{File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, PermissionsExt};

use super::creation::CreationMask;
use super::path::ResolvedPath;
use crate::config::Environment;
use crate::filesystem::{TEMP_FILE_PREFIX, TempPath};

pub(super) const MAX_FILE_BYTES: usize = 32 << 20;

/// The mode of a new file, before the umask is applied.
const DEFAULT_FILE_MODE: u32 = 0o666;

pub(super) struct FileContents {
    pub bytes: Vec<u8>,
    pub metadata: Metadata,
}

/// Reads the regular file at `path`. Returns `None` if the file does not exist.
pub(super) fn read_file(path: &ResolvedPath) -> io::Result<Option<FileContents>> {
    let (root, relative_path) = path.open_root()?;
    let metadata = match root.metadata(relative_path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result?,
    };

    if metadata.is_dir() {
        return Err(io::Error::other(
            "`path` is a directory; list its entries with `glob`",
        ));
    }
    if !metadata.is_file() {
        return Err(io::Error::other(
            "`path` is a pipe, socket or device, not a file",
        ));
    }
    if metadata.len() > MAX_FILE_BYTES as u64 {
        let limit_mib = MAX_FILE_BYTES >> 20;
        let message = format!(
            "the file size ({} bytes) is over {limit_mib} MiB; use `grep` or `shell`",
            metadata.len()
        );
        return Err(io::Error::other(message));
    }

    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    let file = root.open_with(relative_path, &options)?;

    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(Some(FileContents { bytes, metadata }))
}

/// Atomically replaces the file at `path` with `text`, so that a concurrent reader or a crash
/// never observes a partial write. The file keeps the owner and mode in `old_metadata`.
///
/// The temporary file is recorded in `state_directory`, for removal after a crash.
pub(super) fn write_file_atomically(
    state_directory: &Path,
    path: &ResolvedPath,
    text: &str,
    old_metadata: Option<&Metadata>,
    environment: &Environment,
) -> io::Result<()> {
    let creation_mask = CreationMask::new(environment, &path.real_path);
    let (root, relative_path) = path.open_root()?;
    if let Some(directory) = relative_path.parent()
        && !directory.is_empty()
    {
        creation_mask.create_directories(&root, directory)?;
    }

    let parent_directory = path.real_path.parent().unwrap_or(&path.root);
    let temp_path = TempPath::new(state_directory, parent_directory, TEMP_FILE_PREFIX);
    let relative_temp_path = temp_path
        .path()
        .strip_prefix(&path.root)
        .map_err(io::Error::other)?;

    let mode = old_metadata.map_or(DEFAULT_FILE_MODE, |metadata| {
        metadata.permissions().mode() & 0o777
    });
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(mode);
    let mut temp_file = root.open_with(relative_temp_path, &options)?;
    if old_metadata.is_none() {
        creation_mask.set_file_mode(&root, relative_temp_path);
    }

    write_and_sync_file(&mut temp_file, text, old_metadata)?;
    root.rename(relative_temp_path, &root, relative_path)
}

fn write_and_sync_file(
    file: &mut File,
    text: &str,
    old_metadata: Option<&Metadata>,
) -> io::Result<()> {
    file.write_all(text.as_bytes())?;

    if let Some(metadata) = old_metadata {
        // Only root can change a file's owner, and only root needs to, so a failure is ignored.
        let _ = std::os::unix::fs::fchown(&*file, Some(metadata.uid()), Some(metadata.gid()));
        file.set_permissions(metadata.permissions())?;
    }
    file.sync_data()
}
