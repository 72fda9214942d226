//! Converts writes to a batch. The record locations of an unfinished attempt are kept in memory,
//! and are stored as one index entry when the attempt ends.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use depute_actors::{
    Change, Cursor, MAX_RETAINED_EVENTS, Progress, Record, RunId, SessionId, SessionSummary,
    Status, Write, get_unix_millis,
};

use super::{Batch, CHUNK_BYTES, Database, keys};
use crate::error::StoreError;
use crate::format::{self, EncodedRecord, ParsedRecord, RecordClass, RecordHeader, RecordLocation};

/// Progress records retained for each attempt. The `started`, `settling` and `terminal` events are
/// always retained, and count toward the event limit.
const MAX_PROGRESS_RECORDS: usize = MAX_RETAINED_EVENTS - 3;
const MAX_SESSION_NAME_LENGTH: usize = 200;

/// A write, with the encoding of each of its records.
pub struct EncodedWrite {
    pub write: Write,
    pub records: Vec<EncodedRecord>,
}

/// The sessions that have unfinished attempts.
#[derive(Default)]
pub struct OpenSessions(BTreeMap<SessionId, OpenSession>);

struct OpenSession {
    summary: SessionSummary,
    /// The unfinished attempts, by run number.
    attempts: BTreeMap<u32, OpenAttempt>,
    /// For each of `attempts`: the cursor of the pack in which it starts, and its run number.
    start_packs: BTreeSet<(Cursor, u32)>,
}

#[derive(Default)]
struct OpenAttempt {
    /// Locations of the records that are never evicted.
    permanent_locations: Vec<RecordLocation>,
    progress_entries: VecDeque<ProgressEntry>,
    pending_request_count: u32,
}

/// A stored progress record. Each has its own pack, so that it can be evicted.
struct ProgressEntry {
    cursor: Cursor,
    byte_count: usize,
    is_text: bool,
}

/// Packs one session's records into a batch.
struct PackWriter<'a> {
    batch: &'a mut Batch,
    session: SessionId,
    buffer: Vec<u8>,
    /// Cursor of the first record in `buffer`.
    pack_cursor: Cursor,
    /// Numbers of the runs admitted in this batch, by workflow id.
    admitted_runs: BTreeMap<String, Vec<u32>>,
}

impl OpenSessions {
    /// Replays each open session's log from the start of its oldest unfinished attempt.
    pub fn from_database(database: &Database) -> Result<Self, StoreError> {
        let mut sessions = Self::default();
        for entry in database.scan_sessions(keys::OPEN_SESSION_PREFIX) {
            let (id, value) = entry?;
            let summary = database.read_summary(id)?.ok_or_else(|| {
                StoreError::Corrupt(format!("the summary of session {id} is missing"))
            })?;

            let mut session = OpenSession::new(summary);
            for pack in database.scan_packs(id, format::decode_value(&value)?) {
                for (location, bytes) in pack? {
                    session.track_record(location, ParsedRecord::parse_bytes(&bytes)?.get_header());
                }
            }
            sessions.0.insert(id, session);
        }
        Ok(sessions)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count_pending_requests(&self, id: SessionId) -> u32 {
        let Some(session) = self.0.get(&id) else {
            return 0;
        };
        session
            .attempts
            .values()
            .map(|attempt| attempt.pending_request_count)
            .sum()
    }

    /// Lists the unfinished runs of `session_filter`, or of all sessions if it is `None`.
    pub fn list_unfinished_runs(&self, session_filter: Option<SessionId>) -> Vec<RunId> {
        self.0
            .iter()
            .filter(|(id, _)| session_filter.is_none_or(|selected| selected == **id))
            .flat_map(|(id, session)| session.attempts.keys().map(|number| id.to_run_id(*number)))
            .collect()
    }

    /// Lists the record locations of all attempts of `run`.
    pub fn list_locations(
        &self,
        database: &Database,
        run: RunId,
    ) -> Result<Vec<RecordLocation>, StoreError> {
        let mut locations = database.list_ended_locations(run)?;
        if let Some(session) = self.0.get(&run.session)
            && let Some(attempt) = session.attempts.get(&run.number)
        {
            locations.extend(attempt.list_locations());
        }
        Ok(locations)
    }

    /// Converts `writes`, which must be grouped by session, to one batch.
    pub fn stage_writes(
        &mut self,
        database: &Database,
        writes: &[EncodedWrite],
    ) -> Result<Batch, StoreError> {
        let mut batch = Batch::default();

        for session_writes in
            writes.chunk_by(|left, right| left.write.session == right.write.session)
        {
            let first_write = &session_writes[0].write;
            let id = first_write.session;
            let mut session = match self.0.remove(&id) {
                Some(session) => session,
                None => OpenSession::new(database.read_summary(id)?.unwrap_or_else(|| {
                    let created_at = first_write
                        .records
                        .first()
                        .map_or_else(get_unix_millis, |record| record.at);
                    SessionSummary::new(id, created_at)
                })),
            };

            session.stage_writes(database, &mut batch, session_writes)?;
            if !session.attempts.is_empty() {
                self.0.insert(id, session);
            }
        }
        Ok(batch)
    }
}

impl OpenSession {
    fn new(summary: SessionSummary) -> Self {
        Self {
            summary,
            attempts: BTreeMap::new(),
            start_packs: BTreeSet::new(),
        }
    }

