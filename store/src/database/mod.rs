//! A sled database with two guarantees that sled lacks: commits, and values of any size, are
//! durable across a power failure.

pub mod keys;
pub mod reading;
pub mod staging;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use sled::IVec;

use crate::error::StoreError;
use crate::format;

const SEGMENT_BYTES: usize = 1 << 20;
/// sled writes a page of 16 values as one entry, and puts an entry above a quarter of
/// `SEGMENT_BYTES` in a file that it never syncs. This chunk size keeps a page below that limit.
const CHUNK_BYTES: usize = 8 << 10;
const CACHE_BYTES: u64 = 8 << 20;

/// Timeout for sled's file lock, which can briefly outlive the last handle in this process.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// First byte of the last chunk of a value.
const LAST_CHUNK_FLAG: u8 = 0;
/// First byte of every other chunk.
const MORE_CHUNKS_FLAG: u8 = 1;

pub struct Database {
    pub tree: sled::Db,
    /// sled's log file, opened separately for `fdatasync`.
    file: File,
    pub commit_count: u64,
    /// The wrapping sum of all chunk checksums, as of the last commit.
    pub checksum: u64,
    /// Bytes written since the database was opened.
    pub bytes_written: usize,
    /// Bytes read since the database was opened.
    bytes_read: AtomicUsize,
}

/// Insertions and removals that are applied atomically, in key order.
#[derive(Clone, Default)]
pub struct Batch(BTreeMap<Vec<u8>, Option<IVec>>);

/// Chunk 0 is stored under the value's `key`, and each later chunk under `key` plus its index.
fn build_chunk_key(key: &[u8], chunk_index: usize) -> Vec<u8> {
    if chunk_index == 0 {
        key.to_vec()
    } else {
        [key, &(chunk_index as u32).to_be_bytes()].concat()
    }
}

/// Removes snapshots that a kill or a full disk has truncated. sled would treat one as its latest
/// snapshot and fail to open.
fn remove_incomplete_snapshots(directory: &Path) -> std::io::Result<()> {
    let Ok(entries) = std::fs::read_dir(directory) else {
        return Ok(());
    };
    for entry in entries.flatten() {
        let path = entry.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "generating")
        {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn compute_chunk_checksum(key: &[u8], chunk: &[u8]) -> u64 {
    u64::from(crc32fast::hash(key)) << 32 | u64::from(crc32fast::hash(chunk))
}

fn open_tree(path: &Path) -> Result<sled::Db, StoreError> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        remove_incomplete_snapshots(path)?;
        let config = sled::Config::new()
            .path(path)
            .segment_size(SEGMENT_BYTES)
            .cache_capacity(CACHE_BYTES);
        match config.open() {
            Err(error)
                if error.to_string().contains("could not acquire lock")
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(LOCK_RETRY_INTERVAL);
            }
            result => return Ok(result?),
        }
    }
}

impl Batch {
    /// Combines `batches`, of which a later one overrides an earlier one.
    pub fn merge_batches(batches: Vec<Self>) -> Self {
        Self(batches.into_iter().flat_map(|batch| batch.0).collect())
    }

    pub fn insert_value(&mut self, key: &[u8], value: &[u8]) {
        let chunk_count = value.len().div_ceil(CHUNK_BYTES);
        for (index, chunk) in value.chunks(CHUNK_BYTES).enumerate() {
            let flag = if index + 1 == chunk_count {
                LAST_CHUNK_FLAG
            } else {
                MORE_CHUNKS_FLAG
            };
            self.0.insert(
                build_chunk_key(key, index),
                Some([&[flag], chunk].concat().into()),
            );
        }
    }

    /// Removes all chunks of the value under `key`, which is `value_length` bytes long.
    pub fn remove_value(&mut self, key: &[u8], value_length: usize) {
        for index in 0..value_length.div_ceil(CHUNK_BYTES) {
            self.0.insert(build_chunk_key(key, index), None);
        }
    }

    /// Inserts a chunk of another database unchanged, with its flag byte.
    pub fn insert_raw_chunk(&mut self, key: &[u8], chunk: IVec) {
        self.0.insert(key.to_vec(), Some(chunk));
    }
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let mut database = Self {
            tree: open_tree(path)?,
            file: File::open(path.join("db"))?,
            commit_count: 0,
            checksum: 0,
            bytes_written: 0,
            bytes_read: AtomicUsize::new(0),
        };
        if let Some(totals) = database.get_value(keys::TOTALS_KEY)? {
            (database.commit_count, database.checksum) = format::decode_value(&totals)?;
        }

