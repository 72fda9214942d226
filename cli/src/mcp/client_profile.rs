//! The timeout and the result size limit of each known MCP client.

use std::time::Duration;

use depute_actors::Caller;
use depute_actors::text::truncate_to_line;
use serde_json::{Map, Value};

const KNOWN_CLIENT_TIMEOUT: Duration = Duration::from_secs(110);
const UNKNOWN_CLIENT_TIMEOUT: Duration = Duration::from_secs(45);
const CLAUDE_CODE_MAX_RESULT_BYTES: usize = 40_000;
const MAX_NAME_BYTES: usize = 60;
const APPROVAL_INSTRUCTIONS: &str =
    "Ask them to run `depute approve REQUEST_ID` or `depute deny REQUEST_ID` in a terminal.";

/// The name and the limits of the MCP client that made a tool call.
pub struct ClientProfile {
    /// Used as the session name.
    pub name: String,
    pub caller: Caller,
}

impl ClientProfile {
    /// Selects the limits for `client_name` and the request's `_meta` object. `longest_wait` is
    /// below the client's timeout for aborting or backgrounding a call, and `reply_bytes` is below
    /// the client's truncation threshold.
    pub fn new(client_name: &str, metadata: &Map<String, Value>) -> Self {
        let codex_metadata = metadata.get("x-codex-turn-metadata");
        let is_claude_code = client_name == "claude-code";
        let is_codex = client_name.starts_with("codex") || codex_metadata.is_some();

        let timeout = if is_claude_code || is_codex {
            KNOWN_CLIENT_TIMEOUT
        } else {
            UNKNOWN_CLIENT_TIMEOUT
        };
        let max_result_bytes = if is_claude_code {
            CLAUDE_CODE_MAX_RESULT_BYTES
        } else {
            Caller::default().reply_bytes
        };

        let caller = Caller {
            reply_bytes: max_result_bytes,
            longest_wait: Some(timeout),
            read_only: codex_metadata.is_some_and(|turn| turn["sandbox_mode"] == "read-only"),
            how_to_approve: APPROVAL_INSTRUCTIONS.to_owned(),
        };

        Self {
            name: truncate_to_line(client_name, MAX_NAME_BYTES),
            caller,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn call_timeout_depends_on_client_name() {
        for (client_name, expected_seconds) in [
            ("claude-code", 110),
            ("codex-mcp-client", 110),
            ("some-editor", 45),
        ] {
            let profile = ClientProfile::new(client_name, &Map::new());
            let expected_timeout = Duration::from_secs(expected_seconds);
            assert_eq!(profile.caller.longest_wait, Some(expected_timeout));
        }
    }
}
