//! The handler that streams all stored data as JSON Lines.

use std::io::Write;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use depute_actors::{Exported, Handle, Result};
use futures::{StreamExt, TryStreamExt};
use tokio::io::DuplexStream;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::daemon::state::Daemon;
use crate::error::wrap_error;

const BUFFER_BYTES: usize = 256 << 10;

/// Handles `GET /api/export`. An error aborts the response body, so that a client cannot mistake
/// a truncated export for a complete one.
pub async fn export_store(State(daemon): State<Daemon>) -> impl IntoResponse {
    let (writer, reader) = tokio::io::duplex(BUFFER_BYTES);
    let export_task = tokio::spawn(write_export(daemon.handle, writer));

    let data_chunks =
        ReaderStream::with_capacity(reader, BUFFER_BYTES).map_err(wrap_error("The export failed"));
    let final_chunk = futures::stream::once(async {
        let result = export_task.await.map_err(wrap_error("The export failed"))?;
        result.map(|()| Bytes::new())
    });

    let body = Body::from_stream(data_chunks.chain(final_chunk));
    ([(CONTENT_TYPE, "application/jsonl")], body)
}

async fn write_export(handle: Handle, writer: DuplexStream) -> Result<()> {
    let mut writer = SyncIoBridge::new(writer);
    let write_line = move |entry: Exported| {
        let mut line =
            serde_json::to_vec(&entry).expect("stored data has only string keys and UTF-8 paths");
        line.push(b'\n');

        writer
            .write_all(&line)
            .map_err(wrap_error("Cannot send the export to the client"))
    };

    handle
        .export(write_line)
        .await
        .inspect_err(|error| tracing::warn!("export aborted: {error}"))
}
