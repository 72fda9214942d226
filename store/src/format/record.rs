//! Records of either format, and the packs that contain them.

use std::ops::Range;

use depute_actors::{Change, Cursor, JournalQuery, Projection, Record, Status, StepKey};
use serde::{Deserialize, Serialize};

use super::primitives::{build_decode_error, decode_prefix, decode_value};
use super::v2::decode::StepClass;
use super::v2::encode::BlobSink;
use super::v2::{Envelope, Kind};
use super::{v1, v2};
use crate::blob::BlobReader;
use crate::error::StoreError;

/// Size of the little-endian length that precedes each record in a pack.
pub(super) const LENGTH_PREFIX_BYTES: usize = 4;

/// The location of a record: the cursor at which its pack starts, and its index in that pack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RecordLocation {
    pub pack_cursor: u64,
    pub index: u32,
}

/// A record's effect on the indexes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordClass {
    /// Creates an attempt.
    Queued,
    Asked,
    Answered,
    Ended,
    /// A journal step with its content.
    Step,
    /// Occupies the cursor of a step that is stored under its journal key.
    StepPointer,
    Other,
}

/// The fields of a record that can be read without decoding its content.
#[derive(Clone, Copy)]
pub struct RecordHeader {
    pub run_number: u32,
    pub attempt_number: u32,
    pub class: RecordClass,
}

/// A record that is ready to be staged.
pub struct EncodedRecord {
    /// The record's entry in its pack, with the length prefix.
    pub pack_entry: Vec<u8>,
    /// The value of a step's journal key.
    pub journal_entry: Option<Vec<u8>>,
}

