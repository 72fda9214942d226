//! Bounded capture of a command's output.

use std::collections::VecDeque;

use depute_actors::{CommandResult, CommandStatus};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

const MAX_HEAD_BYTES: usize = 30 << 20;
const MAX_TAIL_BYTES: usize = 1 << 20;
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Reads a command's output from one pipe for both streams, or from one pipe for each.
pub(super) struct OutputReader {
    stdout_pipe: Option<pipe::Receiver>,
    stderr_pipe: Option<pipe::Receiver>,
    separates_streams: bool,
    combined: OutputBuffer,
    stdout: OutputBuffer,
    stderr: OutputBuffer,
}

impl OutputReader {
    pub fn new(stdout_pipe: pipe::Receiver, stderr_pipe: Option<pipe::Receiver>) -> Self {
        Self {
            separates_streams: stderr_pipe.is_some(),
            stdout_pipe: Some(stdout_pipe),
            stderr_pipe,
            combined: OutputBuffer::default(),
            stdout: OutputBuffer::default(),
            stderr: OutputBuffer::default(),
        }
    }

    /// Reads each pipe until end of file or an error. Cancel-safe.
    pub async fn read_to_end(&mut self) {
        while self.stdout_pipe.is_some() || self.stderr_pipe.is_some() {
            let (bytes, stream) = tokio::select! {
                bytes = read_chunk(&mut self.stdout_pipe) => (bytes, &mut self.stdout),
                bytes = read_chunk(&mut self.stderr_pipe) => (bytes, &mut self.stderr),
            };

            self.combined.append_bytes(&bytes);
            if self.separates_streams {
                stream.append_bytes(&bytes);
            }
        }
    }

    pub fn into_result(self, status: CommandStatus) -> CommandResult {
        CommandResult {
            status,
            text: self.combined.into_text(),
            stdout: self.stdout.into_text(),
            stderr: self.stderr.into_text(),
        }
    }
}

/// Reads the next bytes of `pipe`, and closes it at its end. Never returns if it is closed.
async fn read_chunk(pipe: &mut Option<pipe::Receiver>) -> Vec<u8> {
    let Some(receiver) = pipe else {
        return std::future::pending().await;
    };

    let mut bytes = Vec::with_capacity(READ_BUFFER_BYTES);
    if !matches!(receiver.read_buf(&mut bytes).await, Ok(1..)) {
        *pipe = None;
    }
    bytes
}

/// Keeps the first [`MAX_HEAD_BYTES`] and the last [`MAX_TAIL_BYTES`] of a stream.
#[derive(Default)]
struct OutputBuffer {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted_byte_count: usize,
}

impl OutputBuffer {
    fn append_bytes(&mut self, bytes: &[u8]) {
        let head_capacity = MAX_HEAD_BYTES - self.head.len();
        let (head_bytes, tail_bytes) = bytes.split_at(bytes.len().min(head_capacity));
        self.head.extend(head_bytes);
        self.tail.extend(tail_bytes);

        let excess_byte_count = self.tail.len().saturating_sub(MAX_TAIL_BYTES);
        self.tail.drain(..excess_byte_count);
        self.omitted_byte_count += excess_byte_count;
    }

    /// Returns the head and the tail, separated by a notice if bytes between them were omitted.
    fn into_text(self) -> String {
        let mut bytes = self.head;
        if self.omitted_byte_count > 0 {
            let notice = format!("\n[{} bytes of output omitted]\n", self.omitted_byte_count);
            bytes.extend(notice.bytes());
        }
        bytes.extend(self.tail);

        String::from_utf8_lossy_owned(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oversized_output_keeps_head_and_tail() {
        let mut output = OutputBuffer::default();
        output.append_bytes(b"first");
        output.append_bytes(&vec![b'x'; MAX_HEAD_BYTES + MAX_TAIL_BYTES]);
        output.append_bytes(b"last");

        let text = output.into_text();

        assert!(text.starts_with("first") && text.ends_with("last"));
        assert!(text[MAX_HEAD_BYTES..].starts_with("\n[9 bytes of output omitted]\n"));
    }
}
