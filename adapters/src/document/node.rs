//! The value tree of a YAML, JSON or TOML file.

use std::sync::Arc;

use serde_json::{Number, Value};

/// Approximate memory of one node, excluding its text.
const NODE_OVERHEAD_BYTES: usize = 32;

/// A value with its line number. Clones share their content, so a YAML alias is not copied.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// The one-based line number.
    pub line: usize,
    pub kind: NodeKind,
    /// Approximate size with every alias expanded.
    pub expanded_bytes: usize,
    pub depth: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum NodeKind {
    Null,
    /// A quoted or block scalar.
    Text(Arc<str>),
    /// An unquoted scalar. Its type depends on its key: `007` is a valid task key.
    Unquoted(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

/// A key and value of a map.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Arc<str>,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn new(line: usize, kind: NodeKind) -> Self {
        let content_bytes = match &kind {
            NodeKind::Null => 0,
            NodeKind::Text(text) | NodeKind::Unquoted(text) => text.len(),
            NodeKind::List(items) => items.iter().map(|item| item.expanded_bytes).sum(),
            NodeKind::Map(entries) => entries
                .iter()
                .map(|entry| entry.key.len() + entry.value.expanded_bytes)
                .sum(),
        };
        let depth = match &kind {
            NodeKind::Null | NodeKind::Text(_) | NodeKind::Unquoted(_) => 0,
            NodeKind::List(items) => 1 + items.iter().map(|item| item.depth).max().unwrap_or(0),
            NodeKind::Map(entries) => {
                1 + entries
                    .iter()
                    .map(|entry| entry.value.depth)
                    .max()
                    .unwrap_or(0)
            }
        };
        Self {
            line,
            kind,
            expanded_bytes: content_bytes + NODE_OVERHEAD_BYTES,
            depth,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, NodeKind::Null)
    }

    /// Returns the source text of a scalar.
    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Text(text) | NodeKind::Unquoted(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the value of an unquoted `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        match &self.kind {
            NodeKind::Unquoted(text) if matches!(&**text, "true" | "True" | "TRUE") => Some(true),
            NodeKind::Unquoted(text) if matches!(&**text, "false" | "False" | "FALSE") => {
                Some(false)
            }
            _ => None,
        }
    }

    /// Returns the items of a list. Null has no items, and any other value is a list of one.
    pub fn as_items(&self) -> &[Node] {
        match &self.kind {
            NodeKind::Null => &[],
            NodeKind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Returns the entries of a map. Any other value has none.
    pub fn as_entries(&self) -> &[Entry] {
        if let NodeKind::Map(entries) = &self.kind {
            entries
        } else {
            &[]
        }
    }

    /// Converts to JSON for use in a prompt. A number that would not round-trip, such as the
    /// version `3.10`, stays a string.
    pub fn to_template_value(&self) -> Value {
        match &self.kind {
            NodeKind::List(items) => items.iter().map(Self::to_template_value).collect(),
            NodeKind::Map(entries) => entries
                .iter()
                .map(|entry| (&*entry.key, entry.value.to_template_value()))
                .collect(),
            _ => match (self.to_json(), self.as_str()) {
                (Value::Number(number), Some(source)) if number.to_string() != source => {
                    source.into()
                }
                (value, _) => value,
            },
        }
    }

    /// Converts to JSON. Only JSON's number syntax gives a number, so `007` and `1_000` are
    /// strings.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            NodeKind::Null => Value::Null,
            NodeKind::Unquoted(_) if let Some(boolean) = self.as_bool() => Value::Bool(boolean),
            NodeKind::Unquoted(text) if let Some(number) = parse_exact_number(text) => {
                Value::Number(number)
            }
            NodeKind::Text(text) | NodeKind::Unquoted(text) => Value::from(&**text),
            NodeKind::List(items) => items.iter().map(Self::to_json).collect(),
            NodeKind::Map(entries) => entries
                .iter()
                .map(|entry| (&*entry.key, entry.value.to_json()))
                .collect(),
        }
    }
}

/// Parses a JSON number. A float needs a decimal point or a signed exponent, because a long id or a
/// commit hash such as `1234e56` would lose digits as a float.
fn parse_exact_number(text: &str) -> Option<Number> {
    let number: Number = text.parse().ok()?;
    let is_exact = !number.is_f64() || text.contains(['.', '+']) || text[1..].contains('-');
    is_exact.then_some(number)
}

impl Entry {
    /// Wraps a file's root value, so that it can be read like the value of a key.
    pub fn from_root(value: Node) -> Self {
        Self {
            key: "the file".into(),
            line: value.line,
            value,
        }
    }
}
