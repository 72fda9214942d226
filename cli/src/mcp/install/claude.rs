//! Edits Claude Code's `.claude.json`.
//!
//! The file contains unrelated state, so the entry is spliced into the text and every other byte is
//! preserved. A syntax-tree editor is not sufficient: jsonc-parser reformats a single-line object
//! when it inserts a property.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::server_entry::{SERVER_NAME, ServerEntry, TOOL_TIMEOUT_SECONDS};

const SERVERS_KEY: &str = "mcpServers";

/// Returns `text` with `entry` merged into `mcpServers.depute`.
pub fn add_server(text: &str, entry: &ServerEntry) -> Result<String, String> {
    let text = if text.trim().is_empty() { "{}\n" } else { text };
    let root_value = serde_json::from_str(text)
        .map_err(|error| format!("the file is not valid JSON ({error})"))?;
    let root = RawObject::parse(root_value, "the top-level value", 0)?;

    let Some(servers_value) = root.properties.get(SERVERS_KEY) else {
        let servers = json!({ SERVER_NAME: merge_entry(Map::new(), entry)? });
        return Ok(root.splice_property(text, SERVERS_KEY, &servers));
    };

    let servers = RawObject::parse(servers_value, SERVERS_KEY, 1)?;
    let existing_entry = match servers.properties.get(SERVER_NAME) {
        Some(value) => serde_json::from_str(value.get())
            .map_err(|_| format!("{SERVERS_KEY}.{SERVER_NAME} is not a JSON object"))?,
        None => Map::new(),
    };

    let merged_entry = merge_entry(existing_entry, entry)?;
    Ok(servers.splice_property(text, SERVER_NAME, &merged_entry))
}

/// Merges `entry` into `properties`, and preserves the properties that the user added or changed.
fn merge_entry(mut properties: Map<String, Value>, entry: &ServerEntry) -> Result<Value, String> {
    properties.insert("type".into(), "stdio".into());
    properties.insert("command".into(), entry.command.clone().into());

    let arguments = properties.get("args").and_then(Value::as_array);
    if !arguments.is_some_and(|arguments| arguments.contains(&json!("mcp"))) {
        properties.insert("args".into(), json!(["mcp"]));
    }

    let Some(variables) = properties.entry("env").or_insert(json!({})).as_object_mut() else {
        return Err(format!(
            "{SERVERS_KEY}.{SERVER_NAME}.env is not a JSON object"
        ));
    };
    for (name, path) in &entry.path_variables {
        variables.insert(name.to_string(), path.clone().into());
    }

    let timeout_ms = TOOL_TIMEOUT_SECONDS * 1_000;
    properties.entry("timeout").or_insert(timeout_ms.into());

    // Without `alwaysLoad`, the model must search for the tools before it can call them.
    properties.entry("alwaysLoad").or_insert(true.into());

    Ok(properties.into())
}

/// A JSON object whose source and property values are substrings of the file's text.
struct RawObject<'a> {
    source: &'a RawValue,
    properties: IndexMap<String, &'a RawValue>,
    /// The nesting depth, which is 0 for the top-level object.
    depth: usize,
}

impl<'a> RawObject<'a> {
    /// Parses `source`. `name` is the key path for the error message.
    fn parse(source: &'a RawValue, name: &str, depth: usize) -> Result<Self, String> {
        let properties = serde_json::from_str(source.get())
            .map_err(|_| format!("{name} is not a JSON object"))?;

        Ok(Self {
            source,
            properties,
            depth,
        })
    }

    /// Returns `text`, which contains this object, with the property `key` set to `value`.
    fn splice_property(&self, text: &str, key: &str, value: &Value) -> String {
        let find_range = |value: &RawValue| {
            text.substr_range(value.get())
                .expect("`value` borrows from `text`")
        };

        let object_line_start = format!("\n{}", "  ".repeat(self.depth));
        let property_line_start = format!("{object_line_start}  ");
        let value_text = format!("{value:#}").replace('\n', &property_line_start);
        let property_text = format!("{property_line_start}{key:?}: {value_text}");

        if let Some(old_value) = self.properties.get(key) {
            let range = find_range(old_value);
            return [&text[..range.start], &value_text, &text[range.end..]].concat();
        }

        match self
            .properties
            .values()
            .map(|value| find_range(value).end)
            .max()
        {
            Some(offset) => [&text[..offset], ",", &property_text, &text[offset..]].concat(),
            None => {
                let range = find_range(self.source);
                let object_text = format!("{{{property_text}{object_line_start}}}");
                [&text[..range.start], &object_text, &text[range.end..]].concat()
            }
        }
    }
}
