//! The only path from Claude Code and Codex to a provider: a loopback HTTP listener with one token
//! for each attempt.
//!
//! The listener only dispatches each request to the attempt that owns its token. That attempt's
//! task handles the request in [`Relay::serve_requests`], so a cancellation, timeout or panic there
//! also ends the request, and affects no other attempt.
//!
//! The gateway imports nothing from the rest of `external`, and reports turns and tool calls
//! through [`TurnRecorder`].

mod content;
mod items;
mod listener;
mod messages;
pub(crate) mod parser;
mod relay;
pub(crate) mod request;
mod responses;
mod stream;
mod translation;
mod writer;

pub(crate) use self::content::parse_tool_results;
pub(crate) use self::listener::Gateway;
pub(crate) use self::relay::{Relay, TurnRecorder};