    fn get_oldest_start_pack(&self) -> Option<Cursor> {
        self.start_packs
            .first()
            .map(|(pack_cursor, _)| *pack_cursor)
    }

    fn stage_writes(
        &mut self,
        database: &Database,
        batch: &mut Batch,
        writes: &[EncodedWrite],
    ) -> Result<(), StoreError> {
        let session = self.summary.session_id;
        let previous_start_pack = self.get_oldest_start_pack();

        if let Some(spec) = writes
            .iter()
            .rev()
            .find_map(|encoded| encoded.write.spec.as_ref())
        {
            self.summary.name = spec
                .name
                .as_deref()
                .map(|name| depute_actors::text::truncate_to_line(name, MAX_SESSION_NAME_LENGTH));
            batch.insert_value(&keys::build_spec_key(session), &format::encode_spec(spec));
        }

        let mut writer = PackWriter {
            batch,
            session,
            buffer: Vec::new(),
            pack_cursor: 0,
            admitted_runs: BTreeMap::new(),
        };
        for EncodedWrite { write, records } in writes {
            for (record, encoded) in write.records.iter().zip(records) {
                let corrected_record = correct_previous_status(database, record)?;
                self.summary
                    .apply_record(corrected_record.as_ref().unwrap_or(record));
                self.stage_record(&mut writer, record, encoded);
            }
        }
        writer.flush_pack();

        for (workflow_id, run_numbers) in writer.admitted_runs {
            let key = keys::build_workflow_key(session, &workflow_id, self.summary.cursor);
            batch.insert_value(&key, &format::encode_value(&run_numbers));
        }
        batch.insert_value(
            &keys::build_summary_key(session),
            &format::encode_summary(&self.summary),
        );

        let start_pack = self.get_oldest_start_pack();
        if start_pack != previous_start_pack {
            let key = keys::build_open_session_key(session);
            match start_pack {
                Some(pack_cursor) => batch.insert_value(&key, &format::encode_value(&pack_cursor)),
                None => batch.remove_value(&key, 1),
            }
        }
        Ok(())
    }

    fn stage_record(&mut self, writer: &mut PackWriter, record: &Record, encoded: &EncodedRecord) {
        let cursor = self.summary.cursor;
        let run_number = record.attempt.run.number;
        let bytes = &encoded.pack_entry;

        if let Change::Progress(progress) = &record.change {
            writer.flush_pack();
            writer
                .batch
                .insert_value(&keys::build_pack_key(writer.session, cursor), bytes);

            let entry = ProgressEntry {
                cursor,
                byte_count: bytes.len(),
                is_text: matches!(progress, Progress::Text(_)),
            };
            if let Some(attempt) = self.attempts.get_mut(&run_number)
                && let Some(evicted) = attempt.push_progress(entry)
            {
                writer.batch.remove_value(
                    &keys::build_pack_key(writer.session, evicted.cursor),
                    evicted.byte_count,
                );
            }
            return;
        }

        let location = writer.append_record(cursor, bytes);
        if let Some(step) = &encoded.journal_entry {
            writer
                .batch
                .insert_value(&keys::build_step_key(record.attempt.run, cursor), step);
        }
        if let Change::Admitted(admission) = &record.change
            && let Some(workflow_id) = &admission.task.workflow_id
        {
            writer
                .admitted_runs
                .entry(workflow_id.clone())
                .or_default()
                .push(run_number);
        }
        if let Some(locations) = self.track_record(location, record.into()) {
            writer.batch.insert_value(
                &keys::build_attempt_key(record.attempt),
                &format::encode_value(&locations),
            );
        }
    }

