//! The [`Store`] implementation. Records are encoded and decoded, and large values are written and
//! read, outside the lock on the volumes.

mod locked;
mod prune;

use std::path::Path;

use depute_actors::{
    Cursor, JournalQuery, LogPage, Millis, Projection, Pruned, Record, Result, RunId, SessionId,
    SessionSpec, SessionSummary, StepVisitor, Store, Write,
};
use parking_lot::Mutex;

use self::locked::LockedVolumes;
use self::prune::Pruner;
use crate::blob::{BlobFiles, BlobReader, BlobWriter};
use crate::database::keys::ALL_SESSIONS;
use crate::database::reading::RawRecord;
use crate::database::staging::EncodedWrite;
use crate::directory::measure_store_size;
use crate::error::StoreError;
use crate::format::{self, ParsedRecord, RecordClass};
use crate::volume::set::VolumeSet;

/// Size at which a volume is full. A volume this size opens in a few milliseconds and is copied in
/// under a second.
const MAX_VOLUME_BYTES: u64 = 32 << 20;

/// A [`Store`] in a directory, which one process at a time can have open.
pub struct SledStore {
    volumes: LockedVolumes,
    blob_files: BlobFiles,
    blob_writer: Mutex<BlobWriter>,
    /// Held by a prune, so that no other prune and no close begins.
    prune_lock: Mutex<()>,
}

/// The records that a read returns.
#[derive(Clone, Copy, PartialEq)]
enum Selection {
    All,
    WithoutSteps(Projection),
}

