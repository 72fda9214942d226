//! A volume is one database that contains a range of session ids. sled needs memory for every page
//! of an open database, so the history is split into volumes and most of them stay closed.

pub mod copy;
mod files;
pub mod set;

use std::collections::HashSet;
use std::mem;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use depute_actors::{SessionId, SessionSummary};
use parking_lot::Mutex;

use self::copy::VolumeCopy;
use self::files::{CommitCounters, VolumeFiles};
use crate::database::keys::ALL_SESSIONS;
use crate::database::staging::{EncodedWrite, OpenSessions};
use crate::database::{Batch, Database};
use crate::error::StoreError;
use crate::format;

/// Minimum bytes written between snapshots. sled takes a snapshot only when it opens, and after a
/// kill it replays everything written since.
const BYTES_PER_SNAPSHOT: usize = 128 << 20;

pub struct Volume {
    pub files: VolumeFiles,
    pub open_sessions: OpenSessions,
    /// The sessions that a prune has removed, but whose records are still in the database.
    pub hidden_sessions: HashSet<SessionId>,
    /// While a prune copies the volume: the commits that the copy has not applied yet.
    pub uncopied_batches: Mutex<Option<Vec<Batch>>>,
    /// `None` while the volume is closed.
    handles: Option<(Database, CommitCounters)>,
    /// True if the volume has a listing file, which implies that it has no unfinished attempt and
    /// has not changed since the file was written.
    has_listing: bool,
    /// Sequence number of the last access, for least-recently-used ordering.
    last_access: AtomicU64,
}

impl Volume {
    /// Loads a volume, and opens its database only if it may contain unfinished attempts.
    pub fn from_files(files: VolumeFiles) -> Result<Self, StoreError> {
        let mut volume = Self {
            has_listing: files.has_listing(),
            files,
            open_sessions: OpenSessions::default(),
            hidden_sessions: HashSet::new(),
            uncopied_batches: Mutex::new(None),
            handles: None,
            last_access: AtomicU64::new(0),
        };
        if !volume.has_listing {
            volume.open_sessions = OpenSessions::from_database(volume.open_database()?)?;
        }
        Ok(volume)
    }

    /// Returns the database if it is open, and marks the volume as most recently used.
    pub fn access_database(&self) -> Option<&Database> {
        static ACCESS_COUNTER: AtomicU64 = AtomicU64::new(1);
        self.last_access
            .store(ACCESS_COUNTER.fetch_add(1, Relaxed), Relaxed);
        self.handles.as_ref().map(|(database, _)| database)
    }

    /// True if the database is open and has no unfinished attempt.
    pub fn is_idle(&self) -> bool {
        self.handles.is_some() && self.open_sessions.is_empty()
    }

    pub fn last_access(&self) -> u64 {
        self.last_access.load(Relaxed)
    }

    pub fn has_listing(&self) -> bool {
        self.has_listing
    }

    /// Returns the database, opening it if necessary.
    pub fn open_database(&mut self) -> Result<&Database, StoreError> {
        let handles = match self.handles.take() {
            Some(handles) => handles,
            None => self.files.open_database()?,
        };
        let (database, _) = self.handles.insert(handles);
        Ok(database)
    }

    /// Closes and opens the database, which makes sled take a snapshot and empty its cache.
    pub fn reopen_database(&mut self) -> Result<(), StoreError> {
        self.handles = None;
        self.open_database()?;
        Ok(())
    }

    /// Puts every commit in a snapshot, so that the next process neither replays nor verifies the
    /// database.
    pub fn take_snapshot(&mut self) -> Result<(), StoreError> {
        if self
            .handles
            .as_ref()
            .is_some_and(|(database, _)| database.bytes_written > 0)
        {
            self.reopen_database()?;
        }
        Ok(())
    }

