//! The on-disk record of the marks that are in use.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::directory::create_private_directory;
use super::identifiers::ProcessMark;

/// The subdirectory of the state directory that contains the mark files.
const MARKS_DIRECTORY: &str = "processes";

/// An empty file named `MARK-DEVICE-INODE`. It is locked while the spawning process runs, and
/// removed on drop. `DEVICE` and `INODE` identify the directory in which it was created, because a
/// copy of the file is unlocked even while that process runs.
///
/// No `fsync` is needed, because a power failure also terminates the marked processes.
pub(super) struct MarkFile {
    pub mark: ProcessMark,
    path: PathBuf,
    _locked_file: File,
}

impl MarkFile {
    pub fn create(state_directory: &Path, mark: ProcessMark) -> io::Result<Self> {
        let directory = create_private_directory(state_directory, MARKS_DIRECTORY)?;
        let path = build_path(&directory, mark)?;
        let file = File::create_new(&path)?;
        file.lock()?;

        Ok(Self {
            mark,
            path,
            _locked_file: file,
        })
    }

    pub fn is_mark_recorded(state_directory: &Path, mark: ProcessMark) -> bool {
        build_path(&state_directory.join(MARKS_DIRECTORY), mark).is_ok_and(|path| path.exists())
    }

    /// Locks and returns the mark files whose spawning process has exited. Removes those that were
    /// copied from another state directory.
    pub fn lock_orphaned_files(state_directory: &Path) -> Vec<Self> {
        let Ok(entries) = fs::read_dir(state_directory.join(MARKS_DIRECTORY)) else {
            return Vec::new();
        };
        entries.flatten().filter_map(Self::try_lock_entry).collect()
    }

    fn try_lock_entry(entry: fs::DirEntry) -> Option<Self> {
        let file_name = entry.file_name().into_string().ok()?;
        let mark = file_name.split('-').next()?.parse().ok()?;
        let path = entry.path();

        // Version 0.1.0 used only the mark as the name.
        if file_name.contains('-') && path != build_path(path.parent()?, mark).ok()? {
            let _ = fs::remove_file(path);
            return None;
        }

        let file = File::open(&path).ok()?;
        file.try_lock().ok()?;

        Some(Self {
            mark,
            path,
            _locked_file: file,
        })
    }
}

impl Drop for MarkFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn build_path(marks_directory: &Path, mark: ProcessMark) -> io::Result<PathBuf> {
    let metadata = marks_directory.metadata()?;
    Ok(marks_directory.join(format!("{mark}-{}-{}", metadata.dev(), metadata.ino())))
}
