//! Example-based tests of response decoding.

use std::assert_matches;

use depute_actors::text::nesting::MAX_NESTING;
use serde_json::{Value, json};

use super::helpers::{DecodeResult, decode_chunks, decode_stream, format_events};
use crate::codec::decoder::MAX_RESPONSE_BYTES;
use crate::codec::sink::MAX_CALL_COUNT;
use crate::codec::{ModelResponse, RequestError, StopReason, Wire};
use crate::scripted;

/// Decodes a successful Chat stream that consists of `deltas`.
fn decode_chat_deltas(deltas: impl IntoIterator<Item = Value>) -> ModelResponse {
    let chunks = deltas
        .into_iter()
        .map(|delta| json!({"choices": [{"delta": delta}]}));
    let last_chunk = json!({"choices": [{"finish_reason": "stop"}]});

    let (response, result) = decode_stream(Wire::Chat, format_events(chunks.chain([last_chunk])));
    assert_eq!(result, Ok(()));
    response
}

fn decode_document(api_format: Wire, document: &Value, chunk_size: usize) -> DecodeResult {
    let body = document.to_string();
    decode_chunks(
        api_format,
        "application/json",
        body.as_bytes().chunks(chunk_size),
    )
}

fn build_block_start(index: u32, block: &Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn get_raw_items(response: &ModelResponse) -> &[Value] {
    &response.turn.raw.as_ref().unwrap().items
}

#[test]
fn chat_calls_are_separated_despite_unreliable_indexes_and_ids() {
    let first_arguments = r#"{"n":1}"#;
    let second_arguments = r#"{"n":2}"#;
    // Each delta is (index, id, name, arguments).
    let cases = [
        (
            "same index",
            vec![
                (Some(0), "a", "t", first_arguments),
                (Some(0), "b", "t", second_arguments),
            ],
        ),
        (
            "same id",
            vec![
                (Some(0), "a", "t", first_arguments),
                (Some(1), "a", "t", second_arguments),
            ],
        ),
        (
            "same index and id",
            vec![
                (Some(0), "a", "t", first_arguments),
                (Some(0), "a", "t", second_arguments),
            ],
        ),
        (
            "no index or id",
            vec![
                (None, "", "t", first_arguments),
                (None, "", "t", "{\"n\""),
                (None, "", "", ":2}"),
            ],
        ),
        (
            "repeated names",
            vec![
                (Some(0), "a", "t", "{\"n\""),
                (Some(0), "a", "t", ":1}"),
                (Some(1), "b", "t", second_arguments),
            ],
        ),
        (
            "interleaved",
            vec![
                (Some(0), "a", "t", ""),
                (Some(1), "b", "t", second_arguments),
                (Some(0), "", "", first_arguments),
            ],
        ),
    ];

    for (case_name, deltas) in cases {
        let deltas = deltas.into_iter().map(|(index, id, name, arguments)| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
        });

        let response = decode_chat_deltas(deltas);

        let calls: Vec<_> = response
            .turn
            .calls
            .iter()
            .map(|call| (call.name.as_str(), call.arguments.as_str()))
            .collect();
        assert_eq!(
            calls,
            [("t", first_arguments), ("t", second_arguments)],
            "{case_name}"
        );
    }
}

#[test]
fn chat_raw_turn_preserves_reasoning_and_signatures() {
    let signature = json!({"google": {"thought_signature": "sig"}});
    let encrypted_detail = json!({"type": "reasoning.encrypted", "index": 0, "data": "x"});

    let response = decode_chat_deltas([
        json!({
            "reasoning_content": "",
            "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "a"}],
        }),
        json!({"reasoning_details": [
            {"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"},
        ]}),
        json!({"reasoning_details": [encrypted_detail]}),
        json!({"tool_calls": [{
            "id": "c",
            "function": {"name": "t", "arguments": {"n": 1}},
            "extra_content": signature,
        }]}),
    ]);

    let expected = json!({
        "role": "assistant",
        "content": "",
        "reasoning_content": "",
        "reasoning_details": [
            {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"},
            encrypted_detail,
        ],
        "tool_calls": [{
            "id": "c",
            "type": "function",
            "function": {"name": "t", "arguments": "{\"n\":1}"},
            "extra_content": signature,
        }],
    });
    assert_eq!(get_raw_items(&response), [expected]);
}

#[test]
fn messages_preserves_redacted_thinking_and_reports_fallback_model() {
    let redacted_block = json!({"type": "redacted_thinking", "data": "opaque"});
    let stream = format_events([
        json!({"type": "message_start", "message": {"model": "first"}}),
        build_block_start(0, &redacted_block),
        build_block_start(1, &json!({"type": "fallback", "to": {"model": "second"}})),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}),
        json!({"type": "message_stop"}),
    ]);

    let (response, result) = decode_stream(Wire::Messages, stream);

    assert_eq!(result, Ok(()));
    assert_eq!(response.turn.stop_reason, StopReason::Paused);
    assert_eq!(response.model.as_deref(), Some("second"));
    assert_eq!(get_raw_items(&response)[0], redacted_block);
}