/// A stored record, decoded as far as its header.
pub enum ParsedRecord<'a> {
    Format1(Box<v1::Record<'a>>),
    Format2(Envelope, &'a [u8]),
}

impl RecordLocation {
    pub fn to_cursor(self) -> Cursor {
        self.pack_cursor + Cursor::from(self.index)
    }
}

impl From<&Record> for RecordHeader {
    /// Returns the header of the record's entry in its pack.
    fn from(record: &Record) -> Self {
        let class = match record.change {
            Change::Admitted(_) | Change::Requeued { .. } => RecordClass::Queued,
            Change::Asked(_) => RecordClass::Asked,
            Change::Answered { .. } => RecordClass::Answered,
            Change::Ended(_) => RecordClass::Ended,
            Change::Step(_) => RecordClass::StepPointer,
            _ => RecordClass::Other,
        };
        Self {
            run_number: record.attempt.run.number,
            attempt_number: record.attempt.number,
            class,
        }
    }
}

impl<'a> ParsedRecord<'a> {
    /// Parses a journal entry, or a range of [`split_records`].
    pub fn parse_bytes(bytes: &'a [u8]) -> Result<Self, StoreError> {
        match bytes.strip_prefix(&[v2::MARKER]) {
            Some(bytes) => {
                let (envelope, body) = decode_prefix(bytes)?;
                Ok(Self::Format2(envelope, body))
            }
            None => decode_value(bytes).map(Self::Format1),
        }
    }

    pub fn get_header(&self) -> RecordHeader {
        let (run_number, attempt_number, class) = match self {
            Self::Format1(record) => (record.run, record.attempt, classify_change(&record.change)),
            Self::Format2(envelope, _) => {
                (envelope.run, envelope.attempt, classify_kind(envelope.kind))
            }
        };
        RecordHeader {
            run_number,
            attempt_number,
            class,
        }
    }

    /// True if the record is a step that `query` selects. No large value is read.
    pub fn matches_query(&self, query: JournalQuery) -> Result<bool, StoreError> {
        let header = self.get_header();
        if header.class != RecordClass::Step {
            return Ok(false);
        }

        let is_current = header.attempt_number >= query.first_attempt;
        Ok(match query.tool_call {
            Some(key) => is_current && self.classify_step()? == StepClass::ToolResult(key),
            None => is_current || self.classify_step()? == StepClass::Mark,
        })
    }

    fn classify_step(&self) -> Result<StepClass, StoreError> {
        match self {
            Self::Format1(record) => Ok(match record.change {
                v1::Change::ToolEnded { turn, position, .. } => {
                    StepClass::ToolResult(StepKey { turn, position })
                }
                v1::Change::Mark { .. } => StepClass::Mark,
                _ => StepClass::Other,
            }),
            Self::Format2(_, body) => v2::decode::classify_step(body),
        }
    }

    /// Returns the stored status if the record ends an attempt.
    pub fn get_final_status(&self) -> Result<Option<Status>, StoreError> {
        match self {
            Self::Format1(record) => match record.change {
                v1::Change::Ended { status, .. } => Ok(Some(status.into())),
                _ => Ok(None),
            },
            Self::Format2(envelope, body) if envelope.kind == Kind::ENDED => {
                v2::decode::decode_final_status(body).map(Some)
            }
            Self::Format2(..) => Ok(None),
        }
    }

    /// Returns `None` for a step pointer, and for a kind of a later release.
    pub fn decode_record(
        self,
        projection: Projection,
        blobs: &BlobReader,
    ) -> Result<Option<Record>, StoreError> {
        match self {
            Self::Format1(record) => record
                .convert_to_domain(blobs.session())
                .map(Some)
                .map_err(build_decode_error),
            Self::Format2(envelope, body) => {
                v2::decode::decode_record(envelope, body, projection, blobs)
            }
        }
    }
}

fn classify_change(change: &v1::Change) -> RecordClass {
    use v1::Change;

    match change {
        Change::Admitted { .. } | Change::Requeued { .. } => RecordClass::Queued,
        Change::Asked { .. } => RecordClass::Asked,
        Change::Answered { .. } => RecordClass::Answered,
        Change::Ended { .. } => RecordClass::Ended,
        Change::Turn { .. }
        | Change::ToolStarted { .. }
        | Change::ToolEnded { .. }
        | Change::Answer { .. }
        | Change::Note(_)
        | Change::Mark { .. } => RecordClass::Step,
        _ => RecordClass::Other,
    }
}

fn classify_kind(kind: Kind) -> RecordClass {
    match kind {
        Kind::ADMITTED | Kind::REQUEUED => RecordClass::Queued,
        Kind::APPROVAL_REQUESTED => RecordClass::Asked,
        Kind::APPROVAL_RESOLVED => RecordClass::Answered,
        Kind::ENDED => RecordClass::Ended,
        Kind::STEP => RecordClass::Step,
        Kind::STEP_POINTER => RecordClass::StepPointer,
        _ => RecordClass::Other,
    }
}

/// Encodes `record` in format 2, and passes its large values to `store_blob`.
pub fn encode_record(
    record: &Record,
    store_blob: &mut BlobSink,
) -> Result<EncodedRecord, StoreError> {
    let mut pack_entry = Vec::with_capacity(256);
    pack_entry.extend([0; LENGTH_PREFIX_BYTES]);
    let mut journal_entry = None;

    if matches!(record.change, Change::Step(_)) {
        v2::encode::append_step_pointer(&mut pack_entry, record);
        v2::encode::append_record(journal_entry.insert(Vec::new()), record, store_blob)?;
    } else {
        v2::encode::append_record(&mut pack_entry, record, store_blob)?;
    }

    let length = (pack_entry.len() - LENGTH_PREFIX_BYTES) as u32;
    pack_entry[..LENGTH_PREFIX_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(EncodedRecord {
        pack_entry,
        journal_entry,
    })
}

/// Iterates over the byte ranges of the records in `pack`, without their length prefixes. Stops
/// after an error.
pub fn split_records(pack: &[u8]) -> impl Iterator<Item = Result<Range<usize>, StoreError>> {
    let mut next_offset = 0;
    std::iter::from_fn(move || {
        let offset = std::mem::replace(&mut next_offset, pack.len());
        if offset == pack.len() {
            return None;
        }

        let start = offset + LENGTH_PREFIX_BYTES;
        let length = pack[offset..]
            .first_chunk()
            .copied()
            .map(u32::from_le_bytes);
        match length.map(|length| start + length as usize) {
            Some(end) if end <= pack.len() => {
                next_offset = end;
                Some(Ok(start..end))
            }
            _ => {
                let cause = format!("the record at offset {offset} of its pack is truncated");
                Some(Err(build_decode_error(cause)))
            }
        }
    })
}
