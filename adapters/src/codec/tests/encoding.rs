//! Tests of request encoding and of the journal representation of a turn.

use serde_json::{Map, json};

use crate::codec::{
    Conversation, Dialect, EncodeOptions, FunctionCall, Message, RawTurn, StopReason, Turn, Wire,
    encode_request,
};

#[test]
fn corrupt_raw_turn_falls_back_to_text_and_calls() {
    let options = EncodeOptions {
        model: "m",
        dialect: &Dialect {
            requires_reasoning_content: true,
            ..Dialect::STANDARD
        },
        max_output_tokens: None,
        has_hosted_search: false,
        extra_body: &Map::new(),
    };

    for api_format in Wire::ALL {
        let encode_turn = |raw_turn| {
            let turn = Turn {
                calls: vec![FunctionCall::default()],
                raw: raw_turn,
                ..Turn::default()
            };
            let conversation = Conversation {
                messages: vec![Message::Assistant(turn)],
                ..Conversation::default()
            };
            encode_request(api_format, &conversation, &options)
        };
        let corrupt_turn = RawTurn {
            api_format,
            items: vec![json!([0])],
        };

        assert_eq!(encode_turn(Some(corrupt_turn)), encode_turn(None));
    }
}

#[test]
fn turn_serializes_with_stored_field_names() {
    let turn = Turn {
        text: "text".into(),
        calls: vec![FunctionCall::default()],
        stop_reason: StopReason::TokenLimit,
        raw: Some(RawTurn {
            api_format: Wire::Chat,
            items: Vec::new(),
        }),
    };
    let expected = json!({
        "text": "text",
        "calls": [{"id": "", "name": "", "arguments": ""}],
        "stop": "cut_off",
        "original": {"wire": "chat", "items": []},
    });

    assert_eq!(json!(turn), expected);
}
