//! The transport on standard input and output. rmcp discards a line that serde_json rejects, such as
//! one with an unpaired surrogate or deep nesting, so its sender would wait forever for a response.

use std::io;

use rmcp::model::RequestId;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use rmcp::transport::io::stdio_pipes;
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::io::InspectReader;

/// Creates the transport. It answers a request that cannot be parsed with a parse error.
pub fn create_stdio_transport() -> impl Transport<RoleServer, Error = io::Error> + 'static {
    let (stdin, stdout) = stdio_pipes();
    let (sender, parse_failures) = unbounded_channel();

    let mut line = Vec::new();
    let reader = InspectReader::new(stdin, move |bytes: &[u8]| {
        for segment in bytes.split_inclusive(|byte| *byte == b'\n') {
            // rmcp itself answers a line that exceeds its limit.
            if line.len() <= DEFAULT_MAX_LINE_LENGTH {
                line.extend_from_slice(segment);
            }
            if segment.ends_with(b"\n")
                && let Some(failure) = find_parse_failure(&std::mem::take(&mut line))
            {
                let _ = sender.send(failure);
            }
        }
    });

    StdioTransport {
        inner: AsyncRwTransport::<RoleServer, _, _>::new(reader, stdout),
        parse_failures,
    }
}

/// The fields that identify a message. serde_json skips the others without decoding their strings,
/// and without a limit on their depth.
#[derive(Deserialize)]
struct Envelope {
    id: RequestId,
    method: Option<IgnoredAny>,
}

struct ParseFailure {
    envelope: Envelope,
    error: ErrorData,
}

/// Returns the failure if `line` has an id and rmcp will discard it.
fn find_parse_failure(line: &[u8]) -> Option<ParseFailure> {
    let error = serde_json::from_slice::<RxJsonRpcMessage<RoleServer>>(line).err()?;
    if error.is_data() || line.len() > DEFAULT_MAX_LINE_LENGTH {
        return None;
    }

    Some(ParseFailure {
        envelope: serde_json::from_slice(line).ok()?,
        error: ErrorData::parse_error(format!("Cannot parse the message: {error}."), None),
    })
}

struct StdioTransport<T> {
    inner: T,
    parse_failures: UnboundedReceiver<ParseFailure>,
}

impl<T: Transport<RoleServer, Error = io::Error> + 'static> Transport<RoleServer>
    for StdioTransport<T>
{
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        loop {
            let ParseFailure { envelope, error } = tokio::select! {
                biased;
                Some(failure) = self.parse_failures.recv() => failure,
                message = self.inner.receive() => return message,
            };

            // A message without a method is a response, so the server's own request fails.
            let id = Some(envelope.id);
            if envelope.method.is_none() {
                return Some(RxJsonRpcMessage::<RoleServer>::error(error, id));
            }

            // The caller can cancel `receive`, so a separate task writes the response.
            tokio::spawn(
                self.inner
                    .send(TxJsonRpcMessage::<RoleServer>::error(error, id)),
            );
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}
