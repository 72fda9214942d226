//! The three API formats: Chat Completions, Responses and Messages. This module does no I/O.
//!
//! Each format implements `Codec`, which covers request encoding, response parsing, usage
//! accounting and authentication headers. [`encode_request`] and [`Decoder`] hold the logic that
//! the formats share.

mod api_format;
mod borrowed_json;
mod call_ids;
mod chat;
mod conversation;
mod decoder;
mod dialect;
mod encoder;
mod error;
mod interface;
mod json;
mod messages;
mod registry;
mod responses;
mod sink;
mod sse;
#[cfg(test)]
mod tests;
mod usage;

pub use api_format::Wire;
pub use conversation::{
    Conversation, FunctionCall, HostedSearch, Message, ModelResponse, RawTurn, StopReason, Turn,
};
pub use decoder::Decoder;
pub(crate) use decoder::parse_usage_reports;
pub(crate) use dialect::{Dialect, MessagesAuth};
pub(crate) use encoder::{encode_request, merge_objects};
pub use error::{ApiError, RequestError};
pub(crate) use interface::EncodeOptions;
pub(crate) use json::{as_array_or_empty, as_str_or_empty};
pub use sink::{StreamEvent, StreamListener};
