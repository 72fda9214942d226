//! The store's directory: its lock, its format number and its list of volumes.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use depute_actors::SessionId;

use crate::error::StoreError;
use crate::reserve::RESERVE_FILE_NAME;

/// The format that this release writes.
const FORMAT_NUMBER: u32 = 2;
/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

/// The store's directory, exclusively locked until it is dropped.
pub struct StoreDirectory {
    path: PathBuf,
    lock_file: File,
    identity: DirectoryIdentity,
}

/// The directory that was locked, and the path that it had.
#[derive(Clone)]
pub struct DirectoryIdentity {
    absolute_path: PathBuf,
    device_and_inode: (u64, u64),
}

impl DirectoryIdentity {
    /// Fails if the path no longer refers to the locked directory. Files are opened by path, so
    /// this process would otherwise modify a store that another process has locked.
    pub fn check_unchanged(&self) -> Result<(), StoreError> {
        match self.absolute_path.metadata() {
            Ok(current) if (current.dev(), current.ino()) == self.device_and_inode => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Err(StoreError::Removed),
        }
    }
}

impl StoreDirectory {
    /// Creates `path` if necessary, locks it and checks its format number.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock_file = File::open(path)?;
        let metadata = lock_file.metadata()?;
        let directory = Self {
            path: path.to_owned(),
            lock_file,
            identity: DirectoryIdentity {
                absolute_path: std::path::absolute(path)?,
                device_and_inode: (metadata.dev(), metadata.ino()),
            },
        };

        directory
            .lock_file
            .try_lock()
            .map_err(|error| match error {
                TryLockError::WouldBlock => StoreError::Locked,
                TryLockError::Error(error) => StoreError::Io(error),
            })?;
        directory.check_format()?;
        Ok(directory)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn identity(&self) -> &DirectoryIdentity {
        &self.identity
    }

    /// Lists the ids that name a file: those of volumes, and of sessions with a tombstone.
    pub fn list_file_ids(&self) -> io::Result<BTreeSet<SessionId>> {
        let entries = fs::read_dir(&self.path)?.collect::<io::Result<Vec<_>>>()?;
        Ok(entries
            .iter()
            .filter_map(|entry| entry.path().file_stem()?.to_str()?.parse().ok())
            .collect())
    }

    fn check_format(&self) -> Result<(), StoreError> {
        let path = self.path.join("format");
        match fs::read_to_string(&path).map(|text| text.trim().parse()) {
            Ok(Ok(FORMAT_NUMBER)) => Ok(()),
            Ok(Ok(1)) => Ok(upgrade_format_file(&path)?),
            Ok(Ok(version @ FORMAT_NUMBER..)) => Err(StoreError::NewerFormat(version)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if self.list_file_ids()?.is_empty() => Ok(write_file_atomically(
                &path,
                format!("{FORMAT_NUMBER}\n").as_bytes(),
            )?),
            _ => Err(StoreError::Corrupt(
                "the file `format` does not contain a format number".to_owned(),
            )),
        }
    }
}

impl Drop for StoreDirectory {
    fn drop(&mut self) {
        // Closing the file is not enough: a child process that another thread has just forked holds
        // a duplicate of the descriptor until it calls `exec`.
        let _ = self.lock_file.unlock();
    }
}

/// Returns the bytes allocated to the files of the store at `path`, except its space reserve.
pub fn measure_store_size(path: &Path) -> io::Result<u64> {
    let mut total_bytes = 0;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let size = entry.metadata().and_then(|metadata| {
            if metadata.is_dir() {
                measure_store_size(&entry.path())
            } else {
                Ok(metadata.blocks() * BLOCK_BYTES)
            }
        });

        match size {
            Ok(_) if entry.file_name() == RESERVE_FILE_NAME => {}
            // A concurrent commit or prune has removed the file.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            size => total_bytes += size?,
        }
    }
    Ok(total_bytes)
}

/// Migrates a store of format 1, whose values are read in place. Only the number changes, so that an
/// older release refuses the store. Overwriting one digit is atomic, and needs no free space.
fn upgrade_format_file(path: &Path) -> io::Result<()> {
    let text = fs::read_to_string(path)?.replace('1', &FORMAT_NUMBER.to_string());
    let file = File::options().write(true).open(path)?;
    file.write_all_at(text.as_bytes(), 0)?;
    file.sync_data()
}

/// Writes `bytes` to `path` so that a power failure cannot leave a partial file.
pub fn write_file_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary_path = path.with_file_name("draft");
    let mut file = File::create(&temporary_path)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(temporary_path, path)
}

pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(Path::new(".").join(path))?.sync_all()
}
