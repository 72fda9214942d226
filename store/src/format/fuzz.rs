//! Invariants of the decoders for arbitrary bytes, checked by `scripts/fuzz.sh`.

use std::path::Path;

use depute_actors::{Projection, Record, SessionId};
use uuid::Uuid;

use super::record::{LENGTH_PREFIX_BYTES, ParsedRecord, encode_record, split_records};
use super::session::{decode_spec, decode_summary, encode_spec, encode_summary};
use crate::blob::{BlobFiles, BlobReader};
use crate::error::StoreError;

type FuzzTarget = (&'static str, fn(&[u8]));

/// The fuzz targets of this crate, by name.
pub const TARGETS: &[FuzzTarget] = &[("records", fuzz_records)];

const SESSION: SessionId = SessionId(Uuid::nil());

fn fuzz_records(input: &[u8]) {
    if let Ok(ranges) = split_records(input).collect::<Result<Vec<_>, _>>() {
        let consumed_bytes: usize = ranges
            .iter()
            .map(|range| LENGTH_PREFIX_BYTES + range.len())
            .sum();
        assert_eq!(
            consumed_bytes,
            input.len(),
            "the records must cover every input byte"
        );
    }

    assert_round_trip(input, |bytes| {
        encode_inline_record(&decode_inline_record(bytes).ok()??)
    });
    assert_round_trip(input, |bytes| {
        Some(encode_summary(&decode_summary(SESSION, bytes).ok()?))
    });
    assert_round_trip(input, |bytes| Some(encode_spec(&decode_spec(bytes).ok()?)));
}

/// Decodes a record of a session that has no value file.
pub(super) fn decode_inline_record(bytes: &[u8]) -> Result<Option<Record>, StoreError> {
    let files = BlobFiles::new(Path::new("/dev/null"));
    ParsedRecord::parse_bytes(bytes)?
        .decode_record(Projection::Prompts, &BlobReader::new(&files, SESSION))
}

/// Returns `None` if `record` has a large value.
pub(super) fn encode_inline_record(record: &Record) -> Option<Vec<u8>> {
    let mut encoded = encode_record(record, &mut |_| Err(StoreError::Removed)).ok()?;
    let pack_entry = encoded.pack_entry.split_off(LENGTH_PREFIX_BYTES);
    Some(encoded.journal_entry.unwrap_or(pack_entry))
}

/// Asserts that `reencode` is idempotent on `input`, unless `input` fails to decode.
fn assert_round_trip(input: &[u8], reencode: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    if let Some(encoded) = reencode(input) {
        assert_eq!(reencode(&encoded), Some(encoded));
    }
}
