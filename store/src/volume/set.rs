//! Maps sessions to volumes, starts new volumes and limits how many are open.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use depute_actors::{Change, RunId, SessionId};

use super::Volume;
use super::files::VolumeFiles;
use crate::blob::BlobFiles;
use crate::database::keys::ALL_SESSIONS;
use crate::database::staging::EncodedWrite;
use crate::directory::{DirectoryIdentity, StoreDirectory};
use crate::error::StoreError;
use crate::reserve::SpaceReserve;

const FIRST_VOLUME_NAME: SessionId = *ALL_SESSIONS.start();
/// Maximum number of idle volumes kept open, so that a few concurrent readers cause no evictions.
const MAX_IDLE_VOLUMES: usize = 3;
/// A database that has accessed fewer bytes caches too little to justify reopening it.
const MIN_RELEASABLE_CACHE_BYTES: usize = 1 << 20;

pub struct VolumeSet {
    /// A volume's name is its lowest session id. Its range ends before the next volume's name.
    volumes: BTreeMap<SessionId, Volume>,
    max_volume_bytes: u64,
    pub reserve: SpaceReserve,
    /// Declared after `volumes`, so that the lock is released after `volumes` is dropped.
    directory: StoreDirectory,
}

impl VolumeSet {
    pub fn open(path: &Path, max_volume_bytes: u64) -> Result<Self, StoreError> {
        let mut set = Self {
            volumes: BTreeMap::new(),
            max_volume_bytes,
            reserve: SpaceReserve::new(path),
            directory: StoreDirectory::open(path)?,
        };
        set.reserve.release_if_disk_is_full();

        let mut ids = set.directory.list_file_ids()?;
        ids.insert(FIRST_VOLUME_NAME);
        let blob_files = BlobFiles::new(path);

        for id in ids {
            let is_volume = VolumeFiles::new(path, id).recover_from_prune()?;
            if is_volume || id == FIRST_VOLUME_NAME {
                set.add_volume(id)?;
            }
            if blob_files.has_tombstone(id) {
                set.find_volume_mut(id).hidden_sessions.insert(id);
            }
        }
        Ok(set)
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Fails if the store's directory was removed or replaced.
    pub fn check_directory(&self) -> Result<(), StoreError> {
        self.directory.identity().check_unchanged()
    }

    pub fn get_directory_identity(&self) -> DirectoryIdentity {
        self.directory.identity().clone()
    }

    /// Returns the name of the volume whose range contains `session`.
    pub fn find_name(&self, session: SessionId) -> SessionId {
        self.volumes
            .range(..=session)
            .next_back()
            .map_or(FIRST_VOLUME_NAME, |(name, _)| *name)
    }

    pub fn find_next_name(&self, name: SessionId) -> Option<SessionId> {
        self.volumes
            .range(name..)
            .map(|(name, _)| *name)
            .find(|next_name| *next_name > name)
    }

    pub fn find_volume(&self, session: SessionId) -> &Volume {
        &self.volumes[&self.find_name(session)]
    }

    pub fn find_volume_mut(&mut self, session: SessionId) -> &mut Volume {
        self.volumes
            .get_mut(&self.find_name(session))
            .expect("the first volume always exists")
    }

    /// Lists the names of the volumes whose ranges overlap `ids`, newest first.
    pub fn list_names(&self, ids: &RangeInclusive<SessionId>) -> Vec<SessionId> {
        let oldest_name = self.find_name(*ids.start());
        self.volumes
            .range(..=*ids.end())
            .rev()
            .map(|(name, _)| *name)
            .take_while(|name| *name >= oldest_name)
            .collect()
    }

    /// Lists the unfinished runs of `session_filter`, or of all sessions if it is `None`.
    pub fn list_unfinished_runs(&self, session_filter: Option<SessionId>) -> Vec<RunId> {
        self.volumes
            .values()
            .flat_map(|volume| volume.open_sessions.list_unfinished_runs(session_filter))
            .collect()
    }

    /// Closes idle volumes to stay within `MAX_IDLE_VOLUMES`, then opens the volume of `session`.
    pub fn open_volume_for_reading(&mut self, session: SessionId) -> Result<(), StoreError> {
        self.check_directory()?;
        self.reserve.release_if_disk_is_full();
        self.close_idle_volumes(MAX_IDLE_VOLUMES - 1);
        self.find_volume_mut(session).open_database()?;
        Ok(())
    }

    /// Commits `writes`, which must be in order of their sessions, as one batch for each volume.
    pub fn commit_writes(&mut self, mut writes: &[EncodedWrite]) -> Result<(), StoreError> {
        // Released space is for ending attempts, as recovery does. Other work must not consume it.
        let mut records = writes.iter().flat_map(|encoded| &encoded.write.records);
        if records.any(|record| !matches!(record.change, Change::Ended(_))) {
            self.reserve.allocate_space()?;
        }
        self.add_volume_if_full(writes)?;

        while let Some(last) = writes.last() {
            let name = self.find_name(last.write.session);
            let (earlier_writes, volume_writes) =
                writes.split_at(writes.partition_point(|encoded| encoded.write.session < name));
            self.find_volume_mut(name).commit_writes(volume_writes)?;
            writes = earlier_writes;
        }

        self.close_idle_volumes(MAX_IDLE_VOLUMES);
        Ok(())
    }

    /// Removes the volume `name` if all its sessions are hidden, and returns true if it does. The
    /// first volume is recreated empty, because every id must map to a volume.
    pub fn remove_volume_if_empty(&mut self, name: SessionId) -> Result<bool, StoreError> {
        let summaries = self.find_volume(name).list_summaries(ALL_SESSIONS, 1);
        if !matches!(summaries, Some(Ok(summaries)) if summaries.is_empty()) {
            return Ok(false);
        }

        if let Some(volume) = self.volumes.remove(&name) {
            volume.remove_files()?;
        }
        if name == FIRST_VOLUME_NAME {
            self.add_volume(name)?;
        }
        Ok(true)
    }

    /// Closes the old idle volumes, and empties the caches of the others.
    pub fn release_caches(&mut self) -> Result<(), StoreError> {
        let newest_name = self.find_newest_name();
        for (name, volume) in &mut self.volumes {
            if *name != newest_name && volume.is_idle() {
                volume.close_database()?;
            } else if volume.access_database().is_some_and(|database| {
                database.count_accessed_bytes() > MIN_RELEASABLE_CACHE_BYTES
            }) {
                // Verifying a new snapshot refills the cache, so the database is reopened again.
                volume.take_snapshot()?;
                volume.reopen_database()?;
            }
        }
        Ok(())
    }

    pub fn take_snapshots(&mut self) -> Result<(), StoreError> {
        self.volumes
            .values_mut()
            .try_for_each(Volume::take_snapshot)
    }

    fn find_newest_name(&self) -> SessionId {
        self.find_name(*ALL_SESSIONS.end())
    }

    fn add_volume(&mut self, name: SessionId) -> Result<(), StoreError> {
        let volume = Volume::from_files(VolumeFiles::new(self.path(), name))?;
        self.volumes.insert(name, volume);
        Ok(())
    }

    /// Starts a new volume if the newest is full and `writes` creates a session newer than all of
    /// its sessions. Existing sessions stay in their volume, whatever their size.
    fn add_volume_if_full(&mut self, writes: &[EncodedWrite]) -> Result<(), StoreError> {
        let newest_name = self.find_newest_name();
        let max_volume_bytes = self.max_volume_bytes;
        let candidate_ids = writes
            .iter()
            .map(|encoded| &encoded.write)
            .filter(|write| write.spec.is_some() && write.session > newest_name)
            .map(|write| write.session);
        if candidate_ids.clone().next().is_none() {
            return Ok(());
        }

        let database = self.find_volume_mut(newest_name).open_database()?;
        if database.get_file_size()? < max_volume_bytes {
            return Ok(());
        }

        let Some(newest_summary) = database.scan_summaries(ALL_SESSIONS).next().transpose()? else {
            return Ok(());
        };
        match candidate_ids
            .filter(|id| *id > newest_summary.session_id)
            .min()
        {
            Some(name) => self.add_volume(name),
            None => Ok(()),
        }
    }

    /// Closes idle volumes other than the newest. The most recently used stays open, and so do
    /// unmodified ones, up to `max_open_count` in all.
    fn close_idle_volumes(&mut self, max_open_count: usize) {
        let path = self.directory.path();
        let newest_name = self.find_newest_name();
        let mut idle_volumes: Vec<_> = self
            .volumes
            .range_mut(..newest_name)
            .map(|(_, volume)| volume)
            .filter(|volume| volume.is_idle())
            .collect();
        idle_volumes.sort_by_key(|volume| volume.last_access());

        for (rank, volume) in idle_volumes.into_iter().rev().enumerate().skip(1) {
            if rank < max_open_count && volume.has_listing() {
                continue;
            }
            // All data is already on disk, so a failure to close affects no caller.
            if let Err(error) = volume.close_database() {
                tracing::warn!("{}", error.into_public_error(path));
            }
        }
    }
}
