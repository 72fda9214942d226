//! Splits a byte stream into server-sent events.
//!
//! The available SSE crates copy each event, do not limit its size, and discard the `error:`
//! lines that some servers end a stream with.

use std::ops::ControlFlow::{self, Continue};

use super::error::RequestError;

/// The maximum size of one event.
const MAX_EVENT_BYTES: usize = 16 << 20;

/// The result of an event handler. `Break` stops the splitter.
type HandlerResult = Result<ControlFlow<()>, RequestError>;

/// An incremental parser of server-sent events.
#[derive(Default)]
pub(super) struct EventSplitter {
    /// The buffered start of an unterminated line.
    partial_line: Vec<u8>,
    /// True if the previous line ended with `\r`, so that a following `\n` must be skipped.
    is_after_carriage_return: bool,
    /// The `event` field of the current event.
    event_name: Vec<u8>,
    /// The `data` lines of the current event, each followed by `\n`.
    event_data: Vec<u8>,
}

impl EventSplitter {
    /// Calls `on_event` with the name and data of each event that `bytes` completes, until
    /// `on_event` returns `Break` or an error.
    pub fn feed_bytes(
        &mut self,
        mut bytes: &[u8],
        on_event: &mut impl FnMut(&str, &str) -> HandlerResult,
    ) -> Result<(), RequestError> {
        while let Some(line_end) = memchr::memchr2(b'\n', b'\r', bytes) {
            self.check_size_limit(line_end)?;

            let flow = if !self.partial_line.is_empty() {
                let mut line = std::mem::take(&mut self.partial_line);
                line.extend_from_slice(&bytes[..line_end]);
                self.parse_line(&line, on_event)?
            } else if self.is_after_carriage_return && bytes[0] == b'\n' {
                Continue(())
            } else {
                self.parse_line(&bytes[..line_end], on_event)?
            };
            if flow.is_break() {
                return Ok(());
            }

            self.is_after_carriage_return = bytes[line_end] == b'\r';
            bytes = &bytes[line_end + 1..];
        }

        self.check_size_limit(bytes.len())?;
        self.partial_line.extend_from_slice(bytes);
        Ok(())
    }

    fn check_size_limit(&self, additional_bytes: usize) -> Result<(), RequestError> {
        if self.partial_line.len() + self.event_data.len() + additional_bytes > MAX_EVENT_BYTES {
            let limit_mib = MAX_EVENT_BYTES >> 20;
            return Err(RequestError::TooLarge(format!(
                "an event larger than {limit_mib} MiB"
            )));
        }
        Ok(())
    }

    fn parse_line(
        &mut self,
        line: &[u8],
        on_event: &mut impl FnMut(&str, &str) -> HandlerResult,
    ) -> HandlerResult {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let get_value = |prefix: &[u8]| line.strip_prefix(prefix).map(<[u8]>::trim_ascii_start);

        let mut flow = Continue(());
        if let Some(data) = get_value(b"data:") {
            self.event_data.extend_from_slice(data);
            self.event_data.push(b'\n');
        } else if line.is_empty() {
            let data = self.event_data.trim_ascii_end();
            if !data.is_empty() {
                flow = on_event(decode_utf8(&self.event_name)?, decode_utf8(data)?)?;
            }
            self.event_name.clear();
            self.event_data.clear();
        } else if let Some(name) = get_value(b"event:") {
            name.clone_into(&mut self.event_name);
        } else if let Some(error) = get_value(b"error:") {
            flow = on_event("error", decode_utf8(error)?)?;
        }
        Ok(flow)
    }
}

/// Validates `bytes` as UTF-8, and reports a failure as a malformed response.
pub(super) fn decode_utf8(bytes: &[u8]) -> Result<&str, RequestError> {
    str::from_utf8(bytes).map_err(|error| RequestError::Malformed(error.to_string()))
}
