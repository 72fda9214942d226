//! The constraints of the calling model.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const MIN_REPLY_BYTES: usize = 8_000;

/// The limits and permissions of the calling model and its host program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// The maximum reply size; longer content is paginated. Default: 10,000. Values below 8,000 are
    /// raised to 8,000.
    pub reply_bytes: usize,
    /// The timeout after which a call returns `terminal: false`, even if `wait_seconds` is greater.
    /// Default: none.
    pub longest_wait: Option<Duration>,
    /// True if the caller's children are read-only, regardless of the session's permissions.
    pub read_only: bool,
    /// The instructions that the model relays to the user when an approval request is pending.
    pub how_to_approve: String,
}

impl Default for Caller {
    fn default() -> Self {
        Self {
            reply_bytes: 10_000,
            longest_wait: None,
            read_only: false,
            how_to_approve: "Tell the user.".into(),
        }
    }
}

impl Caller {
    /// Returns the effective maximum reply size in bytes.
    pub(super) fn get_reply_limit(&self) -> usize {
        self.reply_bytes.max(MIN_REPLY_BYTES)
    }
}
