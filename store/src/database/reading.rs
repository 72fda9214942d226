//! Queries for records, summaries and settings. Records are returned undecoded, so that the caller
//! decodes them after it has released the store's lock.

use std::ops::RangeInclusive;

use depute_actors::{AttemptId, Cursor, RunId, SessionId, SessionSpec, SessionSummary};
use sled::IVec;

use super::{Database, keys};
use crate::error::StoreError;
use crate::format::{self, ParsedRecord, RecordClass, RecordLocation};

/// An undecoded record with its cursor.
pub type RawRecord = (Cursor, IVec);

/// The undecoded records of one pack.
type Pack = Vec<(RecordLocation, IVec)>;

/// A contiguous range of a session's log.
pub struct RawLogPage {
    pub records: Vec<RawRecord>,
    /// The cursor for the next read.
    pub cursor: Cursor,
    pub summary: SessionSummary,
}

impl Database {
    pub fn read_spec(&self, session: SessionId) -> Result<Option<SessionSpec>, StoreError> {
        self.get_value(&keys::build_spec_key(session))?
            .map(|bytes| format::decode_spec(&bytes))
            .transpose()
    }

    pub fn read_summary(&self, session: SessionId) -> Result<Option<SessionSummary>, StoreError> {
        self.get_value(&keys::build_summary_key(session))?
            .map(|bytes| format::decode_summary(session, &bytes))
            .transpose()
    }

    /// Iterates over the summaries of the sessions in `ids`, newest first.
    pub fn scan_summaries(
        &self,
        ids: RangeInclusive<SessionId>,
    ) -> impl Iterator<Item = Result<SessionSummary, StoreError>> {
        let start_key = keys::build_summary_key(*ids.start());
        let mut end_key = keys::build_summary_key(*ids.end());
        end_key.push(0);

        self.scan_range(start_key..end_key).rev().map(|entry| {
            let (session, value) = parse_session_entry(entry)?;
            format::decode_summary(session, &value)
        })
    }

    /// Iterates over the values under `prefix`, which has one key for each session.
    pub fn scan_sessions(
        &self,
        prefix: u8,
    ) -> impl Iterator<Item = Result<(SessionId, IVec), StoreError>> {
        let start_key = [&[prefix][..], &[0; 16]].concat();
        self.scan_range(start_key..vec![prefix + 1])
            .map(parse_session_entry)
    }

    /// Iterates over the packs of `session` that start at or after `first_cursor`.
    pub fn scan_packs(
        &self,
        session: SessionId,
        first_cursor: Cursor,
    ) -> impl Iterator<Item = Result<Pack, StoreError>> {
        let key_range =
            keys::build_pack_key(session, first_cursor)..keys::build_pack_key(session, Cursor::MAX);
        self.scan_range(key_range).map(move |entry| {
            let (key, value) = entry?;
            let pack_cursor = keys::parse_pack_cursor(&key).unwrap_or_default();

            let mut pack = Vec::new();
            for (index, range) in (0..).zip(format::split_records(&value)) {
                let range = range?;
                let location = RecordLocation { pack_cursor, index };
                pack.push((location, value.subslice(range.start, range.len())));
            }
            Ok(pack)
        })
    }

    /// Reads whole packs of records later than `after`, until there are at least `limit` records.
    pub fn read_log_page(
        &self,
        session: SessionId,
        after: Cursor,
        limit: usize,
    ) -> Result<Option<RawLogPage>, StoreError> {
        let Some(summary) = self.read_summary(session)? else {
            return Ok(None);
        };
        let mut page = RawLogPage {
            records: Vec::new(),
            cursor: summary.cursor,
            summary,
        };
        if after >= page.cursor {
            return Ok(Some(page));
        }

        for pack in self.scan_packs(session, self.find_pack_cursor(session, after + 1)?) {
            if page.records.len() >= limit
                && let Some((last_cursor, _)) = page.records.last()
            {
                page.cursor = *last_cursor;
                break;
            }
            let records = pack?
                .into_iter()
                .map(|(location, bytes)| (location.to_cursor(), bytes));
            page.records
                .extend(records.filter(|(cursor, _)| *cursor > after));
        }
        Ok(Some(page))
    }

