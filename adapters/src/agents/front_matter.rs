//! A lenient parser for an agent file's front matter. About one real file in ten is not valid YAML.

use std::collections::HashSet;

use depute_actors::Code;

use crate::document::{Entry, ErrorReport, Node, NodeKind};

/// Normalized keys that occur in agent files. Only these end a description, which often contains
/// example lines such as `user: ...`.
const COMMON_KEYS: &[&str] = &[
    "name",
    "description",
    "tools",
    "allowedtools",
    "disallowedtools",
    "model",
    "maxturns",
    "isolation",
    "permissions",
    "permissionmode",
    "mcpservers",
    "hooks",
    "skills",
    "memory",
    "background",
    "effort",
    "color",
];
/// Keys that restrict the child, so that a misspelling must not be ignored.
const RESTRICTION_KEYS: [&str; 5] = ["tools", "disallowedTools", "maxTurns", "isolation", "model"];

/// Lowercases `key` and removes its separators, so that `max_turns` equals `maxTurns`.
pub(super) fn normalize_key(key: &str) -> String {
    key.chars()
        .filter(|character| !"-_".contains(*character))
        .flat_map(char::to_lowercase)
        .collect()
}

/// Returns the restriction key that `normalized_key` equals or misspells.
pub(super) fn find_similar_restriction_key(normalized_key: &str) -> Option<&'static str> {
    // `mode` is a real key of other programs, and one edit away from `model`.
    if normalized_key == "mode" {
        return None;
    }
    RESTRICTION_KEYS.into_iter().find(|key| {
        let max_distance = key.len().min(10) / 5;
        strsim::osa_distance(normalized_key, &key.to_lowercase()) <= max_distance
    })
}

/// Splits `text` into front matter and body. The front matter is padded with newlines, so that its
/// line numbers are those of the file.
pub(crate) fn split_front_matter(text: &str) -> Result<(String, &str), &'static str> {
    let trimmed_text = text.trim_start();
    let (first_line, remainder) = trimmed_text.split_once('\n').unwrap_or((trimmed_text, ""));
    if first_line.trim_end() != "---" {
        return Err(
            "The file has no front matter. Start the file with `---`, `name: ...`, \
                    `description: ...` and `---`.",
        );
    }

    let skipped_line_count = text[..text.len() - remainder.len()].matches('\n').count();
    let mut front_matter = "\n".repeat(skipped_line_count);
    let mut body = remainder;
    for line in remainder.split_inclusive('\n') {
        body = &body[line.len()..];
        if line.trim_end() == "---" {
            return Ok((front_matter, body.trim()));
        }
        front_matter.push_str(line);
    }
    Err("The front matter is not terminated. Add a closing `---` line.")
}

/// Parses every field of `front_matter`, including duplicates.
pub(super) fn parse_fields(front_matter: &str) -> Vec<Entry> {
    let yaml_fields = parse_yaml_fields(front_matter).unwrap_or_default();
    if front_matter.trim_start().starts_with('{') {
        return yaml_fields;
    }

    // Each key is parsed separately even if all of `front_matter` is valid YAML: in one document,
    // `user: ...` would truncate a description, and an unmatched quote would consume the following
    // keys.
    let mut fields: Vec<_> = split_raw_fields(front_matter)
        .into_iter()
        .map(RawField::into_entry)
        .collect();

    // Keep restrictions that only the YAML parser finds, as in `<<: { tools: Read }`.
    let parsed_keys: HashSet<_> = fields
        .iter()
        .filter(|field| !field.value.is_null())
        .map(|field| normalize_key(&field.key))
        .collect();
    for field in yaml_fields {
        let key = normalize_key(&field.key);
        if !parsed_keys.contains(&key) && is_restriction_key(&key) {
            fields.push(field);
        }
    }
    fields
}

fn parse_yaml_fields(text: &str) -> Option<Vec<Entry>> {
    let mut report = ErrorReport::new("", Code::InvalidSubagentSpec);
    let root = report.parse_yaml(text).ok()?;
    report.to_result().ok()?;
    Some(root.value.as_entries().to_vec())
}

/// A key, and the unparsed text up to the next key.
struct RawField<'a> {
    key: &'a str,
    line: usize,
    text: String,
}

fn is_example_field(field: &Entry) -> bool {
    matches!(
        &*normalize_key(&field.key),
        "user" | "assistant" | "context"
    )
}

fn is_restriction_key(normalized_key: &str) -> bool {
    matches!(normalized_key, "allowedtools" | "permissions")
        || find_similar_restriction_key(normalized_key).is_some()
}

fn is_common_key(normalized_key: &str) -> bool {
    COMMON_KEYS.contains(&normalized_key) || find_similar_restriction_key(normalized_key).is_some()
}

/// Splits a tool list line at any indentation, and also at a full-width colon. Such a line would
/// otherwise become part of the previous value.
fn split_tool_list_line(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once([':', '：'])?;
    let key =
        key.trim_matches(|character: char| character.is_whitespace() || character == '\u{200b}');
    matches!(key, "tools" | "disallowedTools").then_some((key, value))
}

/// Splits `key: value`, if `key` is one word.
fn split_field_line(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim().trim_matches(['"', '\'']);
    let is_word = key.starts_with(char::is_alphabetic) && !key.contains(' ');
    is_word.then_some((key, value))
}

fn split_raw_fields(front_matter: &str) -> Vec<RawField<'_>> {
    let mut fields: Vec<RawField> = Vec::new();
    let mut first_key_indent = None;

    for (line, line_number) in front_matter.lines().zip(1..) {
        let indent = line.len() - line.trim_start().len();
        let is_in_description = fields
            .last()
            .is_some_and(|field| normalize_key(field.key) == "description");

        if let Some((key, value)) = split_tool_list_line(line)
            && fields.last().is_none_or(RawField::is_unquoted_inline)
        {
            first_key_indent.get_or_insert(indent);
            fields.push(RawField {
                key,
                line: line_number,
                text: value.to_owned(),
            });
        } else if let Some((key, value)) = split_field_line(line)
            && indent <= *first_key_indent.get_or_insert(indent)
            && (!is_in_description || is_common_key(&normalize_key(key)))
        {
            fields.push(RawField {
                key,
                line: line_number,
                text: value.to_owned(),
            });
        } else if let Some(field) = fields.last_mut() {
            field.text.push('\n');
            field.text.push_str(line);
        }
    }
    fields
}

impl RawField<'_> {
    /// True if the value starts on the key's line, with no quote or block indicator that would
    /// include the following lines.
    fn is_unquoted_inline(&self) -> bool {
        !self.text.is_empty()
            && !self
                .text
                .trim_start_matches(' ')
                .starts_with(['\n', '|', '>', '"', '\''])
    }

    /// Parses `text` as a standalone YAML value, or uses `text` verbatim if parsing fails.
    fn into_entry(self) -> Entry {
        let value = match parse_yaml_fields(&format!("key: {}", self.text)).as_deref() {
            // Any further fields that are not example lines are keys of other programs.
            Some([first, rest @ ..]) if !rest.iter().any(is_example_field) => first.value.clone(),
            _ => {
                let text = self.text.trim().trim_start_matches(['|', '>']).trim_start();
                Node::new(self.line, NodeKind::Text(text.into()))
            }
        };
        Entry {
            key: self.key.into(),
            line: self.line,
            value,
        }
    }
}
