//! A copy of a volume without its pruned sessions. sled rarely releases disk space, so deleting keys
//! would not shrink a volume.
//!
//! The copy is written in slices while the volume accepts commits. Those commits are collected,
//! and applied to the copy afterwards.

use std::collections::HashSet;
use std::ops::Bound;

use depute_actors::SessionId;
use sled::IVec;

use super::files::VolumeFiles;
use crate::database::{Batch, Database, keys};
use crate::error::StoreError;

/// The size of one read of the source, which blocks commits.
const SLICE_BYTES: usize = 512 << 10;
/// The cost of reading one key, in bytes of a value.
const KEY_COST_BYTES: usize = 512;

pub struct VolumeCopy {
    database: Database,
    /// The commit count that the copy had when its checksum was verified.
    verified_count: u64,
}

/// The chunks of one read of the source.
pub struct Slice {
    pub batch: Batch,
    /// The key after which the next slice starts, or `None` at the end.
    pub last_key: Option<IVec>,
}

/// Reads the chunks of `source` that follow `after_key`, except those of `excluded_sessions`.
pub fn read_slice(
    source: &Database,
    after_key: &IVec,
    excluded_sessions: &HashSet<SessionId>,
) -> Result<Slice, StoreError> {
    let mut batch = Batch::default();
    let mut byte_count = 0;

    let key_range = (Bound::Excluded(after_key.clone()), Bound::Unbounded);
    for entry in source.tree.range::<IVec, _>(key_range) {
        let (key, chunk) = entry?;
        byte_count += KEY_COST_BYTES + chunk.len();
        if keys::parse_session_id(&key).is_some_and(|id| !excluded_sessions.contains(&id)) {
            batch.insert_raw_chunk(&key, chunk);
        }

        if byte_count > SLICE_BYTES {
            let last_key = Some(key);
            return Ok(Slice { batch, last_key });
        }
    }
    Ok(Slice {
        batch,
        last_key: None,
    })
}

impl VolumeCopy {
    /// Creates the copy from the slices that `read_next_slice` returns for each last key.
    pub fn write_slices(
        files: &VolumeFiles,
        source_commit_count: u64,
        mut read_next_slice: impl FnMut(&IVec) -> Result<Slice, StoreError>,
    ) -> Result<Self, StoreError> {
        files.remove_copy()?;
        let mut database = files.open_copy()?;
        database.commit_count = source_commit_count;

        let mut last_key = Some(IVec::default());
        while let Some(key) = last_key {
            let slice = read_next_slice(&key)?;
            database.commit_batch(slice.batch)?;
            last_key = slice.last_key;
        }

        // Reopening takes the snapshot now, while no commit waits for it.
        let expected_totals = (database.commit_count, database.checksum);
        drop(database);
        let database = files.open_copy()?;
        if (database.commit_count, database.recompute_checksum()?) != expected_totals {
            let reason = "the copy of a prune differs from what was written".to_owned();
            return Err(StoreError::Corrupt(reason));
        }

        Ok(Self {
            verified_count: database.commit_count,
            database,
        })
    }

    /// Applies `batches`, which were committed to the source, as one commit. The copy's commit
    /// count stays above the source's, which is the lower bound in the counters file.
    pub fn apply_batches(&mut self, batches: Vec<Batch>) -> Result<(), StoreError> {
        if batches.is_empty() {
            return Ok(());
        }
        self.database.commit_count += batches.len() as u64;
        self.database.commit_batch(Batch::merge_batches(batches))?;
        Ok(())
    }

    /// Returns the database and its verified commit count.
    pub(super) fn into_parts(self) -> (Database, u64) {
        (self.database, self.verified_count)
    }
}
