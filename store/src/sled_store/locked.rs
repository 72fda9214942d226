//! The volumes behind the store's lock.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use depute_actors::{Code, Error, Result, SessionId, SessionSummary};
use parking_lot::{RwLock, RwLockWriteGuard};

use crate::database::Database;
use crate::error::StoreError;
use crate::volume::Volume;
use crate::volume::set::VolumeSet;

pub(super) struct LockedVolumes {
    pub path: PathBuf,
    /// The volumes, or the reason that the store is closed. A commit holds the write lock until it
    /// has synced, so no reader sees data that a power failure could lose.
    state: RwLock<Result<VolumeSet>>,
}

impl LockedVolumes {
    pub fn new(volumes: VolumeSet) -> Self {
        Self {
            path: volumes.path().to_owned(),
            state: RwLock::new(Ok(volumes)),
        }
    }

    /// Calls `read` under the read lock, without opening any volume.
    pub fn read_volumes<T>(
        &self,
        read: impl FnOnce(&VolumeSet) -> Result<T, StoreError>,
    ) -> Result<T> {
        let state = self.state.read();
        let volumes = state.as_ref().map_err(Error::clone)?;
        read(volumes).map_err(|error| error.into_public_error(&self.path))
    }

    /// Calls `read` with the volume whose range contains `session`, opening it if necessary. A
    /// volume that cannot be opened fails only the calls that need it.
    pub fn read_database<T>(
        &self,
        session: SessionId,
        read: impl FnOnce(&Volume, &Database) -> Result<T, StoreError>,
    ) -> Result<T> {
        let mut state = self.state.read();
        let is_volume_closed = state
            .as_ref()
            .is_ok_and(|volumes| volumes.find_volume(session).access_database().is_none());
        if is_volume_closed {
            drop(state);
            let mut write_guard = self.state.write();
            let volumes = write_guard.as_mut().map_err(|error| error.clone())?;
            volumes
                .open_volume_for_reading(session)
                .map_err(|error| error.into_public_error(&self.path))?;
            state = RwLockWriteGuard::downgrade(write_guard);
        }

        let volumes = state.as_ref().map_err(Error::clone)?;
        let volume = volumes.find_volume(session);
        let database = volume
            .access_database()
            .expect("the volume was opened above");
        read(volume, database).map_err(|error| {
            volume
                .files
                .add_volume_name(error)
                .into_public_error(&self.path)
        })
    }

    /// Like [`Self::read_database`], but returns the default value if a prune has hidden `session`.
    pub fn read_session<T: Default>(
        &self,
        session: SessionId,
        read: impl FnOnce(&Volume, &Database) -> Result<T, StoreError>,
    ) -> Result<T> {
        self.read_database(session, |volume, database| {
            if volume.hidden_sessions.contains(&session) {
                return Ok(T::default());
            }
            read(volume, database)
        })
    }

    /// Converts an `error` from decoding the records of `session`.
    pub fn convert_decode_error(&self, session: SessionId, error: StoreError) -> Error {
        self.read_volumes(|volumes| {
            Err::<!, _>(volumes.find_volume(session).files.add_volume_name(error))
        })
        .unwrap_err()
    }

    /// Calls `update` under the write lock. If `update` fails, memory and disk may be inconsistent,
    /// so the store closes.
    pub fn update_volumes<T>(
        &self,
        update: impl FnOnce(&mut VolumeSet) -> Result<T, StoreError>,
    ) -> Result<T> {
        let mut state = self.state.write();
        state.as_ref().map_err(Error::clone)?;

        // The placeholder leaves the store closed if `update` panics.
        let mut volumes = std::mem::replace(&mut *state, Err(build_closed_error()))?;
        match volumes
            .check_directory()
            .and_then(|()| update(&mut volumes))
        {
            Ok(value) => {
                *state = Ok(volumes);
                Ok(value)
            }
            Err(error) => {
                if error.is_disk_full() {
                    volumes.reserve.release_space();
                }
                let error = error.into_public_error(&self.path);
                tracing::error!("{error}");
                *state = Err(error.clone());
                Err(error)
            }
        }
    }

    /// Lists up to `limit` sessions of one volume, from the listing file if the volume is closed.
    pub fn list_summaries(
        &self,
        volume_name: SessionId,
        ids: RangeInclusive<SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        let summaries = self.read_volumes(|volumes| {
            volumes
                .find_volume(volume_name)
                .list_summaries(ids.clone(), limit)
                .transpose()
        })?;
        match summaries {
            Some(summaries) => Ok(summaries),
            None => self.read_database(volume_name, |volume, _| {
                volume
                    .list_summaries(ids, limit)
                    .expect("the volume is open")
            }),
        }
    }

    pub fn release_caches(&self) {
        run_maintenance(&mut self.state.write(), VolumeSet::release_caches);
    }

    pub fn close_volumes(&self) {
        let mut state = self.state.write();
        run_maintenance(&mut state, VolumeSet::take_snapshots);
        *state = Err(build_closed_error());
    }
}

fn build_closed_error() -> Error {
    Error::new(
        Code::PersistenceUnavailable,
        "The store is closed. Reopen it.",
    )
}

/// Runs `operation` and only logs its failure: all data is already on disk, and a volume that is
/// left closed is reopened on demand.
fn run_maintenance(
    state: &mut Result<VolumeSet>,
    operation: fn(&mut VolumeSet) -> Result<(), StoreError>,
) {
    if let Ok(volumes) = state
        && let Err(error) = volumes.check_directory().and_then(|()| operation(volumes))
    {
        tracing::warn!("{}", error.into_public_error(volumes.path()));
    }
}
