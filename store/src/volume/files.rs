//! The files of one volume, modified in an order that is safe against a kill at any point.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use depute_actors::SessionId;

use crate::database::{Batch, Database};
use crate::directory::{sync_directory, write_file_atomically};
use crate::error::StoreError;

const DATABASE_EXTENSION: &str = "";
const COUNTERS_EXTENSION: &str = "commits";
const LISTING_EXTENSION: &str = "listing";
// Directories with these two extensions are removed automatically, so their names must not collide
// with a user's backup.
const COPY_EXTENSION: &str = "prune-copy";
const RETIRED_EXTENSION: &str = "prune-retired";

/// The paths of one volume's files.
#[derive(Clone)]
pub struct VolumeFiles {
    /// The sled directory. Every other file has this path plus an extension.
    database_path: PathBuf,
}

/// Two commit counts, stored outside sled because sled silently drops the corrupt part of a log.
/// Each count is written after the commits that it counts and is never synced, so it is a lower
/// bound.
pub struct CommitCounters(File);

impl CommitCounters {
    /// File offset of the number of commits made.
    const COMMITTED_OFFSET: u64 = 0;
    /// File offset of the number of commits in a snapshot whose checksum was verified.
    const VERIFIED_OFFSET: u64 = 8;

    fn open(path: &Path) -> io::Result<Self> {
        File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .map(Self)
    }

    pub fn set_committed_count(&self, commit_count: u64) -> io::Result<()> {
        self.write_count(Self::COMMITTED_OFFSET, commit_count)
    }

    fn write_count(&self, offset: u64, commit_count: u64) -> io::Result<()> {
        self.0.write_all_at(&commit_count.to_le_bytes(), offset)
    }

    /// A count past the end of the file is 0.
    fn read_count(&self, offset: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.0
            .read_at(&mut bytes, offset)
            .map(|_| u64::from_le_bytes(bytes))
    }
}

impl VolumeFiles {
    pub fn new(store_path: &Path, volume_name: SessionId) -> Self {
        Self {
            database_path: store_path.join(volume_name.to_string()),
        }
    }

    /// Completes or rolls back an interrupted prune. Returns true if the volume exists.
    pub fn recover_from_prune(&self) -> io::Result<bool> {
        if self.has_file(RETIRED_EXTENSION)
            && self.has_file(COPY_EXTENSION)
            && !self.has_file(DATABASE_EXTENSION)
        {
            fs::rename(self.build_path(COPY_EXTENSION), &self.database_path)?;
        }
        self.remove_file_if_present(COPY_EXTENSION)?;
        self.remove_file_if_present(RETIRED_EXTENSION)?;

        if self.has_listing() && !self.has_file(COUNTERS_EXTENSION) {
            // The listing may include commits that the volume has lost.
            self.remove_listing()?;
        }
        Ok(self.has_file(DATABASE_EXTENSION) || self.has_file(COUNTERS_EXTENSION))
    }

    /// Opens the database, and fails if it has lost data.
    pub fn open_database(&self) -> Result<(Database, CommitCounters), StoreError> {
        catch_unwind(|| self.open_and_verify_database())
            .unwrap_or_else(|_| {
                Err(StoreError::Corrupt(
                    "sled panicked while opening the database".to_owned(),
                ))
            })
            .map_err(|error| self.add_volume_name(error))
    }

    /// Converts `Corrupt` to `CorruptVolume` for this volume. Other errors are unchanged.
    pub fn add_volume_name(&self, error: StoreError) -> StoreError {
        match error {
            StoreError::Corrupt(reason) => StoreError::CorruptVolume {
                volume: self.format_name(),
                reason,
            },
            other => other,
        }
    }

    pub fn has_listing(&self) -> bool {
        self.has_file(LISTING_EXTENSION)
    }

    pub fn read_listing(&self) -> Option<Vec<u8>> {
        fs::read(self.build_path(LISTING_EXTENSION)).ok()
    }

    pub fn write_listing(&self, listing: &[u8]) -> io::Result<()> {
        write_file_atomically(&self.build_path(LISTING_EXTENSION), listing)
    }

    /// Removes the listing durably: a stale listing that reappeared after a power failure would
    /// hide later commits.
    pub fn remove_listing(&self) -> io::Result<()> {
        self.remove_file_if_present(LISTING_EXTENSION)?;
        self.sync_store_directory()
    }

    /// Opens or creates the destination of a prune.
    pub fn open_copy(&self) -> Result<Database, StoreError> {
        Database::open(&self.build_path(COPY_EXTENSION))
    }

    pub fn remove_copy(&self) -> io::Result<()> {
        self.remove_file_if_present(COPY_EXTENSION)
    }

