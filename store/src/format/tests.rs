use depute_actors::Change;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::fuzz::{TARGETS, decode_inline_record};
use super::primitives::encode_value;
use super::v2::{Envelope, Kind, MARKER};
use crate::error::StoreError;

fn build_record_bytes(kind: Kind, version: u16, body: &Value) -> Vec<u8> {
    let envelope = Envelope {
        kind,
        version,
        run: 1,
        attempt: 1,
        at: 1,
    };
    let body = rmp_serde::to_vec_named(body).unwrap();
    [vec![MARKER], encode_value(&envelope), body].concat()
}

#[test]
fn unknown_field_is_ignored() {
    let body = json!({"request": 7, "reason": {"text": "later"}, "approved": true});
    let record =
        decode_inline_record(&build_record_bytes(Kind::APPROVAL_RESOLVED, 1, &body)).unwrap();

    let expected_change = Change::Answered {
        request: 7,
        approved: true,
    };
    assert_eq!(record.unwrap().change, expected_change);
}

#[test]
fn unknown_kind_is_skipped() {
    let bytes = build_record_bytes(Kind(900), 1, &json!({"text": "later"}));
    assert_eq!(decode_inline_record(&bytes).unwrap(), None);
}

#[test]
fn newer_body_version_is_refused() {
    let bytes = build_record_bytes(
        Kind::APPROVAL_RESOLVED,
        2,
        &json!({"request": 7, "approved": true}),
    );
    let result = decode_inline_record(&bytes);
    assert!(matches!(result, Err(StoreError::NewerRecord(2))));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 5_000,
        ..Default::default()
    })]

    #[test]
    fn format_1_record_with_corrupt_length_is_rejected(length in 1u64 << 32..) {
        let activity_record = [&[1, 1, 0, 3][..], &encode_value(&length)].concat();
        prop_assert!(decode_inline_record(&activity_record).is_err());
    }

    /// Small byte values are valid tags and lengths, so they exercise more of the decoders.
    #[test]
    fn arbitrary_bytes_fail_to_decode_or_round_trip(
        kind in 0..14u16,
        bytes in prop::collection::vec(
            prop_oneof![4 => 0..4u8, 2 => 0..12u8, 2 => 0x80..0xa4u8, 1 => any::<u8>()],
            0..64,
        )
    ) {
        let mut envelope = build_record_bytes(Kind(kind), 1, &Value::Null);
        envelope.pop();

        let (_, check_invariants) = TARGETS[0];
        check_invariants(&bytes);
        check_invariants(&[envelope, bytes].concat());
    }
}
