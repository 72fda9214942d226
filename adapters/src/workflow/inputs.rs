//! A workflow's input declarations, and the conversion of the values provided for them.

use depute_actors::Code;
use serde::Serialize;
use serde_json::Value;

use crate::document::{Entry, ErrorReport, NodeKind, parse_boolean};

pub(super) const INPUT_KEYS: &[&str] = &["default", "description", "required"];

/// A parameter of a workflow.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Input {
    /// The key under `inputs`.
    pub name: String,
    /// The `description` in the file.
    pub description: Option<String>,
    /// The default value. A provided value must have the same type.
    pub default: Option<Value>,
    /// True if a value must be provided. Defaults to true if there is no `default`.
    pub required: bool,
    #[serde(skip)]
    pub(super) line: usize,
}

impl Input {
    /// Reads `NAME: { default, description, required }`, or `NAME: DEFAULT`.
    pub(super) fn from_entry(report: &mut ErrorReport, entry: &Entry) -> Self {
        let mut default = None;
        let mut description = None;
        let mut required = None;

        if let NodeKind::Null | NodeKind::Map(_) = entry.value.kind {
            for field in report.read_fields(entry, "an input", INPUT_KEYS) {
                match &*field.key {
                    "default" => default = Some(field.value.to_template_value()),
                    "description" => description = report.read_string(field),
                    _ => required = report.read_boolean(field),
                }
            }
        } else {
            default = Some(entry.value.to_template_value());
        }

        Self {
            name: entry.key.to_string(),
            description,
            required: required.unwrap_or(default.is_none()),
            default,
            line: entry.line,
        }
    }

    /// Returns the value to use if none is provided. For a required input, the value is only a
    /// placeholder for validation; `"1"` is also valid for numeric filters.
    pub(super) fn get_fallback_value(&self) -> Value {
        match &self.default {
            Some(default) => default.clone(),
            None if self.required => "1".into(),
            None => "".into(),
        }
    }

    /// Converts `value` to the type of the default, parsing it if it is a string. The error
    /// describes the expected type.
    pub(super) fn convert_value(&self, value: Value) -> Result<Value, &'static str> {
        let (has_expected_type, expected_type): (fn(&Value) -> bool, _) = match &self.default {
            Some(Value::Number(_)) => (
                Value::is_number,
                "a number with no trailing zero in its fraction, like 3 or 2.5. For text, put the \
                 default in quotes",
            ),
            Some(Value::Bool(_)) => (Value::is_boolean, "true or false"),
            Some(Value::Array(_)) => (
                Value::is_array,
                r#"a list in JSON or YAML, like ["a", "b"]"#,
            ),
            Some(Value::Object(_)) => (Value::is_object, r#"a map in JSON or YAML, like {"a": 1}"#),
            Some(_) => return Ok(value),
            // Jinja treats the string "false" as true, so it is converted to a boolean.
            None => {
                let boolean = value
                    .as_str()
                    .and_then(|text| text.trim().to_lowercase().parse().ok());
                return Ok(boolean.map_or(value, Value::Bool));
            }
        };

        let parsed_value = match value {
            Value::String(text) => parse_boolean(&text)
                .map(Value::Bool)
                .or_else(|| parse_yaml_value(&text)),
            other => Some(other),
        };
        parsed_value.filter(has_expected_type).ok_or(expected_type)
    }
}

fn parse_yaml_value(text: &str) -> Option<Value> {
    let mut report = ErrorReport::new("", Code::InvalidSubagentSpec);
    let root = report.parse_yaml(text).ok()?;
    report.to_result().ok()?;
    Some(root.value.to_template_value())
}
