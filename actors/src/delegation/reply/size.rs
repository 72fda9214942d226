//! Measures and truncates values by their serialized JSON size.

use serde_json::Value;

/// Returns the serialized size of `value` in bytes.
pub(super) fn measure_json(value: &Value) -> usize {
    value.to_string().len()
}

/// Returns the serialized size of an array element in bytes, including its separator.
pub(super) fn measure_element(element: &Value) -> usize {
    measure_json(element) + 1
}

/// Returns an upper bound on the size of `character` in a JSON string, in bytes.
pub(super) fn measure_escaped_char(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        ..' ' => 6,
        _ => character.len_utf8(),
    }
}

/// Returns the longest prefix of `text` whose escaped size is at most `max_bytes`.
pub(super) fn truncate_escaped_text(text: &str, max_bytes: usize) -> &str {
    let mut total_bytes = 0;
    for (index, character) in text.char_indices() {
        total_bytes += measure_escaped_char(character);
        if total_bytes > max_bytes {
            return &text[..index];
        }
    }
    text
}

/// Collects the longest prefix of `elements` whose serialized size is at most `max_bytes`.
pub(super) fn truncate_elements(
    elements: impl Iterator<Item = Value>,
    max_bytes: usize,
) -> Vec<Value> {
    let mut total_bytes = 0;
    let mut prefix = Vec::new();
    for element in elements {
        total_bytes += measure_element(&element);
        if total_bytes > max_bytes {
            break;
        }
        prefix.push(element);
    }
    prefix
}
