//! Translates Claude Code's tool names to depute's. An entry with no exact equivalent grants less,
//! never more.

use std::sync::LazyLock;

use depute_actors::text::compile_regex;
use indexmap::IndexSet;
use regex::Regex;

use crate::document::quote_name;

/// Pairs of a Claude Code tool name and the equivalent depute tool name.
const TOOL_NAMES: &[(&str, &str)] = &[
    ("Read", "read_file"),
    ("Write", "write_file"),
    ("Edit", "edit_file"),
    ("MultiEdit", "edit_file"),
    ("Glob", "glob"),
    ("LS", "glob"),
    ("Grep", "grep"),
    ("Bash", "shell"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "web_search"),
];
/// Values of `tools` that allow every tool.
const ALL_TOOLS_VALUES: [&str; 5] = ["", "*", "all", "all tools", "inherit"];

/// One entry of a tool list, such as `Read` or `Bash(git diff:*)`.
struct ToolEntry<'a> {
    source: &'a str,
    tool: String,
    /// True if the entry covers only some uses of `tool`, which depute cannot enforce.
    is_scoped: bool,
}

/// Returns the tools that the `tools` field grants, or `None` for all tools. Each ignored entry
/// adds a line to `notes`.
pub(crate) fn parse_allowed_tools(
    values: &[String],
    notes: &mut Vec<String>,
) -> Option<Vec<String>> {
    if let [value] = values
        && ALL_TOOLS_VALUES.contains(&value.trim().to_lowercase().as_str())
    {
        return None;
    }

    // The values are joined because YAML splits `[Bash(a, Write)]` at the comma.
    let list = values.join(", ");
    let mut tools = IndexSet::new();
    for entry in parse_entries(&list) {
        if entry.is_scoped {
            notes.push(format!(
                "{} is ignored, because scoped access to `{}` is not supported.",
                quote_name(entry.source),
                entry.tool
            ));
        } else {
            tools.insert(entry.tool);
        }
    }
    Some(tools.into_iter().collect())
}

/// Returns the tools that `disallowedTools` removes. A scoped or misspelled entry removes the whole
/// tool.
pub(crate) fn parse_disallowed_tools(values: &[String]) -> Vec<String> {
    let tools: IndexSet<_> = values
        .iter()
        .flat_map(|list| parse_entries(list))
        .map(|entry| find_similar_tool(&entry.tool).map_or(entry.tool, str::to_owned))
        .collect();
    tools.into_iter().collect()
}

/// Returns the depute tool for which either name is within one edit of `name`.
fn find_similar_tool(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let is_similar = |candidate: &str| {
        candidate.len() > 2 && strsim::osa_distance(&name, &candidate.to_lowercase()) <= 1
    };
    TOOL_NAMES
        .iter()
        .find(|(claude_name, depute_name)| is_similar(claude_name) || is_similar(depute_name))
        .map(|(_, depute_name)| *depute_name)
}

fn parse_entries(list: &str) -> impl Iterator<Item = ToolEntry<'_>> {
    // A parenthesized scope is consumed whole, to the end of the list if it is unclosed, so that no
    // word inside it is parsed as a tool.
    static ENTRY_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r#"(?s)([\w*][\w*.:-]*)\s*(\((?:[^()]|\([^()]*\))*\)|\(.*)?"#)
    });

    ENTRY_PATTERN.captures_iter(list).map(|captures| {
        let name = &captures[1];
        let has_scope = captures
            .get(2)
            .is_some_and(|scope| !matches!(scope.as_str(), "(*)" | "(**)"));
        let (name, has_inner_pattern) = match name.split_once(['*', ':']) {
            Some((prefix, _)) if name[prefix.len()..].starts_with(':') => (prefix, true),
            Some((prefix, suffix)) => (&name[..=prefix.len()], !suffix.is_empty()),
            None => (name, false),
        };
        ToolEntry {
            source: captures.get_match().as_str().trim(),
            tool: translate_tool_name(name),
            is_scoped: has_scope || has_inner_pattern,
        }
    })
}

/// Translates a Claude Code tool name. An unknown `name`, such as that of a depute tool or a host's
/// tool, is returned unchanged.
fn translate_tool_name(name: &str) -> String {
    if let Some(server) = name.strip_prefix("mcp__")
        && !server.contains("__")
        && !server.ends_with('*')
    {
        return format!("{name}__*");
    }
    TOOL_NAMES
        .iter()
        .find(|(claude_name, _)| claude_name.eq_ignore_ascii_case(name))
        .map_or(name, |(_, depute_name)| depute_name)
        .to_owned()
}

/// Returns the depute tool that `name` misspells, or the equivalent of Claude Code's tool `name`.
pub fn suggest_tool_name(name: &str) -> Option<String> {
    if name.ends_with('*') {
        return None;
    }

    let similar_tool = TOOL_NAMES
        .iter()
        .map(|(_, depute_name)| *depute_name)
        .find(|tool| strsim::osa_distance(name, tool) <= 1);
    let suggestion = similar_tool.map_or_else(|| translate_tool_name(name), str::to_owned);
    (suggestion != name).then_some(suggestion)
}
