//! Property tests of response decoding.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::helpers::{decode_chunks, decode_stream, format_events};
use crate::codec::{RequestError, Wire};
use crate::scripted;

/// Field names and type tags of the API formats, separated by spaces.
const API_KEYWORDS: &str = "type choices delta content tool_calls function arguments index id \
    name usage error item response output content_block message text citations citation \
    reasoning_details input input_tokens cache_read_input_tokens content_block_start \
    content_block_delta message_start tool_use response.output_item.done response.completed \
    function_call signature";

/// A valid event stream and the values that it encodes.
#[derive(Debug)]
struct SampleStream {
    api_format: Wire,
    bytes: Vec<u8>,
    text: String,
    call_arguments: Vec<Value>,
}

fn generate_stream() -> impl Strategy<Value = SampleStream> {
    let generate_texts = || prop::collection::vec("[a-z \"\\\\\r\né中😀]{1,6}", 0..4);
    let inputs = (
        0..Wire::ALL.len(),
        generate_texts(),
        generate_texts(),
        any::<bool>(),
    );

    inputs.prop_map(|(format_index, chunks, argument_texts, has_reasoning)| {
        let call_arguments: Vec<_> = argument_texts
            .iter()
            .map(|text| json!({"text": text}))
            .collect();

        let mut reply = scripted::Reply::chunks(&chunks);
        for arguments in &call_arguments {
            reply = reply.and_call("tool", arguments.clone());
        }
        if has_reasoning {
            reply = reply
                .reasoning("思考")
                .cite("https://example.com", "Example");
        }

        let api_format = Wire::ALL[format_index];
        SampleStream {
            api_format,
            bytes: scripted::render_bytes(reply, api_format),
            text: chunks.concat(),
            call_arguments,
        }
    })
}

/// Generates JSON of arbitrary shape whose keys and strings are from `API_KEYWORDS`.
fn generate_keyword_json() -> impl Strategy<Value = Value> {
    let keyword = prop::sample::select(API_KEYWORDS.split(' ').collect::<Vec<_>>());
    let leaf = prop_oneof![
        Just(Value::Null),
        Just(json!(0)),
        Just(json!(u64::MAX)),
        keyword.clone().prop_map(Value::from)
    ];

    leaf.prop_recursive(3, 16, 3, move |inner| {
        let fields = prop::collection::vec((keyword.clone(), inner.clone()), 0..4);
        let items = prop::collection::vec(inner, 0..3);
        prop_oneof![
            fields.prop_map(Value::from_iter),
            items.prop_map(Value::from)
        ]
    })
}

/// Visits `value` in pre-order, decrementing `countdown` at each node, and replaces the node at
/// which `countdown` reaches 0 with `replacement`.
fn replace_nth_node(value: &mut Value, countdown: &mut usize, replacement: &Value) {
    *countdown = countdown.wrapping_sub(1);
    match value {
        _ if *countdown == 0 => *value = replacement.clone(),
        Value::Array(items) => {
            for item in items {
                replace_nth_node(item, countdown, replacement);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                replace_nth_node(field, countdown, replacement);
            }
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn response_is_independent_of_chunk_size_and_line_ending(
        stream in generate_stream(),
        chunk_size in 1..200usize,
        line_ending in prop::sample::select(&["\n", "\r\n", "\r"][..]),
    ) {
        let expected = decode_stream(stream.api_format, &stream.bytes);
        let (response, result) = &expected;
        prop_assert_eq!(result, &Ok(()));
        prop_assert_eq!(&response.turn.text, &stream.text);

        let calls = response.turn.calls.iter();
        let call_arguments: Vec<_> = calls.map(|call| call.parse_arguments().unwrap()).collect();
        prop_assert_eq!(call_arguments, stream.call_arguments);

        let body = str::from_utf8(&stream.bytes).unwrap().replace('\n', line_ending);
        let body_with_bom = format!("\u{feff}{body}");
        for size in [1, chunk_size] {
            let chunks = body_with_bom.as_bytes().chunks(size);
            prop_assert_eq!(&decode_chunks(stream.api_format, "", chunks), &expected);
        }
    }

    #[test]
    fn truncated_stream_never_yields_a_different_turn(
        stream in generate_stream(),
        length: prop::sample::Index,
    ) {
        let (expected, _) = decode_stream(stream.api_format, &stream.bytes);
        let prefix = &stream.bytes[..length.index(stream.bytes.len())];
        let (response, result) = decode_stream(stream.api_format, prefix);

        let is_truncated = result == Err(RequestError::Truncated);
        prop_assert!(is_truncated || response.turn == expected.turn, "{result:?}");
    }

    #[test]
    fn arbitrary_bytes_are_rejected(bytes in prop::collection::vec(any::<u8>(), 0..300)) {
        for api_format in Wire::ALL {
            let (_, result) = decode_stream(api_format, [b"data: ", &bytes[..]].concat());
            prop_assert!(result.is_err());

            let (_, result) = decode_chunks(api_format, "application/json", bytes.chunks(7));
            prop_assert!(result.is_err());
        }
    }

    #[test]
    fn malformed_events_yield_an_error_or_a_turn_with_unique_ids(
        stream in generate_stream(),
        mut countdown in 1..120usize,
        replacement in generate_keyword_json(),
    ) {
        let mut events: Vec<Value> = str::from_utf8(&stream.bytes)
            .unwrap()
            .lines()
            .filter_map(|line| line.strip_prefix("data: "))
            .filter_map(|data| serde_json::from_str(data).ok())
            .collect();
        for event in &mut events {
            replace_nth_node(event, &mut countdown, &replacement);
        }

        let (mut response, result) = decode_stream(stream.api_format, format_events(events));
        let mut used_ids = HashSet::new();
        response.turn.make_ids_unique(&mut used_ids);

        prop_assert_eq!(used_ids.len(), response.turn.calls.len());
        prop_assert!(result.is_err() || response.finish_reason.is_some());
    }
}
