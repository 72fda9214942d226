//! Fuzz targets: invariants that hold for any provider reply and any user file. `scripts/fuzz.sh`
//! searches for an input that violates one.

mod agent;
mod config;
mod gateway;
mod mutate;
mod redaction;
mod reply;
mod workflow;

pub use self::mutate::replace_value;
use crate::codec::Wire;
use crate::document::normalize_text;

/// A name, and a function that panics if its input violates an invariant.
type FuzzTarget = (&'static str, fn(&[u8]));

/// All fuzz targets of this crate.
pub const TARGETS: &[FuzzTarget] = &[
    ("chat", |input| reply::check_reply(Wire::Chat, input)),
    ("responses", |input| {
        reply::check_reply(Wire::Responses, input)
    }),
    ("messages", |input| {
        reply::check_reply(Wire::Messages, input)
    }),
    ("gateway", gateway::check_exchange),
    ("agent", |input| {
        check_text_file(input, agent::check_agent_file)
    }),
    ("workflow", |input| {
        check_text_file(input, workflow::check_workflow)
    }),
    ("config", |input| {
        check_text_file(input, config::check_config)
    }),
];

/// Normalizes `input` as the file loaders do, and passes the text to `check_text`. Skips input that
/// the loaders reject: invalid UTF-8, and text with a NUL byte.
fn check_text_file(input: &[u8], check_text: fn(&str)) {
    if let Ok(text) = str::from_utf8(input)
        && !text.contains('\0')
    {
        check_text(&normalize_text(text));
    }
}
