//! The keys of the sled tree. Ids and numbers are big-endian, so that keys mostly ascend and new
//! keys fall in few pages.

use std::ops::RangeInclusive;

use depute_actors::{AttemptId, Cursor, RunId, SessionId};
use uuid::Uuid;

/// The range of every possible session id.
pub const ALL_SESSIONS: RangeInclusive<SessionId> = SessionId(Uuid::nil())..=SessionId(Uuid::max());

/// Key of the commit count and of the checksum of all other entries.
pub const TOTALS_KEY: &[u8] = b"n";
/// Prefix of the keys of [`build_open_session_key`].
pub const OPEN_SESSION_PREFIX: u8 = b'o';

fn build_key(prefix: u8, session: SessionId, suffix_parts: &[&[u8]]) -> Vec<u8> {
    let mut key = Vec::with_capacity(32);
    key.push(prefix);
    key.extend_from_slice(session.0.as_bytes());
    for part in suffix_parts {
        key.extend_from_slice(part);
    }
    key
}

/// Returns the session that `key` belongs to, or `None` for [`TOTALS_KEY`].
pub fn parse_session_id(key: &[u8]) -> Option<SessionId> {
    Some(SessionId(Uuid::from_bytes(*key.get(1..)?.first_chunk()?)))
}

/// Key of a session's settings.
pub fn build_spec_key(session: SessionId) -> Vec<u8> {
    build_key(b'c', session, &[])
}

/// Key of a session's summary.
pub fn build_summary_key(session: SessionId) -> Vec<u8> {
    build_key(b'h', session, &[])
}

/// Key that exists while a session has unfinished attempts. Its value is the cursor of the pack in
/// which the oldest unfinished attempt starts.
pub fn build_open_session_key(session: SessionId) -> Vec<u8> {
    build_key(OPEN_SESSION_PREFIX, session, &[])
}

/// Key of the journal step of `run` that has `cursor`.
pub fn build_step_key(run: RunId, cursor: Cursor) -> Vec<u8> {
    build_key(
        b'j',
        run.session,
        &[&run.number.to_be_bytes(), &cursor.to_be_bytes()],
    )
}

/// Returns the cursor in a key of [`build_step_key`].
pub fn parse_step_cursor(key: &[u8]) -> Option<Cursor> {
    Some(Cursor::from_be_bytes(*key.last_chunk()?))
}

/// Key of the record locations of an ended attempt.
pub fn build_attempt_key(id: AttemptId) -> Vec<u8> {
    build_key(
        b'r',
        id.run.session,
        &[&id.run.number.to_be_bytes(), &id.number.to_be_bytes()],
    )
}

/// Key of the runs that the commit ending at `cursor` added to a workflow.
pub fn build_workflow_key(session: SessionId, workflow_id: &str, cursor: Cursor) -> Vec<u8> {
    build_key(
        b'w',
        session,
        &[workflow_id.as_bytes(), &[0], &cursor.to_be_bytes()],
    )
}

/// Key of the pack whose first record has `first_cursor`.
pub fn build_pack_key(session: SessionId, first_cursor: Cursor) -> Vec<u8> {
    build_key(b'z', session, &[&first_cursor.to_be_bytes()])
}

/// Returns the cursor in a key of [`build_pack_key`].
pub fn parse_pack_cursor(key: &[u8]) -> Option<Cursor> {
    Some(Cursor::from_be_bytes(*key.get(17..)?.first_chunk()?))
}
