//! Parses TOML into a value tree.

use depute_actors::Result;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::report::suggest_paste_fix;
use super::{Entry, ErrorReport, Node, NodeKind, normalize_text};

/// The byte offsets of a text's newlines.
struct LineIndex(Vec<usize>);

impl LineIndex {
    fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    /// Returns the one-based number of the line that contains `offset`.
    fn find_line(&self, offset: usize) -> usize {
        self.0
            .partition_point(|newline_offset| *newline_offset < offset)
            + 1
    }

    fn find_line_start(&self, line: usize) -> usize {
        line.checked_sub(2)
            .map_or(0, |newline_index| self.0[newline_index] + 1)
    }
}

impl ErrorReport {
    /// Parses `text` as TOML. Returns all syntax errors if there are any, because the tree is then
    /// unreliable. A duplicate key is only added to the report.
    pub fn parse_toml(&mut self, text: &str) -> Result<Entry> {
        let text = normalize_text(text);
        let lines = LineIndex::new(&text);
        let (table, errors) = DeTable::parse_recoverable(&text);

        let mut last_error_line = None;
        for error in errors {
            let line = error.span().map_or(0, |span| lines.find_line(span.start));
            if error.message().starts_with("duplicate key") {
                self.add_problem(
                    line,
                    "This key or section is defined twice. Remove the duplicate.",
                );
            } else if last_error_line != Some(line) {
                last_error_line = Some(line);
                let source_line = text[lines.find_line_start(line)..].lines().next();
                let remedy = source_line
                    .and_then(suggest_paste_fix)
                    .unwrap_or(r#"Write key = "text", key = ["a", "b"] or [section]."#);
                self.add_problem(line, format!("Invalid TOML: {}. {remedy}", error.message()));
            }
        }
        if last_error_line.is_some() {
            return Err(self.to_error());
        }

        Ok(Entry::from_root(Node::new(
            1,
            convert_table(table.get_ref(), &lines),
        )))
    }
}

fn convert_table(table: &DeTable, lines: &LineIndex) -> NodeKind {
    let entries = table.iter().map(|(key, value)| Entry {
        key: (**key.get_ref()).into(),
        line: lines.find_line(key.span().start),
        value: convert_value(value, lines),
    });
    NodeKind::Map(entries.collect())
}

fn convert_value(value: &Spanned<DeValue>, lines: &LineIndex) -> Node {
    let kind = match value.get_ref() {
        DeValue::String(text) => NodeKind::Text((**text).into()),
        DeValue::Integer(integer) => {
            let decimal = i128::from_str_radix(integer.as_str(), integer.radix())
                .map(|number| number.to_string());
            NodeKind::Unquoted(decimal.as_deref().unwrap_or(integer.as_str()).into())
        }
        DeValue::Float(float) => {
            let decimal = float
                .as_str()
                .parse::<f64>()
                .map(|number| serde_json::json!(number).to_string());
            NodeKind::Unquoted(decimal.as_deref().unwrap_or(float.as_str()).into())
        }
        DeValue::Boolean(boolean) => NodeKind::Unquoted(boolean.to_string().into()),
        DeValue::Datetime(datetime) => NodeKind::Text(datetime.to_string().into()),
        DeValue::Array(items) => NodeKind::List(
            items
                .iter()
                .map(|item| convert_value(item, lines))
                .collect(),
        ),
        DeValue::Table(table) => convert_table(table, lines),
    };
    Node::new(lines.find_line(value.span().start), kind)
}