    /// Replaces the database with its completed copy, and returns the counters. Both may be open:
    /// after opening, sled uses only its file descriptor.
    pub fn replace_with_copy(
        &self,
        commit_count: u64,
        verified_count: u64,
    ) -> io::Result<CommitCounters> {
        sync_directory(&self.build_path(COPY_EXTENSION))?;
        self.rename_file_durably(DATABASE_EXTENSION, RETIRED_EXTENSION)?;
        self.rename_file_durably(COPY_EXTENSION, DATABASE_EXTENSION)?;

        let counters = CommitCounters::open(&self.build_path(COUNTERS_EXTENSION))?;
        counters.write_count(CommitCounters::COMMITTED_OFFSET, commit_count)?;
        counters.write_count(CommitCounters::VERIFIED_OFFSET, verified_count)?;
        Ok(counters)
    }

    /// Removes the database that a copy has replaced.
    pub fn remove_retired_database(&self) -> io::Result<()> {
        self.remove_file_if_present(RETIRED_EXTENSION)
    }

    /// Removes every file. The counters are removed first, because counters without a database are
    /// reported as corruption.
    pub fn remove_all_files(&self) -> io::Result<()> {
        for extension in [COPY_EXTENSION, LISTING_EXTENSION, COUNTERS_EXTENSION] {
            self.remove_file_if_present(extension)?;
        }
        self.sync_store_directory()?;

        if self.has_file(DATABASE_EXTENSION) {
            self.rename_file_durably(DATABASE_EXTENSION, RETIRED_EXTENSION)?;
        }
        self.remove_file_if_present(RETIRED_EXTENSION)
    }

    fn open_and_verify_database(&self) -> Result<(Database, CommitCounters), StoreError> {
        let counters = CommitCounters::open(&self.build_path(COUNTERS_EXTENSION))?;
        let expected_count = counters.read_count(CommitCounters::COMMITTED_OFFSET)?;

        if !self.database_path.join("db").exists() {
            if expected_count > 0 {
                return Err(self.build_data_loss_error("the database file `db` is missing"));
            }
            // sled writes its configuration first, and rejects one that a kill has truncated.
            self.remove_file_if_present(DATABASE_EXTENSION)?;
        }

        let mut database = Database::open(&self.database_path)?;
        let actual_count = database.commit_count;
        if actual_count < expected_count {
            let reason = format!("only {actual_count} of {expected_count} commits can be read");
            return Err(self.build_data_loss_error(&reason));
        }

        if actual_count == 0 {
            // The database, the store and the state directory may all be new.
            self.database_path
                .ancestors()
                .take(3)
                .try_for_each(sync_directory)?;
        } else if actual_count != counters.read_count(CommitCounters::VERIFIED_OFFSET)? {
            let actual_checksum = database.recompute_checksum()?;
            if actual_checksum != database.checksum {
                if expected_count > 0 {
                    let reason = format!(
                        "records are missing: the checksum is {actual_checksum:#x}, expected {:#x}",
                        database.checksum
                    );
                    return Err(self.build_data_loss_error(&reason));
                }
                // The user removed the counters to accept the loss. Commit the new checksum, so
                // that the loss is not reported again.
                database.checksum = actual_checksum;
                database.commit_batch(Batch::default())?;
            }
        }

        counters.write_count(CommitCounters::COMMITTED_OFFSET, database.commit_count)?;
        counters.write_count(CommitCounters::VERIFIED_OFFSET, database.commit_count)?;
        Ok((database, counters))
    }

    fn build_data_loss_error(&self, reason: &str) -> StoreError {
        let name = self.format_name();
        StoreError::Corrupt(format!(
            "{reason} (removing the file {name}.{COUNTERS_EXTENSION} accepts that loss)"
        ))
    }

    fn format_name(&self) -> String {
        self.database_path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    fn build_path(&self, extension: &str) -> PathBuf {
        self.database_path.with_extension(extension)
    }

    fn has_file(&self, extension: &str) -> bool {
        self.build_path(extension).exists()
    }

    fn rename_file_durably(&self, old_extension: &str, new_extension: &str) -> io::Result<()> {
        fs::rename(
            self.build_path(old_extension),
            self.build_path(new_extension),
        )?;
        self.sync_store_directory()
    }

    fn sync_store_directory(&self) -> io::Result<()> {
        self.database_path.parent().map_or(Ok(()), sync_directory)
    }

    fn remove_file_if_present(&self, extension: &str) -> io::Result<()> {
        match self.build_path(extension) {
            path if path.is_dir() => fs::remove_dir_all(path),
            path if path.exists() => fs::remove_file(path),
            _ => Ok(()),
        }
    }
}
