//! A JSON tree that borrows its contents, so that encoding a request does not copy the history.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::Value;

/// A JSON value that borrows its strings and subtrees.
pub(crate) enum BorrowedJson<'a> {
    String(&'a str),
    Value(Cow<'a, Value>),
    Array(Vec<BorrowedJson<'a>>),
    Object(Vec<(&'a str, BorrowedJson<'a>)>),
}

/// Builds a [`BorrowedJson::Object`] from `"key": value` pairs.
macro_rules! object {
    ($($key:literal: $value:expr),+ $(,)?) => {
        BorrowedJson::Object(vec![$(($key, BorrowedJson::from($value))),+])
    };
}
pub(super) use object;

impl<'a> BorrowedJson<'a> {
    /// Appends a field if `self` is an object.
    pub fn push_field(&mut self, key: &'a str, value: impl Into<Self>) {
        if let Self::Object(fields) = self {
            fields.push((key, value.into()));
        }
    }
}

impl Serialize for BorrowedJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::String(text) => serializer.serialize_str(text),
            Self::Value(value) => value.serialize(serializer),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

impl<'a> From<&'a str> for BorrowedJson<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text)
    }
}

impl<'a> From<&'a String> for BorrowedJson<'a> {
    fn from(text: &'a String) -> Self {
        Self::String(text)
    }
}

impl<'a> From<&'a Value> for BorrowedJson<'a> {
    fn from(value: &'a Value) -> Self {
        Self::Value(Cow::Borrowed(value))
    }
}

impl From<Value> for BorrowedJson<'_> {
    fn from(value: Value) -> Self {
        Self::Value(Cow::Owned(value))
    }
}

impl From<Vec<Self>> for BorrowedJson<'_> {
    fn from(items: Vec<Self>) -> Self {
        Self::Array(items)
    }
}
