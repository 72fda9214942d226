//! A hash whose values can be stored.
//!
//! The standard library's `DefaultHasher` and `Hash` implementations may change with each Rust
//! release. This is SipHash-1-3 with a zero key, which has the values that format 1 stores contain.

const INITIAL_STATE: [u64; 4] = [
    0x736f_6d65_7073_6575,
    0x646f_7261_6e64_6f6d,
    0x6c79_6765_6e65_7261,
    0x7465_6462_7974_6573,
];

/// Hashes `bytes`. The result is the same in every build and on every platform.
pub(crate) fn compute_stable_hash(bytes: &[u8]) -> u64 {
    let (words, remainder) = bytes.as_chunks::<8>();
    let mut last_word = [0; 8];
    last_word[..remainder.len()].copy_from_slice(remainder);
    last_word[7] = bytes.len() as u8;

    let mut state = INITIAL_STATE;
    for word in words.iter().chain([&last_word]) {
        let word = u64::from_le_bytes(*word);
        state[3] ^= word;
        state = apply_round(state);
        state[0] ^= word;
    }

    state[2] ^= 0xff;
    for _ in 0..3 {
        state = apply_round(state);
    }
    state[0] ^ state[1] ^ state[2] ^ state[3]
}

fn apply_round([mut v0, mut v1, mut v2, mut v3]: [u64; 4]) -> [u64; 4] {
    v0 = v0.wrapping_add(v1);
    v1 = v1.rotate_left(13) ^ v0;
    v0 = v0.rotate_left(32);
    v2 = v2.wrapping_add(v3);
    v3 = v3.rotate_left(16) ^ v2;

    v0 = v0.wrapping_add(v3);
    v3 = v3.rotate_left(21) ^ v0;
    v2 = v2.wrapping_add(v1);
    v1 = v1.rotate_left(17) ^ v2;
    v2 = v2.rotate_left(32);
    [v0, v1, v2, v3]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_matches_siphash_1_3() {
        for (text, expected) in [
            ("", 0xd1fb_a762_150c_532c),
            ("a", 0x4074_48d2_b89b_1813),
            ("12345678", 0x3489_9824_3056_0a87),
            ("The quick brown fox", 0x975e_4107_1456_8333),
        ] {
            assert_eq!(compute_stable_hash(text.as_bytes()), expected, "{text:?}");
        }
    }
}
