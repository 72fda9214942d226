//! Helpers for parsing and editing JSON whose shape is not guaranteed.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::error::RequestError;

/// A deserialized string that borrows from the input unless it contains escapes. Serde always
/// copies a plain `Cow` inside an `Option`.
#[derive(Default, Deserialize)]
pub(super) struct BorrowedStr<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Deserializes `json`, and reports a failure as a malformed response.
pub(super) fn parse_json<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, RequestError> {
    serde_json::from_str(json).map_err(|error| RequestError::Malformed(error.to_string()))
}

/// Deserializes `field`, or `default_json` if the field is absent.
pub(super) fn parse_field_or<'a, T: Deserialize<'a>>(
    field: Option<&'a RawValue>,
    default_json: &'a str,
) -> Result<T, RequestError> {
    parse_json(field.map_or(default_json, RawValue::get))
}

/// Returns the string in `value`, or an empty string if it has another type.
pub(crate) fn as_str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the array in `value`, or an empty slice if it has another type.
pub(crate) fn as_array_or_empty(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Appends `suffix` to the string `object[field]`. A field that is not a string is replaced.
pub(super) fn append_to_field(object: &mut Value, field: &str, suffix: &str) {
    if let Some(Value::String(text)) = object.get_mut(field) {
        text.push_str(suffix);
    } else if let Some(fields) = object.as_object_mut() {
        fields.insert(field.to_owned(), suffix.into());
    }
}

/// Returns `field` of each of `values` that is an object, inserting null where it is missing.
pub(super) fn collect_fields_mut<'a>(
    values: impl Iterator<Item = &'a mut Value>,
    field: &str,
) -> Vec<&'a mut Value> {
    values
        .filter_map(Value::as_object_mut)
        .map(|object| object.entry(field).or_insert(Value::Null))
        .collect()
}
