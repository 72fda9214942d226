//! Parses YAML, and therefore JSON, into a value tree. The tree is built from parser events,
//! because serde would stop at the first error.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::Arc;

use depute_actors::Result;
use granit_parser::{Event, Parser, ScalarStyle, ScanError, Span};

use super::report::suggest_paste_fix;
use super::{Entry, ErrorReport, Node, NodeKind, normalize_text, quote_name};

/// Maximum total size of all expanded aliases in a file.
const MAX_ALIAS_BYTES: usize = 128 << 20;
const MAX_DEPTH: usize = 64;

/// A list or map whose end event has not been parsed yet.
struct OpenCollection {
    line: usize,
    anchor: usize,
    /// For a map, alternating keys and values.
    children: Vec<Node>,
}

/// The line number and message of an error that ends parsing.
type FatalError = (usize, String);

impl ErrorReport {
    /// Parses one YAML document. A syntax error fails immediately. Other problems, such as a
    /// duplicate key, are only added to the report.
    pub fn parse_yaml(&mut self, text: &str) -> Result<Entry> {
        self.build_tree(&normalize_text(text))
            .map(Entry::from_root)
            .map_err(|(line, message)| {
                self.add_problem(line, message);
                self.to_error()
            })
    }

    fn build_tree(&mut self, text: &str) -> Result<Node, FatalError> {
        let mut options = granit_parser::Options::default();
        options.set_emit_comments(false);

        let mut stack = Vec::<OpenCollection>::new();
        let mut anchors = HashMap::<usize, Node>::new();
        let mut root = None;
        let mut alias_bytes = 0;

        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| describe_syntax_error(&error, text))?;
            let line = span.start.line();
            let (node, anchor) = match event {
                Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                    stack.push(OpenCollection {
                        line,
                        anchor: anchor_id,
                        children: Vec::new(),
                    });
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let Some(OpenCollection {
                        line,
                        anchor,
                        children,
                    }) = stack.pop()
                    else {
                        continue;
                    };
                    let is_list = matches!(event, Event::SequenceEnd { .. });
                    let kind = if is_list {
                        NodeKind::List(children.into())
                    } else {
                        self.build_map(&children)
                    };
                    (Node::new(line, kind), anchor)
                }
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    if let Some(tag) = tag.as_ref().filter(|tag| !tag.is_yaml_core_schema()) {
                        let tag = quote_name(&tag.original());
                        self.add_problem(
                            line,
                            format!("YAML parses {tag} as a tag. Quote the value."),
                        );
                    }
                    let has_string_tag = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                    let is_plain = matches!(style, ScalarStyle::Plain { .. }) && !has_string_tag;
                    let kind = if is_plain {
                        self.build_plain_scalar(&value, span, text)
                    } else {
                        NodeKind::Text(value.into())
                    };
                    (Node::new(line, kind), anchor_id)
                }
                Event::Alias { anchor_id, .. } => {
                    let build_cycle_error = || {
                        (
                            line,
                            "This alias is inside the anchor that it refers to. Remove the alias."
                                .to_owned(),
                        )
                    };
                    let node = anchors.get(&anchor_id).ok_or_else(build_cycle_error)?;
                    alias_bytes += node.expanded_bytes;
                    if alias_bytes > MAX_ALIAS_BYTES {
                        let limit_mib = MAX_ALIAS_BYTES >> 20;
                        return Err((
                            line,
                            format!(
                                "Aliases expand to more than {limit_mib} MiB. Use fewer aliases."
                            ),
                        ));
                    }
                    (
                        Node {
                            line,
                            ..node.clone()
                        },
                        0,
                    )
                }
                _ => continue,
            };

            if node.depth > MAX_DEPTH {
                return Err((
                    line,
                    format!(
                        "Values are nested more than {MAX_DEPTH} levels deep. Reduce the nesting."
                    ),
                ));
            }
            if anchor != 0 {
                anchors.insert(anchor, node.clone());
            }
            match stack.last_mut() {
                Some(parent) => parent.children.push(node),
                None if node.is_null() => {}
                None if root.is_none() => root = Some(node),
                None => {
                    return Err((
                        node.line,
                        "A second document starts here. Remove the preceding `---`.".into(),
                    ));
                }
            }
        }
        Ok(root.unwrap_or_else(|| Node::new(1, NodeKind::Null)))
    }

    fn build_plain_scalar(&mut self, value: &str, span: Span, text: &str) -> NodeKind {
        // YAML would silently truncate "Fix issue #12" at the `#`.
        let comment = span
            .end
            .byte_offset()
            .and_then(|end| text.get(end..))
            .and_then(|rest| rest.strip_prefix(" #"));
        if value.contains(' ')
            && comment.is_some_and(|comment| {
                comment.starts_with(|character: char| character.is_ascii_digit())
            })
        {
            let remedy = "Quote the value, or add a space after `#` to start a comment.";
            self.add_problem(
                span.end.line(),
                format!("YAML parses the text after `#` as a comment. {remedy}"),
            );
        }
        if matches!(value, "" | "~" | "null" | "Null" | "NULL") {
            NodeKind::Null
        } else {
            NodeKind::Unquoted(value.into())
        }
    }

    fn build_map(&mut self, children: &[Node]) -> NodeKind {
        let mut entries = Vec::with_capacity(children.len() / 2);
        let mut merge_sources = Vec::new();
        let mut lines_by_key = HashMap::with_capacity(children.len() / 2);
        for [key, value] in children.as_chunks().0 {
            let name = match &key.kind {
                NodeKind::Unquoted(name) if &**name == "<<" => {
                    merge_sources.extend(value.as_items());
                    continue;
                }
                NodeKind::Unquoted(name) | NodeKind::Text(name) => Arc::clone(name),
                NodeKind::Null => "null".into(),
                // `prompt: {{ inputs.topic }}` parses as a map whose key is a map.
                NodeKind::Map(_) | NodeKind::List(_) => {
                    self.add_problem(
                        key.line,
                        "YAML parses a value that starts with `{{` as a map. Quote the value.",
                    );
                    return NodeKind::Text("...".into());
                }
            };
            match lines_by_key.entry(Arc::clone(&name)) {
                Occupied(occupied) => {
                    let name = quote_name(&name);
                    let first_line = occupied.get();
                    self.add_problem(
                        key.line,
                        format!(
                            "{name} is already defined on line {first_line}. Remove or rename \
                             the duplicate."
                        ),
                    );
                }
                Vacant(vacant) => {
                    vacant.insert(key.line);
                    entries.push(Entry {
                        key: name,
                        line: key.line,
                        value: value.clone(),
                    });
                }
            }
        }

        for source in merge_sources {
            let NodeKind::Map(merged_entries) = &source.kind else {
                self.add_problem(source.line, "`<<` must be a map, or a list of maps.");
                continue;
            };
            let register_key = |entry: &&Entry| {
                lines_by_key
                    .insert(Arc::clone(&entry.key), entry.line)
                    .is_none()
            };
            entries.extend(merged_entries.iter().filter(register_key).cloned());
        }
        NodeKind::Map(entries.into())
    }
}

fn describe_syntax_error(error: &ScanError, text: &str) -> FatalError {
    let line = error.marker().line();
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let indent = &source[..source.len() - source.trim_start().len()];
    // A no-break space after a key is reported as an error on the following line.
    let previous_line = text
        .lines()
        .nth(line.saturating_sub(2))
        .filter(|previous_line| previous_line.contains(":\u{a0}"));

    let remedy = if let Some(remedy) = suggest_paste_fix(previous_line.unwrap_or(source)) {
        remedy
    } else if text.trim_start().starts_with('{') {
        "Check the commas, quotes and brackets up to this line; JSON has no comments."
    } else if indent.contains(|character| character != ' ') {
        "Indent with ASCII spaces, not tabs."
    } else {
        "Check the indentation, and quote text that contains `: ` or starts with a symbol, \
         or use a block scalar (`key: |`)."
    };
    (line, format!("Invalid syntax: {}. {remedy}", error.info()))
}