impl SledStore {
    /// Opens the store in the directory `path`, creating it if necessary. The error is `retryable`
    /// if another process has the store open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::with_volume_size(path, MAX_VOLUME_BYTES)
    }

    /// Like [`SledStore::open`], but new sessions are stored in a new volume once the size of the
    /// newest volume reaches `max_volume_bytes`.
    pub fn with_volume_size(path: impl AsRef<Path>, max_volume_bytes: u64) -> Result<Self> {
        let path = path.as_ref();
        let volumes = VolumeSet::open(path, max_volume_bytes)
            .map_err(|error| error.into_public_error(path))?;

        let blob_files = BlobFiles::new(path);
        let blob_writer = BlobWriter::new(blob_files.clone(), volumes.get_directory_identity());
        Ok(Self {
            volumes: LockedVolumes::new(volumes),
            blob_files,
            blob_writer: Mutex::new(blob_writer),
            prune_lock: Mutex::new(()),
        })
    }

    /// Encodes `writes` in order of their sessions, and syncs their large values.
    fn encode_writes(&self, mut writes: Vec<Write>) -> Result<Vec<EncodedWrite>, StoreError> {
        writes.sort_by_key(|write| write.session);
        let mut blob_writer = self.blob_writer.lock();

        let mut encoded_writes = Vec::with_capacity(writes.len());
        for write in writes {
            let mut store_blob = |bytes: &[u8]| blob_writer.write_value(write.session, bytes);
            let records = write
                .records
                .iter()
                .map(|record| format::encode_record(record, &mut store_blob))
                .collect::<Result<_, _>>()?;
            encoded_writes.push(EncodedWrite { write, records });
        }

        blob_writer.sync_values()?;
        Ok(encoded_writes)
    }

    fn decode_records(
        &self,
        blobs: &BlobReader,
        raw_records: Vec<RawRecord>,
        selection: Selection,
    ) -> Result<Vec<(Cursor, Record)>> {
        let mut records = Vec::with_capacity(raw_records.len());
        for (cursor, bytes) in raw_records {
            let record = decode_selected_record(&bytes, selection, blobs)
                .map_err(|error| self.volumes.convert_decode_error(blobs.session(), error))?;
            records.extend(record.map(|record| (cursor, record)));
        }
        Ok(records)
    }

    fn read_log_page(
        &self,
        session: SessionId,
        after: Cursor,
        limit: usize,
        selection: Selection,
    ) -> Result<Option<LogPage>> {
        let page = self.volumes.read_session(session, |_, database| {
            let mut page = database.read_log_page(session, after, limit)?;
            if let Some(page) = &mut page
                && selection == Selection::All
            {
                database.resolve_step_pointers(session, &mut page.records)?;
            }
            Ok(page)
        })?;
        let Some(page) = page else {
            return Ok(None);
        };

        let blobs = BlobReader::new(&self.blob_files, session);
        Ok(Some(LogPage {
            records: self.decode_records(&blobs, page.records, selection)?,
            cursor: page.cursor,
            summary: page.summary,
        }))
    }

    fn read_run_records(
        &self,
        runs: &[RunId],
        selection: Selection,
    ) -> Result<Vec<Vec<(Cursor, Record)>>> {
        let mut records_by_run = Vec::with_capacity(runs.len());
        for session_runs in runs.chunk_by(|left, right| left.session == right.session) {
            let session = session_runs[0].session;
            let mut raw_runs = self.volumes.read_session(session, |volume, database| {
                let read_run = |run: &RunId| {
                    let locations = volume.open_sessions.list_locations(database, *run)?;
                    let mut records = database.read_records(*run, &locations)?;
                    if selection == Selection::All {
                        records.extend(database.read_steps(*run)?);
                        records.sort_by_key(|(cursor, _)| *cursor);
                    }
                    Ok(records)
                };
                session_runs
                    .iter()
                    .map(read_run)
                    .collect::<Result<Vec<_>, _>>()
            })?;
            raw_runs.resize_with(session_runs.len(), Vec::new);

            let blobs = BlobReader::new(&self.blob_files, session);
            for raw_records in raw_runs {
                records_by_run.push(self.decode_records(&blobs, raw_records, selection)?);
            }
        }
        Ok(records_by_run)
    }

    /// Reads the steps of `run`. If it began in format 1, its other records are included.
    fn read_raw_journal(&self, run: RunId) -> Result<Vec<RawRecord>> {
        self.volumes.read_session(run.session, |volume, database| {
            let locations = volume.open_sessions.list_locations(database, run)?;
            let first_location = &locations[..locations.len().min(1)];

            let mut records = Vec::new();
            if let Some((_, bytes)) = database.read_records(run, first_location)?.first()
                && matches!(ParsedRecord::parse_bytes(bytes)?, ParsedRecord::Format1(_))
            {
                records = database.read_records(run, &locations)?;
            }
            records.extend(database.read_steps(run)?);
            Ok(records)
        })
    }
}

impl Store for SledStore {
    fn commit(&self, writes: Vec<Write>) -> Result<()> {
        // A closed store has released its directory, so it must write no value.
        self.volumes.read_volumes(|_| Ok(()))?;

        let encoded_writes = self.encode_writes(writes);
        self.volumes
            .update_volumes(|volumes| volumes.commit_writes(&encoded_writes?))
    }

    fn sessions(
        &self,
        first: SessionId,
        last: SessionId,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        let names = self
            .volumes
            .read_volumes(|volumes| Ok(volumes.list_names(&(first..=last))))?;

        let mut summaries = Vec::new();
        for name in names {
            if summaries.len() >= limit {
                break;
            }
            // If a prune has just removed this volume, `name` resolves to the previous volume. The
            // lower bound keeps that volume's sessions from being listed twice.
            let ids = first.max(name)..=last;
            let remaining_count = limit - summaries.len();
            summaries.extend(self.volumes.list_summaries(name, ids, remaining_count)?);
        }
        Ok(summaries)
    }

    fn spec(&self, session: SessionId) -> Result<Option<SessionSpec>> {
        self.volumes
            .read_session(session, |_, database| database.read_spec(session))
    }

    fn log(&self, session: SessionId, after: Cursor, limit: usize) -> Result<Option<LogPage>> {
        self.read_log_page(session, after, limit, Selection::All)
    }

