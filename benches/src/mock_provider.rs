//! A minimal Chat Completions server.

use std::iter;

use memchr::memmem;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use crate::setup::generate_random_text;

const EVENT_COUNT: usize = 50;
const EVENT_TEXT_BYTES: usize = 20;
const DISTINCT_RESPONSE_COUNT: usize = 1024;

/// A provider on loopback that minimizes CPU usage, because it shares the cores with the engine
/// under test. Each event of a response is one HTTP chunk, and all chunks are sent in one write.
pub struct MockProvider {
    pub url: String,
    _runtime: tokio::runtime::Runtime,
}

impl MockProvider {
    /// Length of each reply's text.
    pub const REPLY_BYTES: usize = EVENT_COUNT * EVENT_TEXT_BYTES;

    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_io()
            .build()
            .unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = runtime.block_on(async { socket.listen(1024) }).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());

        let responses: &[Vec<u8>] = Vec::leak(
            (0..DISTINCT_RESPONSE_COUNT)
                .map(|_| build_response_start())
                .collect(),
        );
        runtime.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(serve_connection(BufReader::new(connection), responses));
            }
        });
        Self {
            url,
            _runtime: runtime,
        }
    }

    /// Builds depute's configuration for the route `mock/mock` at `url`.
    pub fn build_config(url: &str) -> String {
        format!("[providers.mock]\nchat_url = {url:?}\nmodels = ['mock']\n")
    }
}

/// Builds the HTTP chunk of one event with `text`.
fn build_event_chunk(index: usize, text: &str) -> String {
    let mut event = json!({
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "mock",
        "choices": [{"index": 0, "delta": {"content": text}, "finish_reason": null}],
    });

    if index == 0 {
        event["choices"][0]["delta"]["role"] = "assistant".into();
    }
    if index == EVENT_COUNT - 1 {
        event["choices"][0]["finish_reason"] = "stop".into();
        event["usage"] =
            json!({"prompt_tokens": 250, "completion_tokens": 50, "total_tokens": 300});
    }
    format_chunk(&format!("data: {event}\n\n"))
}

fn format_chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}

/// Builds a response up to its last event, whose text depends on the request.
fn build_response_start() -> Vec<u8> {
    let head =
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
    let chunks = (0..EVENT_COUNT - 1)
        .map(|index| build_event_chunk(index, &generate_random_text(EVENT_TEXT_BYTES)));
    iter::once(head.to_owned())
        .chain(chunks)
        .collect::<String>()
        .into()
}

/// Builds the rest of a response, whose text ends with `marker`.
fn build_response_end(marker: &str) -> String {
    let text = generate_random_text(EVENT_TEXT_BYTES) + marker;
    build_event_chunk(EVENT_COUNT - 1, &text)
        + &format_chunk("data: [DONE]\n\n")
        + &format_chunk("")
}

/// Returns the outcome marker that the request `body` asks for, as a model would write it.
fn find_outcome_marker(body: &[u8]) -> Option<String> {
    let start = memmem::find(body, b"[[outcome:")?;
    let length = memmem::find(&body[start..], b"]]")? + 2;
    Some(format!(
        "\n{}",
        str::from_utf8(&body[start..start + length]).ok()?
    ))
}

async fn serve_connection(
    mut connection: BufReader<TcpStream>,
    responses: &[Vec<u8>],
) -> std::io::Result<()> {
    let mut line = String::new();
    let mut body = Vec::new();

    while connection.read_line(&mut line).await? > 0 {
        line.make_ascii_lowercase();
        if let Some(length) = line.strip_prefix("content-length:") {
            body.resize(length.trim().parse().unwrap(), 0);
        } else if line == "\r\n" {
            connection.read_exact(&mut body).await?;
            let start = &responses[fastrand::usize(..responses.len())];
            let end = build_response_end(&find_outcome_marker(&body).unwrap_or_default());
            connection
                .write_all(&[start, end.as_bytes()].concat())
                .await?;
        }
        line.clear();
    }
    Ok(())
}
