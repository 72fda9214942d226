//! A structure-aware mutator. Almost every byte-level mutation breaks the syntax, so libFuzzer
//! alone rarely produces a value of the wrong type or size.

use std::ops::Range;

use fastrand::Rng;

const EDGE_CASE_VALUES: &[&str] = &[
    "null",
    "true",
    "0",
    "-1",
    "0.1",
    "1e308",
    "65536",
    "99999999",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    r#""""#,
    r#""é\n""#,
    "[]",
    "{}",
    "[0]",
];

/// The exclusive upper bound on the number of arrays in which a value is nested.
const NESTING_DEPTH_LIMIT: usize = 140;

/// Replaces one word, string or bracketed value in the first `size` bytes of `buffer`.
///
/// Returns the new size, or `None` if no value was found or the result exceeds `max_size`.
pub fn replace_value(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> Option<usize> {
    let mut rng = Rng::with_seed(seed.into());
    let input = &buffer[..size];
    let range = choose_value(input, &mut rng)?;

    let replacement = match rng.u8(..16) {
        0 => {
            let depth = rng.usize(1..NESTING_DEPTH_LIMIT);
            let value = &input[range.clone()];
            [&b"[".repeat(depth), value, &b"]".repeat(depth)].concat()
        }
        1..8 => input[choose_value(input, &mut rng)?].to_vec(),
        _ => rng.choice(EDGE_CASE_VALUES)?.as_bytes().to_vec(),
    };

    let output = [&input[..range.start], &replacement, &input[range.end..]].concat();
    if output.len() > max_size {
        return None;
    }
    buffer.get_mut(..output.len())?.copy_from_slice(&output);
    Some(output.len())
}

/// Returns the byte range of a random value in `input`.
fn choose_value(input: &[u8], rng: &mut Rng) -> Option<Range<usize>> {
    let start_offsets: Vec<_> = (1..input.len())
        .filter(|&offset| is_value_start(input[offset - 1], input[offset]))
        .collect();
    let start = rng.choice(start_offsets)?;
    let length = measure_value(&input[start..])?;
    Some(start..start + length)
}

fn is_value_start(previous_byte: u8, byte: u8) -> bool {
    b" :,=([{".contains(&previous_byte) && (is_word_byte(byte) || b"\"[{".contains(&byte))
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Returns the length of the value at the start of `input`, or `None` if it is unterminated.
fn measure_value(input: &[u8]) -> Option<usize> {
    match input[0] {
        b'"' => {
            let content_length = input[1..].iter().position(|&byte| byte == b'"')?;
            Some(content_length + 2)
        }
        b'[' | b'{' => {
            let mut depth = 0;
            for (offset, byte) in input.iter().enumerate() {
                match byte {
                    b'[' | b'{' => depth += 1,
                    b']' | b'}' => depth -= 1,
                    _ => {}
                }
                if depth == 0 {
                    return Some(offset + 1);
                }
            }
            None
        }
        _ => Some(input.iter().take_while(|&&byte| is_word_byte(byte)).count()),
    }
}
