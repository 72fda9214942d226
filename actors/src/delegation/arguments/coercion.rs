//! Type coercion for JSON values that a model generated.

use serde_json::{Map, Value};

use crate::domain::{Code, Error, Result};
use crate::text::truncate_to_line;

/// The maximum length of a list argument, such as `tasks` or `logical_run_ids`.
const MAX_LIST_LENGTH: usize = 1_000;

pub(super) type JsonObject = Map<String, Value>;

/// Builds an `INVALID_SUBAGENT_SPEC` error.
pub(in crate::delegation) fn build_argument_error(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidSubagentSpec, message)
}

pub(super) fn build_type_error(name: &str, expected: &str, actual: &Value) -> Error {
    let actual = truncate_to_line(&actual.to_string(), 80);
    build_argument_error(format!("{name} must be {expected}, not {actual}."))
}

/// Decodes a string that contains a JSON array or object. Returns any other `value` unchanged.
pub(super) fn decode_nested_json(value: Value) -> Value {
    if let Some(text) = value.as_str()
        && let Ok(decoded @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(text)
    {
        return decoded;
    }
    value
}

/// Coerces `value` to an object, and removes its blank fields. Models that must emit every key set
/// the unused ones to null or to an empty value.
pub(super) fn coerce_object(name: &str, value: Value) -> Result<JsonObject> {
    match decode_nested_json(value) {
        Value::Object(mut fields) => {
            fields.retain(|_, value| !is_blank(value));
            Ok(fields)
        }
        other => Err(build_type_error(name, "a JSON object", &other)),
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => value.is_null(),
    }
}

/// Coerces `value` to a list. A single item becomes a list of length 1.
pub(super) fn coerce_list(name: &str, value: Value) -> Result<Vec<Value>> {
    match decode_nested_json(value) {
        Value::Array(items) if items.len() > MAX_LIST_LENGTH => Err(build_argument_error(format!(
            "{name} has {} entries, over the limit of {MAX_LIST_LENGTH}. Use several calls.",
            items.len()
        ))),
        Value::Array(items) => Ok(items),
        Value::String(text) if text.trim_start().starts_with('[') => {
            Err(build_type_error(name, "a list in valid JSON", &text.into()))
        }
        item => Ok(vec![item]),
    }
}

/// Returns the string in `value` without surrounding whitespace.
pub(super) fn coerce_string(name: &str, value: Value) -> Result<String> {
    match value.as_str() {
        Some(text) => Ok(text.trim().to_owned()),
        None => Err(build_type_error(name, "a string", &value)),
    }
}

/// Removes the optional string field `name` from `fields`.
pub(super) fn take_string(fields: &mut JsonObject, name: &str) -> Result<Option<String>> {
    fields
        .shift_remove(name)
        .map(|value| coerce_string(name, value))
        .transpose()
}

/// Removes the optional field `name`, a non-negative number or numeric string, from `fields`.
pub(super) fn take_number(fields: &mut JsonObject, name: &str) -> Result<Option<f64>> {
    let Some(value) = fields.shift_remove(name) else {
        return Ok(None);
    };

    let number = match &value {
        Value::String(text) => text.trim().parse().ok(),
        _ => value.as_f64(),
    };
    match number {
        Some(number) if number >= 0.0 => Ok(Some(number)),
        _ => Err(build_type_error(name, "a number, 0 or more", &value)),
    }
}