    /// Replaces each step pointer in `records` with its step.
    pub fn resolve_step_pointers(
        &self,
        session: SessionId,
        records: &mut [RawRecord],
    ) -> Result<(), StoreError> {
        for (cursor, bytes) in records {
            let header = ParsedRecord::parse_bytes(bytes)?.get_header();
            if header.class == RecordClass::StepPointer {
                let run = session.to_run_id(header.run_number);
                *bytes = self
                    .get_value(&keys::build_step_key(run, *cursor))?
                    .ok_or_else(|| build_missing_record_error(run))?;
            }
        }
        Ok(())
    }

    /// Lists the record locations of the ended attempts of `run`. Steps of format 2 have none.
    pub fn list_ended_locations(&self, run: RunId) -> Result<Vec<RecordLocation>, StoreError> {
        let mut locations = Vec::new();
        for attempt_number in 1.. {
            match self.read_attempt_locations(run.to_attempt_id(attempt_number))? {
                Some(attempt_locations) => locations.extend(attempt_locations),
                None => break,
            }
        }
        Ok(locations)
    }

    /// Returns the record locations of `attempt`, or `None` if it has not ended.
    pub fn read_attempt_locations(
        &self,
        attempt: AttemptId,
    ) -> Result<Option<Vec<RecordLocation>>, StoreError> {
        self.get_value(&keys::build_attempt_key(attempt))?
            .map(|entry| format::decode_value(&entry))
            .transpose()
    }

    /// Reads the records of `run` at the ascending `locations`.
    pub fn read_records(
        &self,
        run: RunId,
        locations: &[RecordLocation],
    ) -> Result<Vec<RawRecord>, StoreError> {
        let build_error = || build_missing_record_error(run);
        let mut records = Vec::with_capacity(locations.len());

        for pack_locations in
            locations.chunk_by(|left, right| left.pack_cursor == right.pack_cursor)
        {
            let pack_key = keys::build_pack_key(run.session, pack_locations[0].pack_cursor);
            let pack = self.get_value(&pack_key)?.ok_or_else(build_error)?;
            for location in pack_locations {
                let range = format::split_records(&pack)
                    .nth(location.index as usize)
                    .ok_or_else(build_error)??;
                records.push((
                    location.to_cursor(),
                    pack.subslice(range.start, range.len()),
                ));
            }
        }
        Ok(records)
    }

    /// Reads the steps of `run` that are stored in format 2, in order.
    pub fn read_steps(&self, run: RunId) -> Result<Vec<RawRecord>, StoreError> {
        self.scan_range(keys::build_step_key(run, 0)..keys::build_step_key(run, Cursor::MAX))
            .map(|entry| {
                let (key, bytes) = entry?;
                Ok((keys::parse_step_cursor(&key).unwrap_or_default(), bytes))
            })
            .collect()
    }

    /// Lists the runs of a workflow, in admission order.
    pub fn list_workflow_runs(
        &self,
        session: SessionId,
        workflow_id: &str,
    ) -> Result<Vec<RunId>, StoreError> {
        let start_key = keys::build_workflow_key(session, workflow_id, 0);
        let end_key = keys::build_workflow_key(session, workflow_id, Cursor::MAX);

        let mut runs = Vec::new();
        for entry in self.scan_range(start_key..end_key) {
            let (_, value) = entry?;
            let run_numbers: Vec<u32> = format::decode_value(&value)?;
            runs.extend(
                run_numbers
                    .into_iter()
                    .map(|number| session.to_run_id(number)),
            );
        }
        Ok(runs)
    }

    /// Returns the cursor of the last pack that starts at or before `cursor`, or 0 if there is
    /// none.
    fn find_pack_cursor(&self, session: SessionId, cursor: Cursor) -> Result<Cursor, StoreError> {
        let key_range = keys::build_pack_key(session, 0)..=keys::build_pack_key(session, cursor);
        let last_entry = self.tree.range(key_range).next_back().transpose()?;
        Ok(last_entry
            .and_then(|(key, _)| keys::parse_pack_cursor(&key))
            .unwrap_or(0))
    }
}

fn parse_session_entry(
    entry: Result<(IVec, IVec), StoreError>,
) -> Result<(SessionId, IVec), StoreError> {
    let (key, value) = entry?;
    let session = keys::parse_session_id(&key)
        .ok_or_else(|| StoreError::Corrupt(format!("key {:02x?} has no session id", &key[..])))?;
    Ok((session, value))
}

fn build_missing_record_error(run: RunId) -> StoreError {
    StoreError::Corrupt(format!("a record of run {run} is missing"))
}
