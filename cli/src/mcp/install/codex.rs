//! Edits Codex's `config.toml`.

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, TomlError, value};

use super::server_entry::{SERVER_NAME, ServerEntry, TOOL_TIMEOUT_SECONDS};

/// Returns `text` with `entry` merged into `mcp_servers.depute`.
pub fn add_server(text: &str, entry: &ServerEntry) -> Result<String, String> {
    let mut document: DocumentMut = text
        .parse()
        .map_err(|error| describe_parse_error(text, &error))?;

    let mut implicit_table = Table::new();
    implicit_table.set_implicit(true);
    let servers_item = document
        .entry("mcp_servers")
        .or_insert(implicit_table.into());

    let empty_table = if servers_item.is_inline_table() {
        value(InlineTable::new())
    } else {
        Table::new().into()
    };
    let servers = require_table(servers_item, "mcp_servers")?;
    let server_item = servers.entry(SERVER_NAME).or_insert(empty_table);

    merge_entry(require_table(server_item, "mcp_servers.depute")?, entry)?;
    Ok(document.to_string())
}

/// Describes `error` by line number. Its `Display` quotes the line, which may contain an API key.
fn describe_parse_error(text: &str, error: &TomlError) -> String {
    let offset = error.span().unwrap_or_default().start;
    let line_number = 1 + text
        .bytes()
        .take(offset)
        .filter(|byte| *byte == b'\n')
        .count();

    format!(
        "the file is not valid TOML (line {line_number}: {})",
        error.message()
    )
}

/// Merges `entry` into `server`, and preserves the keys that the user added or changed.
fn merge_entry(server: &mut dyn TableLike, entry: &ServerEntry) -> Result<(), String> {
    set_string(server, "command", &entry.command);

    let arguments = server.get("args").and_then(Item::as_array);
    if !arguments.is_some_and(|arguments| contains_string(arguments, "mcp")) {
        server.insert("args", value(Array::from_iter(["mcp"])));
    }

    server
        .entry("tool_timeout_sec")
        .or_insert(value(TOOL_TIMEOUT_SECONDS));
    server
        .entry("supports_parallel_tool_calls")
        .or_insert(value(true));

    // Without `default_tools_approval_mode`, every call fails when Codex cannot prompt for
    // approval. depute's permission profile still restricts the children.
    server
        .entry("default_tools_approval_mode")
        .or_insert(value("approve"));

    let variable_names = server
        .entry("env_vars")
        .or_insert(value(Array::new()))
        .as_array_mut()
        .ok_or("mcp_servers.depute.env_vars is not an array")?;
    for name in &entry.forwarded_variables {
        if !contains_string(variable_names, name) {
            variable_names.push(name);
        }
    }

    for (name, path) in &entry.path_variables {
        let variables_item = server.entry("env").or_insert(value(InlineTable::new()));
        let variables = require_table(variables_item, "mcp_servers.depute.env")?;
        set_string(variables, name, path);
    }

    Ok(())
}

/// Returns `item` as a table. `key_path` is the name in the error message.
fn require_table<'a>(item: &'a mut Item, key_path: &str) -> Result<&'a mut dyn TableLike, String> {
    item.as_table_like_mut()
        .ok_or_else(|| format!("{key_path} is not a table"))
}

fn contains_string(array: &Array, text: &str) -> bool {
    array.iter().any(|element| element.as_str() == Some(text))
}

/// Sets `key` to `text`, and preserves the comments around an existing value.
fn set_string(table: &mut dyn TableLike, key: &str, text: &str) {
    let Some(existing_value) = table.get_mut(key).and_then(Item::as_value_mut) else {
        table.insert(key, value(text));
        return;
    };

    let decor = existing_value.decor().clone();
    *existing_value = text.into();
    *existing_value.decor_mut() = decor;
}
