//! The nesting limit for JSON. serde_json serializes any depth but parses only 128 levels, so a
//! stored value must reserve some levels for its enclosing record.

use serde_json::Value;

/// Maximum depth of arrays and objects in a value from a model or a template.
pub const MAX_NESTING: usize = 100;

/// True if `value` has more than [`MAX_NESTING`] levels.
pub fn is_too_deep(value: &Value) -> bool {
    exceeds_depth(value, MAX_NESTING)
}

fn exceeds_depth(value: &Value, max_depth: usize) -> bool {
    match value {
        Value::Array(items) => {
            max_depth == 0 || items.iter().any(|item| exceeds_depth(item, max_depth - 1))
        }
        Value::Object(fields) => {
            max_depth == 0
                || fields
                    .values()
                    .any(|field| exceeds_depth(field, max_depth - 1))
        }
        _ => false,
    }
}
