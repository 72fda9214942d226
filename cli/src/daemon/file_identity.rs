//! Detects that a file was removed or replaced.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A path, and the file that it referred to. Keep the file open, or its inode number can be reused.
pub struct FileIdentity {
    path: PathBuf,
    device_and_inode: (u64, u64),
}

impl FileIdentity {
    /// Records the file that `path` refers to now.
    pub fn read(path: PathBuf) -> io::Result<Self> {
        let metadata = path.metadata()?;
        Ok(Self {
            path,
            device_and_inode: (metadata.dev(), metadata.ino()),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// False if the path now refers to another file, or to none.
    pub fn is_unchanged(&self) -> bool {
        match self.path.metadata() {
            Ok(metadata) => (metadata.dev(), metadata.ino()) == self.device_and_inode,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }
}