    /// Adds `location` to the attempt of the record with `header`. If the record ends the attempt,
    /// returns the locations of all its records.
    fn track_record(
        &mut self,
        location: RecordLocation,
        header: RecordHeader,
    ) -> Option<Vec<RecordLocation>> {
        let run_number = header.run_number;
        if header.class == RecordClass::Queued {
            self.attempts.insert(run_number, OpenAttempt::default());
            self.start_packs.insert((location.pack_cursor, run_number));
        }

        let attempt = self.attempts.get_mut(&run_number)?;
        if header.class != RecordClass::StepPointer {
            attempt.permanent_locations.push(location);
        }
        match header.class {
            RecordClass::Asked => attempt.pending_request_count += 1,
            RecordClass::Answered => {
                attempt.pending_request_count = attempt.pending_request_count.saturating_sub(1)
            }
            RecordClass::Ended => {
                let attempt = self.attempts.remove(&run_number)?;
                self.start_packs
                    .remove(&(attempt.permanent_locations[0].pack_cursor, run_number));
                return Some(attempt.list_locations());
            }
            _ => {}
        }
        None
    }
}

/// Returns `record` with the stored status of the previous attempt, if it requeues a run that only
/// appeared to have failed because its result could not be read.
fn correct_previous_status(
    database: &Database,
    record: &Record,
) -> Result<Option<Record>, StoreError> {
    let Change::Requeued {
        after: Status::Failed,
        ..
    } = record.change
    else {
        return Ok(None);
    };

    let run = record.attempt.run;
    let previous_attempt = run.to_attempt_id(record.attempt.number.saturating_sub(1));
    let locations = database.read_attempt_locations(previous_attempt)?;
    let Some(end_location) = locations.and_then(|mut locations| locations.pop()) else {
        return Ok(None);
    };

    let mut corrected_record = record.clone();
    if let Some((_, bytes)) = database.read_records(run, &[end_location])?.first()
        && let Some(status) = ParsedRecord::parse_bytes(bytes)?.get_final_status()?
        && let Change::Requeued { after, .. } = &mut corrected_record.change
    {
        *after = status;
    }
    Ok(Some(corrected_record))
}

impl OpenAttempt {
    /// Appends `new_entry` and returns the entry that it evicts. Text replaces the previous text;
    /// otherwise, at `MAX_PROGRESS_RECORDS`, the oldest entry that is not text is evicted.
    fn push_progress(&mut self, new_entry: ProgressEntry) -> Option<ProgressEntry> {
        let entries = &mut self.progress_entries;
        let mut evicted_index = entries
            .iter()
            .position(|entry| entry.is_text && new_entry.is_text);
        if evicted_index.is_none() && entries.len() >= MAX_PROGRESS_RECORDS {
            evicted_index = entries.iter().position(|entry| !entry.is_text);
        }

        entries.push_back(new_entry);
        entries.remove(evicted_index?)
    }

    fn list_locations(&self) -> Vec<RecordLocation> {
        let progress_locations = self.progress_entries.iter().map(|entry| RecordLocation {
            pack_cursor: entry.cursor,
            index: 0,
        });
        let mut locations: Vec<_> = self
            .permanent_locations
            .iter()
            .copied()
            .chain(progress_locations)
            .collect();
        locations.sort_unstable();
        locations
    }
}

impl PackWriter<'_> {
    fn append_record(&mut self, cursor: Cursor, bytes: &[u8]) -> RecordLocation {
        if self.buffer.len() + bytes.len() > CHUNK_BYTES {
            self.flush_pack();
        }
        if self.buffer.is_empty() {
            self.pack_cursor = cursor;
        }

        self.buffer.extend_from_slice(bytes);
        RecordLocation {
            pack_cursor: self.pack_cursor,
            index: (cursor - self.pack_cursor) as u32,
        }
    }

    fn flush_pack(&mut self) {
        if !self.buffer.is_empty() {
            self.batch.insert_value(
                &keys::build_pack_key(self.session, self.pack_cursor),
                &self.buffer,
            );
            self.buffer.clear();
        }
    }
}