    fn runs(&self, runs: &[RunId]) -> Result<Vec<Vec<(Cursor, Record)>>> {
        self.read_run_records(runs, Selection::All)
    }

    fn read_log(
        &self,
        session: SessionId,
        after: Cursor,
        limit: usize,
        projection: Projection,
    ) -> Result<Option<LogPage>> {
        self.read_log_page(session, after, limit, Selection::WithoutSteps(projection))
    }

    fn read_runs(
        &self,
        runs: &[RunId],
        projection: Projection,
    ) -> Result<Vec<Vec<(Cursor, Record)>>> {
        self.read_run_records(runs, Selection::WithoutSteps(projection))
    }

    fn visit_journal(&self, query: JournalQuery, visit_step: &mut StepVisitor) -> Result<()> {
        let session = query.run.session;
        let blobs = BlobReader::new(&self.blob_files, session);

        for (_, bytes) in self.read_raw_journal(query.run)? {
            if let Some(result) = decode_selected_step(&bytes, query, &blobs).transpose() {
                visit_step(
                    result.map_err(|error| self.volumes.convert_decode_error(session, error)),
                )?;
            }
        }
        Ok(())
    }

    fn workflow(&self, session: SessionId, workflow_id: &str) -> Result<Vec<RunId>> {
        self.volumes.read_session(session, |_, database| {
            database.list_workflow_runs(session, workflow_id)
        })
    }

    fn unfinished(&self, session: Option<SessionId>) -> Result<Vec<RunId>> {
        self.volumes
            .read_volumes(|volumes| Ok(volumes.list_unfinished_runs(session)))
    }

    fn prune(
        &self,
        first_session: SessionId,
        updated_before: Millis,
        retained_sessions: &[SessionId],
    ) -> Result<(Pruned, Option<SessionId>)> {
        let _prune_guard = self.prune_lock.lock();
        self.volumes.read_volumes(VolumeSet::check_directory)?;

        let mut pruner = Pruner {
            volumes: &self.volumes,
            blob_files: &self.blob_files,
            updated_before,
            retained_sessions: retained_sessions.iter().copied().collect(),
            pruned: Pruned::default(),
        };

        // These need no free space, and free some for the copies.
        if first_session == *ALL_SESSIONS.start() {
            pruner.free_space()?;
            pruner.remove_orphaned_values()?;
        }

        let name = self
            .volumes
            .read_volumes(|volumes| Ok(volumes.find_name(first_session)))?;
        pruner.prune_volume(name)?;

        let next_name = self
            .volumes
            .read_volumes(|volumes| Ok(volumes.find_next_name(name)))?;
        Ok((pruner.pruned, next_name))
    }

    fn size(&self) -> Result<u64> {
        let path = &self.volumes.path;
        self.volumes.read_volumes(|_| Ok(()))?;
        measure_store_size(path).map_err(|error| StoreError::Io(error).into_public_error(path))
    }

    fn rest(&self) {
        self.volumes.release_caches();
    }

    fn close(&self) {
        let _prune_guard = self.prune_lock.lock();
        self.volumes.close_volumes();
    }
}

fn decode_selected_record(
    bytes: &[u8],
    selection: Selection,
    blobs: &BlobReader,
) -> Result<Option<Record>, StoreError> {
    let record = ParsedRecord::parse_bytes(bytes)?;
    match selection {
        Selection::All => record.decode_record(Projection::Prompts, blobs),
        Selection::WithoutSteps(_) if record.get_header().class == RecordClass::Step => Ok(None),
        Selection::WithoutSteps(projection) => record.decode_record(projection, blobs),
    }
}

fn decode_selected_step(
    bytes: &[u8],
    query: JournalQuery,
    blobs: &BlobReader,
) -> Result<Option<Record>, StoreError> {
    let record = ParsedRecord::parse_bytes(bytes)?;
    if !record.matches_query(query)? {
        return Ok(None);
    }
    record.decode_record(Projection::Prompts, blobs)
}
