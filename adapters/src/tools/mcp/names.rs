//! The names of MCP tools, which have the form `mcp__SERVER__TOOL`.

use std::collections::HashSet;

use depute_actors::Policy;

/// The longest tool name that every provider accepts.
const MAX_NAME_BYTES: usize = 64;

/// Splits the name of an MCP tool into its server and tool parts. Returns `None` for other names.
pub(crate) fn split_mcp_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("mcp__")?
        .split_once("__")
        .filter(|(server, tool)| !server.is_empty() && !tool.is_empty())
}

pub(super) fn format_tool_prefix(server_name: &str) -> String {
    format!("mcp__{}__", sanitize_name(server_name))
}

/// Returns a name that providers accept and that is not in `used_names`, and adds it to that set.
/// A duplicate gets the suffix `_2`, `_3` and so on.
pub(super) fn allocate_tool_name(
    prefix: &str,
    remote_name: &str,
    used_names: &mut HashSet<String>,
) -> String {
    let full_name = format!("{prefix}{}", sanitize_name(remote_name));
    let mut suffix = String::new();
    let mut duplicate_number = 1;

    loop {
        let stem_length = full_name.len().min(MAX_NAME_BYTES - suffix.len());
        let name = format!("{}{suffix}", &full_name[..stem_length]);
        if used_names.insert(name.clone()) {
            return name;
        }

        duplicate_number += 1;
        suffix = format!("_{duplicate_number}");
    }
}

/// Returns true if `policy` may offer a tool whose name starts with `prefix`. Otherwise, the
/// server with that prefix does not need to start.
pub(super) fn may_offer_prefix(policy: &Policy, prefix: &str) -> bool {
    let matches_all_tools = |pattern: &String| {
        pattern
            .strip_suffix('*')
            .is_some_and(|pattern_prefix| prefix.starts_with(pattern_prefix))
    };
    let matches_any_tool =
        |pattern: &String| pattern.starts_with(prefix) || matches_all_tools(pattern);

    let is_allowed = policy
        .tool_lists
        .iter()
        .all(|tool_list| tool_list.iter().any(matches_any_tool));
    is_allowed && !policy.disallowed_tools.iter().any(matches_all_tools)
}

/// Replaces every character outside `A-Za-z0-9-` with `_`.
fn sanitize_name(name: &str) -> String {
    let is_invalid = |character: char| !character.is_ascii_alphanumeric() && character != '-';
    name.replace(is_invalid, "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tool_names_are_sanitized_truncated_and_unique() {
        let prefix = format_tool_prefix("my docs");
        let long_name = "x".repeat(80);
        let mut used_names = HashSet::new();

        let names = ["a.b", "a/b", "get-文", &long_name, &long_name]
            .map(|remote_name| allocate_tool_name(&prefix, remote_name, &mut used_names));

        assert_eq!(
            names[..3],
            [
                "mcp__my_docs__a_b",
                "mcp__my_docs__a_b_2",
                "mcp__my_docs__get-_"
            ]
        );
        assert_eq!(names[3].len(), 64);
        assert_eq!(names[4].len(), 64);
        assert_eq!(used_names.len(), 5);
    }

    #[test]
    fn server_is_required_only_if_policy_may_offer_its_tools() {
        for (allowed, disallowed, expected) in [
            ("mcp__docs__search", "", true),
            ("mcp__*", "mcp__docs__search", true),
            ("read_file", "", false),
            ("mcp__other__*", "", false),
            ("*", "mcp__docs__*", false),
        ] {
            let policy = Policy {
                tool_lists: vec![vec![allowed.into()]],
                disallowed_tools: vec![disallowed.into()],
                ..Policy::default()
            };

            let is_required = may_offer_prefix(&policy, &format_tool_prefix("docs"));
            assert_eq!(is_required, expected, "{allowed} {disallowed}");
        }
    }
}