#[test]
fn abnormal_finish_reasons_map_to_stop_reasons_or_errors() {
    for (api_format, reason, expected) in [
        (Wire::Chat, "content_filter", Some(StopReason::Refused)),
        (Wire::Chat, "insufficient_system_resource", None),
        (Wire::Chat, "error", None),
        (Wire::Chat, "recitation", None),
        (Wire::Chat, "eos", Some(StopReason::Finished)),
        (Wire::Messages, "some_new_reason", None),
        (Wire::Responses, "content_filter", Some(StopReason::Refused)),
        (
            Wire::Responses,
            "some_new_limit",
            Some(StopReason::TokenLimit),
        ),
        (Wire::Messages, "refusal", Some(StopReason::Refused)),
        (
            Wire::Messages,
            "model_context_window_exceeded",
            Some(StopReason::TokenLimit),
        ),
        (Wire::Messages, "schema_enforcement_failed", None),
    ] {
        let reply = scripted::Reply::text("text").finish_reason(reason);

        let (response, result) =
            decode_stream(api_format, scripted::render_bytes(reply, api_format));

        let stop_reason = result.ok().map(|()| response.turn.stop_reason);
        assert_eq!(stop_reason, expected, "{reason} on {api_format:?}");
    }
}

#[test]
fn usage_is_read_from_chunks_and_choices_and_zero_input_is_unknown() {
    let build_usage = |input, output| json!({"prompt_tokens": input, "completion_tokens": output});
    for (chunks, expected) in [
        (
            vec![json!({"choices": [{"usage": build_usage(7, 3)}]})],
            (Some(7), Some(3)),
        ),
        (
            vec![
                json!({"usage": build_usage(7, 1)}),
                json!({"usage": build_usage(7, 3)}),
            ],
            (Some(7), Some(3)),
        ),
        (
            vec![json!({"usage": build_usage(7, 0)})],
            (Some(7), Some(0)),
        ),
        (vec![json!({"usage": build_usage(0, 0)})], (None, None)),
    ] {
        let (response, _) = decode_stream(Wire::Chat, format_events(chunks.clone()));

        let token_counts = (response.usage.input_tokens, response.usage.output_tokens);
        assert_eq!(token_counts, expected, "{chunks:?}");
    }
}

#[test]
fn non_streaming_body_is_decoded() {
    let output_item =
        json!({"type": "message", "content": [{"type": "output_text", "text": "hi"}]});
    for (api_format, document) in [
        (
            Wire::Chat,
            json!({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}),
        ),
        (
            Wire::Responses,
            json!({"status": "completed", "output": [output_item]}),
        ),
        (
            Wire::Messages,
            json!({"content": [{"type": "text", "text": "hi"}], "stop_reason": "end_turn"}),
        ),
    ] {
        let (response, result) = decode_document(api_format, &document, 5);
        assert_eq!(result, Ok(()));
        assert_eq!(response.turn.text, "hi");

        let (_, result) = decode_document(api_format, &json!({"error": {"message": "no"}}), 5);
        assert_matches!(result, Err(RequestError::Api(error)) if error.message == "no");
    }
}

#[test]
fn oversized_responses_are_rejected() {
    let unterminated_line = vec![b'x'; 1 << 20];
    let comment_line = [b":", &unterminated_line[..], b"\n"].concat();
    let call_events = format_events(
        (0..=MAX_CALL_COUNT)
            .map(|index| json!({"choices": [{"delta": {"tool_calls": [{"index": index}]}}]})),
    );

    for (chunk, expected_limit) in [
        (&unterminated_line[..], "event"),
        (&comment_line, "response"),
        (call_events.as_bytes(), "tool calls"),
    ] {
        let (_, result) = decode_chunks(Wire::Chat, "", std::iter::repeat(chunk));
        assert_matches!(result, Err(RequestError::TooLarge(limit)) if limit.contains(expected_limit));
    }
}

#[test]
fn bytes_after_end_of_stream_are_ignored() {
    for api_format in Wire::ALL {
        let stream = scripted::render_bytes(scripted::Reply::text("text"), api_format);
        for suffix in [
            b"data: \xff\n\n".to_vec(),
            b"error: \xff\n".to_vec(),
            vec![b'x'; MAX_RESPONSE_BYTES],
        ] {
            assert_eq!(
                decode_stream(api_format, [&stream[..], &suffix].concat()),
                decode_stream(api_format, &stream)
            );
        }
    }
}

#[test]
fn turn_exceeding_journal_nesting_limit_is_rejected() {
    let nested = (0..MAX_NESTING).fold(json!(1), |inner, _| json!([inner]));
    for (api_format, document) in [
        (
            Wire::Chat,
            json!({"choices": [{"message": {"extra_content": nested}, "finish_reason": "stop"}]}),
        ),
        (
            Wire::Responses,
            json!({"status": "completed", "output": [{"type": "new", "data": nested}]}),
        ),
        (
            Wire::Messages,
            json!({
                "content": [{"type": "tool_use", "input": {"n": nested}}],
                "stop_reason": "tool_use",
            }),
        ),
    ] {
        let (_, result) = decode_document(api_format, &document, 99);
        assert_matches!(result, Err(RequestError::TooLarge(limit)) if limit.contains("nested"));
    }
}

#[test]
fn tool_call_finish_reason_without_calls_is_an_error() {
    for reason in ["tool_calls", "MALFORMED_FUNCTION_CALL"] {
        let choice = json!({"delta": {"content": "Let me write it."}, "finish_reason": reason});

        let (_, result) = decode_stream(Wire::Chat, format_events([json!({"choices": [choice]})]));

        assert_matches!(result, Err(RequestError::Api(error)) if error.message.contains(reason));
    }
}
