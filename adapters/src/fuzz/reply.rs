//! The fuzz target for the reply decoders.

use std::collections::HashSet;

use crate::codec::{Decoder, ModelResponse, RequestError, StreamEvent, StreamListener, Turn, Wire};

/// Decodes `body` as the provider client does, in chunks of `chunk_size` bytes.
pub(super) fn decode_body(
    api_format: Wire,
    body: &[u8],
    chunk_size: usize,
    listener: &mut StreamListener,
) -> (ModelResponse, Result<(), RequestError>) {
    let content_type = if body.starts_with(b"{") {
        "application/json"
    } else {
        "text/event-stream"
    };
    let mut decoder = Decoder::new(api_format, content_type);

    let feed_result = body.chunks(chunk_size).try_for_each(|chunk| {
        if decoder.has_ended() {
            Ok(())
        } else {
            decoder.feed_bytes(chunk, listener)
        }
    });
    decoder.finish_response(feed_result, listener)
}

/// Asserts that decoding `body` is independent of the chunk size, and that a valid reply can be
/// journalled.
pub(super) fn check_reply(api_format: Wire, body: &[u8]) {
    let expected = decode_and_check_events(api_format, body, usize::MAX);
    for chunk_size in [1, 2 + body.len() % 61] {
        let actual = decode_and_check_events(api_format, body, chunk_size);
        assert_eq!(
            actual, expected,
            "the result differs for chunk size {chunk_size}"
        );
    }

    let (reply, Ok(())) = expected else {
        return;
    };
    assert!(reply.finish_reason.is_some());

    let mut turn = reply.turn;
    let mut call_ids = HashSet::new();
    turn.make_ids_unique(&mut call_ids);
    assert_eq!(call_ids.len(), turn.calls.len());
    assert!(!call_ids.contains(""));

    let json = serde_json::to_string(&turn).unwrap();
    let restored_turn: Turn = serde_json::from_str(&json).unwrap();
    assert_eq!(restored_turn, turn, "the turn must round-trip through JSON");
}

/// Decodes `body`, and asserts that the stream events have the text and model of the final reply.
fn decode_and_check_events(
    api_format: Wire,
    body: &[u8],
    chunk_size: usize,
) -> (ModelResponse, Result<(), RequestError>) {
    let mut streamed_text = String::new();
    let mut streamed_model = None;
    let (reply, result) = decode_body(api_format, body, chunk_size, &mut |event| {
        match event {
            StreamEvent::Text(delta) => streamed_text.push_str(delta),
            StreamEvent::Model(model) => streamed_model = Some(model.to_owned()),
            _ => {}
        }
        Ok(())
    });

    assert_eq!(streamed_text, reply.turn.text);
    assert_eq!(streamed_model, reply.model);
    (reply, result)
}
