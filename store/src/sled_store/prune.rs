//! Removes old sessions while other sessions commit.
//!
//! A prune hides the sessions, frees their large values, and then removes their records. Killed at
//! any point, it leaves each session intact or deleted: one that has lost its values has a tombstone.

use std::collections::HashSet;

use depute_actors::{Millis, Pruned, Result, SessionId, SessionSummary, Status};

use super::locked::LockedVolumes;
use crate::blob::BlobFiles;
use crate::database::keys::ALL_SESSIONS;
use crate::error::StoreError;
use crate::volume::copy::{VolumeCopy, read_slice};

/// The number of times that the copy applies new commits before it blocks them for the last ones.
const CATCH_UP_ROUNDS: usize = 3;

pub(super) struct Pruner<'a> {
    pub volumes: &'a LockedVolumes,
    pub blob_files: &'a BlobFiles,
    pub updated_before: Millis,
    pub retained_sessions: HashSet<SessionId>,
    pub pruned: Pruned,
}

impl Pruner<'_> {
    /// Removes the large values of all expired sessions, and each volume in which every session is
    /// expired. This needs no free disk space.
    pub fn free_space(&mut self) -> Result<()> {
        let names = self
            .volumes
            .read_volumes(|volumes| Ok(volumes.list_names(&ALL_SESSIONS)))?;

        for name in names {
            let Ok(mut summaries) = self.volumes.list_summaries(name, ALL_SESSIONS, usize::MAX)
            else {
                continue;
            };
            if summaries.iter().all(|summary| self.is_expired(summary)) {
                self.remove_sessions(name, &summaries)?;
                continue;
            }

            summaries.retain(|summary| {
                self.is_expired(summary) && self.blob_files.has_values(summary.session_id)
            });
            if !summaries.is_empty() {
                self.hide_sessions(name, &summaries)?;
                self.count_sessions(&summaries);
            }
        }
        Ok(())
    }

    /// Removes the value files whose first commit never happened.
    pub fn remove_orphaned_values(&self) -> Result<()> {
        let mut session_ids = self
            .blob_files
            .list_sessions()
            .map_err(|error| self.convert_error(error))?;
        session_ids.retain(|id| {
            id.to_timestamp() < self.updated_before && !self.retained_sessions.contains(id)
        });
        session_ids.sort_unstable();

        let names = self
            .volumes
            .read_volumes(|volumes| Ok(volumes.list_names(&ALL_SESSIONS)))?;
        for name in names {
            let mut orphaned_ids =
                session_ids.split_off(session_ids.partition_point(|id| *id < name));
            if orphaned_ids.is_empty() {
                continue;
            }
            let Ok(summaries) = self.volumes.list_summaries(name, ALL_SESSIONS, usize::MAX) else {
                continue;
            };

            let stored_ids: HashSet<_> =
                summaries.iter().map(|summary| summary.session_id).collect();
            orphaned_ids.retain(|id| !stored_ids.contains(id));
            self.blob_files
                .remove_values(&orphaned_ids)
                .map_err(|error| self.convert_error(error))?;
        }
        Ok(())
    }

    /// Removes the expired sessions of the volume `name`.
    pub fn prune_volume(&mut self, name: SessionId) -> Result<()> {
        let mut expired = self
            .volumes
            .list_summaries(name, ALL_SESSIONS, usize::MAX)?;
        expired.retain(|summary| self.is_expired(summary));
        self.remove_sessions(name, &expired)
    }

    fn is_expired(&self, summary: &SessionSummary) -> bool {
        summary.updated_at < self.updated_before
            && summary.status != Status::Running
            && !self.retained_sessions.contains(&summary.session_id)
    }

    /// Removes `expired` from the volume `name`, and the sessions that were already hidden.
    fn remove_sessions(&mut self, name: SessionId, expired: &[SessionSummary]) -> Result<()> {
        let hidden_ids = self.hide_sessions(name, expired)?;
        if hidden_ids.is_empty() {
            return Ok(());
        }

        if let Err(error) = self.remove_records(name, &hidden_ids) {
            self.restore_intact_sessions(name)?;
            return Err(error);
        }
        self.count_sessions(expired);
        Ok(())
    }

    /// Hides `expired`, and removes their large values. Returns all hidden sessions of the volume.
    fn hide_sessions(&self, name: SessionId, expired: &[SessionSummary]) -> Result<Vec<SessionId>> {
        let hidden_ids: Vec<SessionId> = self.volumes.update_volumes(|volumes| {
            volumes.reserve.release_if_disk_is_full();
            let hidden_ids = &mut volumes.find_volume_mut(name).hidden_sessions;
            hidden_ids.extend(expired.iter().map(|summary| summary.session_id));
            Ok(hidden_ids.iter().copied().collect())
        })?;

        if let Err(error) = self.blob_files.replace_with_tombstones(&hidden_ids) {
            self.restore_intact_sessions(name)?;
            return Err(self.convert_error(error));
        }
        Ok(hidden_ids)
    }

    fn count_sessions(&mut self, summaries: &[SessionSummary]) {
        for summary in summaries {
            self.pruned.sessions += 1;
            self.pruned.runs += summary.counts.values().copied().map(u64::from).sum::<u64>();
        }
    }

    fn remove_records(&self, name: SessionId, hidden_ids: &[SessionId]) -> Result<()> {
        let was_removed = self
            .volumes
            .update_volumes(|volumes| volumes.remove_volume_if_empty(name))?;
        if !was_removed {
            self.compact_volume(name, &hidden_ids.iter().copied().collect())?;
        }

        self.blob_files
            .remove_tombstones(hidden_ids)
            .map_err(|error| self.convert_error(error))
    }

    /// Replaces the volume `name` with a copy that omits `excluded_ids`. The volume is unchanged
    /// until the copy is complete, so a full disk fails only the prune.
    fn compact_volume(&self, name: SessionId, excluded_ids: &HashSet<SessionId>) -> Result<()> {
        let (files, commit_count) = self.volumes.read_database(name, |volume, database| {
            *volume.uncopied_batches.lock() = Some(Vec::new());
            Ok((volume.files.clone(), database.commit_count))
        })?;
        let take_batches = || {
            self.volumes
                .read_volumes(|volumes| Ok(volumes.find_volume(name).take_uncopied_batches()))
        };

        let mut copy = VolumeCopy::write_slices(&files, commit_count, |last_key| {
            self.volumes
                .read_database(name, |_, source| read_slice(source, last_key, excluded_ids))
                .map_err(StoreError::Public)
        })
        .map_err(|error| self.convert_error(error))?;
        for _ in 0..CATCH_UP_ROUNDS {
            copy.apply_batches(take_batches()?)
                .map_err(|error| self.convert_error(error))?;
        }

        let copy_result = self.volumes.update_volumes(|volumes| {
            let volume = volumes.find_volume_mut(name);
            // A failure of the copy leaves the volume unchanged, so it must not close the store.
            match copy.apply_batches(volume.take_uncopied_batches()) {
                Ok(()) => volume.replace_with_copy(copy).map(Ok),
                Err(error) => Ok(Err(error)),
            }
        })?;
        let old_database = copy_result.map_err(|error| self.convert_error(error))?;
        drop(old_database);

        files
            .remove_retired_database()
            .map_err(|error| self.convert_error(error))
    }

    /// Abandons the copy of a failed prune, and shows the sessions that still have their values.
    fn restore_intact_sessions(&self, name: SessionId) -> Result<()> {
        self.volumes.update_volumes(|volumes| {
            let volume = volumes.find_volume_mut(name);
            *volume.uncopied_batches.get_mut() = None;
            let _ = volume.files.remove_copy();

            volume
                .hidden_sessions
                .retain(|id| self.blob_files.has_tombstone(*id));
            Ok(())
        })
    }

    fn convert_error(&self, error: impl Into<StoreError>) -> depute_actors::Error {
        error.into().into_public_error(&self.volumes.path)
    }
}
