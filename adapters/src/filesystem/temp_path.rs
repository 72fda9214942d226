//! Temporary files and directories outside the state directory, which recovery removes after a
//! crash.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::tree::remove_path;
use crate::process::create_private_directory;

/// The prefix of a file that is written and then renamed to its destination.
pub(crate) const TEMP_FILE_PREFIX: &str = ".depute-";

/// The number of hexadecimal digits that follow the prefix in the name of a [`TempPath`].
pub(crate) const TEMP_ID_LENGTH: usize = 16;

/// The subdirectory of the state directory that has one record file for each [`TempPath`].
const RECORDS_DIRECTORY: &str = "temp-paths";

/// A unique path. Whatever the caller creates there is removed on drop, or else by
/// [`remove_orphaned_temp_paths`].
pub(crate) struct TempPath {
    path: PathBuf,
    record_path: Option<PathBuf>,
}

impl TempPath {
    /// Generates a path in `parent_directory` whose file name starts with `prefix`, and records it
    /// in `state_directory`.
    pub fn new(state_directory: &Path, parent_directory: &Path, prefix: &str) -> Self {
        let (_, random_bits) = uuid::Uuid::new_v4().as_u64_pair();
        let id = format!("{random_bits:0TEMP_ID_LENGTH$x}");
        let path = parent_directory.join(format!("{prefix}{id}"));

        // The record is needed only after a crash, so a failure to write it does not fail the caller.
        let record_path = write_record(state_directory, &id, &path).ok();
        Self { path, record_path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TempPath {
    fn drop(&mut self) {
        if remove_path(&self.path).is_ok()
            && let Some(record_path) = &self.record_path
        {
            let _ = fs::remove_file(record_path);
        }
    }
}

/// Removes the temporary paths that an exited daemon of `state_directory` left. The caller must
/// hold the store's lock.
pub fn remove_orphaned_temp_paths(state_directory: &Path) {
    let records_directory = state_directory.join(RECORDS_DIRECTORY);
    let Ok(record_prefix) = format_record_prefix(&records_directory) else {
        return;
    };
    let Ok(entries) = fs::read_dir(&records_directory) else {
        return;
    };

    for entry in entries.flatten() {
        if let Some(path) = read_record(&entry, &record_prefix)
            && let Err(error) = remove_path(&path)
        {
            tracing::warn!("cannot remove {}: {error}", path.display());
            continue;
        }
        let _ = fs::remove_file(entry.path());
    }
}

fn write_record(state_directory: &Path, id: &str, path: &Path) -> io::Result<PathBuf> {
    let records_directory = create_private_directory(state_directory, RECORDS_DIRECTORY)?;
    let record_path = records_directory.join(format_record_prefix(&records_directory)? + id);

    fs::write(&record_path, path.as_os_str().as_bytes())?;
    Ok(record_path)
}

/// Returns the recorded path, or `None` if the record is truncated or lacks `record_prefix`.
fn read_record(entry: &fs::DirEntry, record_prefix: &str) -> Option<PathBuf> {
    let record_name = entry.file_name();
    let id = record_name.to_str()?.strip_prefix(record_prefix)?;
    let bytes = fs::read(entry.path()).ok()?;

    let is_complete = id.len() == TEMP_ID_LENGTH && bytes.ends_with(id.as_bytes());
    is_complete.then(|| OsString::from_vec(bytes).into())
}

/// Identifies `records_directory` by device and inode, so that a copy of the state directory never
/// removes paths that the original's daemon is using.
fn format_record_prefix(records_directory: &Path) -> io::Result<String> {
    let metadata = fs::metadata(records_directory)?;
    Ok(format!("{}-{}-", metadata.dev(), metadata.ino()))
}

#[cfg(test)]
mod tests {
    use std::mem::ManuallyDrop;

    use super::*;

    #[test]
    fn recovery_ignores_copied_and_truncated_records() {
        let root = tempfile::tempdir().unwrap();
        let [original, copy] = ["original", "copy"].map(|name| root.path().join(name));
        let create_orphan = || {
            let temp_path = ManuallyDrop::new(TempPath::new(&original, root.path(), "temp-"));
            fs::create_dir(temp_path.path()).unwrap();
            (
                temp_path.path.clone(),
                temp_path.record_path.clone().unwrap(),
            )
        };
        let (path, record_path) = create_orphan();
        let (_, truncated_record_path) = create_orphan();
        fs::write(truncated_record_path, root.path().as_os_str().as_bytes()).unwrap();
        let copied_records = create_private_directory(&copy, RECORDS_DIRECTORY).unwrap();
        let copied_record_path = copied_records.join(record_path.file_name().unwrap());
        fs::copy(&record_path, copied_record_path).unwrap();

        remove_orphaned_temp_paths(&copy);
        assert!(path.exists());

        remove_orphaned_temp_paths(&original);
        assert!(!path.exists());
        assert_eq!(
            fs::read_dir(original.join(RECORDS_DIRECTORY))
                .unwrap()
                .count(),
            0
        );
    }
}