        // sled may have recovered data that a killed process never synced. Sync it before any read.
        database.file.sync_data()?;
        if database.commit_count == 0 {
            File::open(path.join("conf"))?.sync_all()?;
        }
        Ok(database)
    }

    /// Applies `batch` atomically, syncs, and returns the new commit count.
    pub fn commit_batch(&mut self, mut batch: Batch) -> Result<u64, StoreError> {
        self.commit_count += 1;
        for (key, new_chunk) in &batch.0 {
            if let Some(old_chunk) = self.tree.get(key)? {
                self.checksum = self
                    .checksum
                    .wrapping_sub(compute_chunk_checksum(key, &old_chunk));
            }
            if let Some(new_chunk) = new_chunk {
                self.checksum = self
                    .checksum
                    .wrapping_add(compute_chunk_checksum(key, new_chunk));
            }
        }
        batch.insert_value(
            keys::TOTALS_KEY,
            &format::encode_value(&(self.commit_count, self.checksum)),
        );

        let mut sled_batch = sled::Batch::default();
        for (key, chunk) in batch.0 {
            self.bytes_written += key.len() + chunk.as_ref().map_or(0, |chunk| chunk.len());
            match chunk {
                Some(chunk) => sled_batch.insert(key, chunk),
                None => sled_batch.remove(key),
            }
        }
        self.tree.apply_batch(sled_batch)?;

        // On Linux, sled's flush does not flush the device's write cache; `fdatasync` does.
        self.tree.flush()?;
        self.file.sync_data()?;
        Ok(self.commit_count)
    }

    /// Computes `checksum` from the readable contents. This reads the whole database.
    pub fn recompute_checksum(&self) -> Result<u64, StoreError> {
        let mut checksum = 0u64;
        for entry in self.tree.iter() {
            let (key, chunk) = entry?;
            self.bytes_read.fetch_add(chunk.len(), Relaxed);
            if key != keys::TOTALS_KEY {
                checksum = checksum.wrapping_add(compute_chunk_checksum(&key, &chunk));
            }
        }
        Ok(checksum)
    }

    /// Returns the bytes written and read since opening, which sled's cache may still hold.
    pub fn count_accessed_bytes(&self) -> usize {
        self.bytes_written + self.bytes_read.load(Relaxed)
    }

    pub fn get_file_size(&self) -> std::io::Result<u64> {
        self.file.metadata().map(|metadata| metadata.len())
    }

    pub fn get_value(&self, key: &[u8]) -> Result<Option<IVec>, StoreError> {
        self.tree
            .get(key)?
            .map(|first_chunk| self.assemble_value(key, first_chunk))
            .transpose()
    }

    /// Iterates over the values in `key_range`. Keys of another length than the range's start
    /// belong to later chunks, and are skipped.
    pub fn scan_range(
        &self,
        key_range: Range<Vec<u8>>,
    ) -> impl DoubleEndedIterator<Item = Result<(IVec, IVec), StoreError>> {
        let key_length = key_range.start.len();
        self.tree
            .range(key_range)
            .filter(move |entry| !entry.as_ref().is_ok_and(|(key, _)| key.len() != key_length))
            .map(|entry| {
                let (key, first_chunk) = entry?;
                let value = self.assemble_value(&key, first_chunk)?;
                Ok((key, value))
            })
    }

    fn assemble_value(&self, key: &[u8], first_chunk: IVec) -> Result<IVec, StoreError> {
        let build_error = |chunk_index: usize| {
            StoreError::Corrupt(format!("chunk {chunk_index} of key {key:02x?} is missing"))
        };
        let mut bytes = Vec::new();
        let mut chunk = first_chunk;
        let mut chunk_index = 0;

        loop {
            self.bytes_read.fetch_add(chunk.len(), Relaxed);
            let (&flag, payload) = chunk
                .split_first()
                .ok_or_else(|| build_error(chunk_index))?;
            if flag == LAST_CHUNK_FLAG && chunk_index == 0 {
                return Ok(chunk.subslice(1, payload.len()));
            }

            bytes.extend_from_slice(payload);
            if flag == LAST_CHUNK_FLAG {
                return Ok(bytes.into());
            }

            chunk_index += 1;
            chunk = self
                .tree
                .get(build_chunk_key(key, chunk_index))?
                .ok_or_else(|| build_error(chunk_index))?;
        }
    }
}
