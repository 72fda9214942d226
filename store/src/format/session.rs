//! A session's settings and summary, and a closed volume's listing.

use depute_actors::{SessionId, SessionSpec, SessionSummary};
use uuid::Uuid;

use super::primitives::{append_value, build_decode_error, decode_value, encode_json};
pub use super::v2::encode::encode_summary;
use super::{v1, v2};
use crate::error::StoreError;

pub fn decode_summary(session: SessionId, bytes: &[u8]) -> Result<SessionSummary, StoreError> {
    match bytes.strip_prefix(&[v2::MARKER]) {
        Some(body) => v2::decode::decode_summary(session, body),
        None => Ok(decode_value::<v1::Summary>(bytes)?.convert_to_domain(session)),
    }
}

/// Encodes the summaries of a closed volume, preceded by their CRC-32.
pub fn encode_listing(summaries: &[SessionSummary]) -> Vec<u8> {
    let entries: Vec<_> = summaries
        .iter()
        .map(|summary| (*summary.session_id.0.as_bytes(), encode_summary(summary)))
        .collect();

    let mut body = vec![v2::MARKER];
    append_value(&mut body, &entries);
    [&crc32fast::hash(&body).to_le_bytes()[..], &body].concat()
}

/// Decodes the first `limit` summaries whose id `is_selected` accepts. Returns `None` if the
/// listing is corrupt; the database has the same summaries.
pub fn decode_listing(
    bytes: &[u8],
    is_selected: impl Fn(SessionId) -> bool,
    limit: usize,
) -> Option<Vec<SessionSummary>> {
    let (checksum, body) = bytes.split_first_chunk()?;
    if u32::from_le_bytes(*checksum) != crc32fast::hash(body) {
        return None;
    }

    match body.strip_prefix(&[v2::MARKER]) {
        Some(body) => select_entries::<&[u8]>(decode_value(body).ok()?, is_selected, limit)
            .map(|(id, bytes)| decode_summary(id, bytes).ok())
            .collect(),
        None => select_entries::<v1::Summary>(decode_value(body).ok()?, is_selected, limit)
            .map(|(id, summary)| Some(summary.convert_to_domain(id)))
            .collect(),
    }
}

fn select_entries<T>(
    entries: Vec<([u8; 16], T)>,
    is_selected: impl Fn(SessionId) -> bool,
    limit: usize,
) -> impl Iterator<Item = (SessionId, T)> {
    entries
        .into_iter()
        .map(|(id, summary)| (SessionId(Uuid::from_bytes(id)), summary))
        .filter(move |(id, _)| is_selected(*id))
        .take(limit)
}

/// Encodes `spec` as JSON, like a task: its field names are public and therefore stable.
pub fn encode_spec(spec: &SessionSpec) -> Vec<u8> {
    encode_json(spec).into_bytes()
}

pub fn decode_spec(bytes: &[u8]) -> Result<SessionSpec, StoreError> {
    serde_json::from_slice(bytes).map_err(build_decode_error)
}