    /// Closes an idle volume, with a snapshot and a listing so that it is fast to open and to list.
    pub fn close_database(&mut self) -> Result<(), StoreError> {
        if !self.has_listing {
            self.take_snapshot()?;
            let summaries: Vec<_> = self
                .open_database()?
                .scan_summaries(ALL_SESSIONS)
                .collect::<Result<_, _>>()?;
            // Set `has_listing` first, because the file may exist even if `write_listing` fails.
            self.has_listing = true;
            self.files
                .write_listing(&format::encode_listing(&summaries))?;
        }
        self.handles = None;
        Ok(())
    }

    pub fn commit_writes(&mut self, writes: &[EncodedWrite]) -> Result<(), StoreError> {
        let mut session_ids = writes.iter().map(|encoded| encoded.write.session);
        if let Some(id) = session_ids.find(|id| self.hidden_sessions.contains(id)) {
            return Err(StoreError::SessionPruned(id));
        }
        self.invalidate_listing()?;

        // Each snapshot verifies the whole database, so the interval grows with the file size.
        let database = self.open_database()?;
        if database.bytes_written > BYTES_PER_SNAPSHOT
            && database.bytes_written as u64 > database.get_file_size()? / 4
        {
            self.reopen_database()?;
        }

        let (database, counters) = self
            .handles
            .as_mut()
            .expect("the database was opened above");
        let commit_count = self
            .open_sessions
            .stage_writes(database, writes)
            .and_then(|batch| {
                if let Some(uncopied_batches) = self.uncopied_batches.get_mut() {
                    uncopied_batches.push(batch.clone());
                }
                database.commit_batch(batch)
            })
            .map_err(|error| self.files.add_volume_name(error))?;
        Ok(counters.set_committed_count(commit_count)?)
    }

    /// Lists up to `limit` sessions in `ids`, newest first. Returns `None` if the database is
    /// closed and there is no valid listing.
    pub fn list_summaries(
        &self,
        ids: RangeInclusive<SessionId>,
        limit: usize,
    ) -> Option<Result<Vec<SessionSummary>, StoreError>> {
        let is_visible = |id| !self.hidden_sessions.contains(&id);
        let Some(database) = self.access_database() else {
            let is_selected = |id| ids.contains(&id) && is_visible(id);
            return format::decode_listing(&self.files.read_listing()?, is_selected, limit).map(Ok);
        };

        let summaries = database
            .scan_summaries(ids)
            .filter(|summary| !matches!(summary, Ok(summary) if !is_visible(summary.session_id)))
            .take(limit)
            .map(|summary| {
                let mut summary = summary?;
                summary.pending_requests = self
                    .open_sessions
                    .count_pending_requests(summary.session_id);
                Ok(summary)
            });
        Some(summaries.collect())
    }

    /// Returns the batches that were committed since the previous call, during a prune's copy.
    pub fn take_uncopied_batches(&self) -> Vec<Batch> {
        self.uncopied_batches
            .lock()
            .as_mut()
            .map_or_default(mem::take)
    }

    /// Replaces the database with `copy`, which has all but the hidden sessions. Returns
    /// the old database, which is slow to drop.
    pub fn replace_with_copy(&mut self, copy: VolumeCopy) -> Result<Option<Database>, StoreError> {
        *self.uncopied_batches.get_mut() = None;
        let (database, verified_count) = copy.into_parts();

        self.invalidate_listing()?;
        let counters = self
            .files
            .replace_with_copy(database.commit_count, verified_count)?;
        self.hidden_sessions.clear();

        let old_handles = self.handles.replace((database, counters));
        Ok(old_handles.map(|(database, _)| database))
    }

    pub fn remove_files(mut self) -> Result<(), StoreError> {
        self.handles = None;
        Ok(self.files.remove_all_files()?)
    }

    fn invalidate_listing(&mut self) -> Result<(), StoreError> {
        if self.has_listing {
            self.files.remove_listing()?;
            self.has_listing = false;
        }
        Ok(())
    }
}
