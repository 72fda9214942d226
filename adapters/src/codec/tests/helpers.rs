//! Helpers for decoding test input.

use serde_json::Value;

use crate::codec::{Decoder, ModelResponse, RequestError, StreamEvent, Wire};

pub(super) type DecodeResult = (ModelResponse, Result<(), RequestError>);

/// Decodes `chunks`, and asserts that the listener received exactly the text of the turn.
pub(super) fn decode_chunks<'a>(
    api_format: Wire,
    content_type: &str,
    mut chunks: impl Iterator<Item = &'a [u8]>,
) -> DecodeResult {
    let mut streamed_text = String::new();
    let mut listener = |event: StreamEvent| {
        if let StreamEvent::Text(text) = event {
            streamed_text.push_str(text);
        }
        Ok(())
    };

    let mut decoder = Decoder::new(api_format, content_type);
    let read_result = chunks.try_for_each(|chunk| decoder.feed_bytes(chunk, &mut listener));
    let (response, result) = decoder.finish_response(read_result, &mut listener);

    assert_eq!(streamed_text, response.turn.text);
    (response, result)
}

/// Decodes an event stream that arrives in one chunk.
pub(super) fn decode_stream(api_format: Wire, bytes: impl AsRef<[u8]>) -> DecodeResult {
    decode_chunks(
        api_format,
        "text/event-stream",
        [bytes.as_ref()].into_iter(),
    )
}

/// Formats each of `events` as the data of a server-sent event.
pub(super) fn format_events(events: impl IntoIterator<Item = Value>) -> String {
    events
        .into_iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}
