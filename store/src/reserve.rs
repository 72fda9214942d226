//! Disk space that is set aside for a full disk. sled writes a snapshot when it opens, and recovery
//! commits, so without free space not even a prune could run.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

pub const RESERVE_FILE_NAME: &str = "reserve";
const RESERVE_BYTES: u64 = 8 << 20;
/// Below this much free space, opening a volume may fail.
const MIN_FREE_BYTES: u64 = 4 << 20;

/// A file that only occupies space.
pub struct SpaceReserve {
    path: PathBuf,
    /// True if this process has allocated the file, and has not released it since.
    is_allocated: bool,
}

impl SpaceReserve {
    pub fn new(store_path: &Path) -> Self {
        Self {
            path: store_path.join(RESERVE_FILE_NAME),
            is_allocated: false,
        }
    }

    /// Allocates the reserve. Fails only if the disk has no space for it.
    pub fn allocate_space(&mut self) -> io::Result<()> {
        if self.is_allocated {
            return Ok(());
        }

        // `KEEP_SIZE` leaves the file empty for backups, and exempt from `ulimit -f`.
        let file = File::options().append(true).create(true).open(&self.path)?;
        let flags = cfg_select! {
            target_os = "linux" => FallocateFlags::KEEP_SIZE,
            _ => FallocateFlags::empty(),
        };
        match fallocate(&file, flags, 0, RESERVE_BYTES) {
            Err(errno @ (Errno::NOSPC | Errno::DQUOT)) => {
                self.release_space();
                Err(errno.into())
            }
            // A file system that cannot preallocate has no reserve.
            _ => {
                self.is_allocated = true;
                Ok(())
            }
        }
    }

    /// Returns the reserve to the file system.
    pub fn release_space(&mut self) {
        let _ = std::fs::remove_file(&self.path);
        self.is_allocated = false;
    }

    pub fn release_if_disk_is_full(&mut self) {
        let Ok(statistics) = statvfs(&self.path) else {
            return;
        };
        if statistics.f_bavail.saturating_mul(statistics.f_frsize) < MIN_FREE_BYTES {
            self.release_space();
        }
    }
}
