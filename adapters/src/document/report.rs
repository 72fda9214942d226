//! Collects the errors of one file, and formats them with their line numbers.

use std::collections::BTreeMap;

use depute_actors::text::{find_closest_match, take_prefix};
use depute_actors::{Code, Error, Result};

use super::Entry;

const MAX_LISTED_PROBLEMS: usize = 200;
const MAX_QUOTED_BYTES: usize = 200;

/// All problems of one file, reported together so that the user can fix them in one edit.
#[derive(Clone, Debug)]
pub(crate) struct ErrorReport {
    file_name: String,
    default_code: Code,
    /// Error codes by line number and message. Line 0 means that the problem has no line.
    problems: BTreeMap<(usize, String), Code>,
    /// Number of problems beyond `MAX_LISTED_PROBLEMS`.
    omitted_count: usize,
}

impl ErrorReport {
    pub fn new(file_name: impl Into<String>, default_code: Code) -> Self {
        Self {
            file_name: file_name.into(),
            default_code,
            problems: BTreeMap::new(),
            omitted_count: 0,
        }
    }

    /// Adds a problem with the default code.
    pub fn add_problem(&mut self, line: usize, message: impl Into<String>) {
        self.add_problem_with(self.default_code, line, || message.into());
    }

    /// Adds a problem with `code`. `build_message` is called only if the problem will be listed,
    /// because a spelling suggestion among 100,000 names is expensive.
    pub fn add_problem_with(
        &mut self,
        code: Code,
        line: usize,
        build_message: impl FnOnce() -> String,
    ) {
        if self.problems.len() < MAX_LISTED_PROBLEMS {
            self.problems.insert((line, build_message()), code);
        } else {
            self.omitted_count += 1;
        }
    }

    /// Adds a problem for a key that is not in `known_keys`. `parent_name` is, for example, "a
    /// task".
    pub fn add_unknown_key(&mut self, entry: &Entry, parent_name: &str, known_keys: &[&str]) {
        self.add_problem_with(self.default_code, entry.line, || {
            let remedy = match find_closest_match(&entry.key, known_keys.iter().copied()) {
                Some(key) => format!("Did you mean `{key}`?"),
                None => format!("Remove the key, or use one of: {}.", known_keys.join(", ")),
            };
            format!(
                "{} is not a key of {parent_name}. {remedy}",
                quote_name(&entry.key)
            )
        });
    }

    pub fn is_empty(&self) -> bool {
        self.problems.is_empty()
    }

    /// Returns an error if there is any problem.
    pub fn to_result(&self) -> Result<()> {
        self.is_empty().ok_or_else(|| self.to_error())
    }

    /// Formats one `FILE:LINE: message` line for each problem, in line order. The error has the
    /// code of the first problem.
    pub fn to_error(&self) -> Error {
        let file_name = &self.file_name;
        let problem_count = self.problems.len() + self.omitted_count;

        let mut lines = Vec::new();
        if problem_count > 1 {
            lines.push(format!("{file_name} has {problem_count} problems:"));
        }
        for (line, message) in self.problems.keys() {
            lines.push(match line {
                0 => format!("{file_name}: {message}"),
                _ => format!("{file_name}:{line}: {message}"),
            });
        }
        if self.omitted_count > 0 {
            lines.push(format!("and {} more.", self.omitted_count));
        }

        let escaped_lines: Vec<_> = lines
            .iter()
            .map(|line| escape_nonprintable_chars(line))
            .collect();
        let code = self
            .problems
            .values()
            .next()
            .copied()
            .unwrap_or(self.default_code);
        Error::new(code, escaped_lines.join("\n  "))
    }
}

/// Truncates `name` and encloses it in backticks, for use in a message.
pub(crate) fn quote_name(name: &str) -> String {
    let prefix = take_prefix(name, MAX_QUOTED_BYTES);
    let ellipsis = if prefix.len() < name.len() { "…" } else { "" };
    format!("`{prefix}{ellipsis}`")
}

/// Returns a remedy for a syntax error on `line`, if the line has a typical copy-and-paste
/// artifact.
pub(super) fn suggest_paste_fix(line: &str) -> Option<&'static str> {
    if line.trim_start().starts_with("```") {
        Some("Remove the lines of the Markdown code fence.")
    } else if line.contains(|character: char| character.is_control() && character != '\t') {
        Some("Remove the control character, or write it in double quotes as \\uXXXX.")
    } else if line.contains(|character: char| character.is_whitespace() && !character.is_ascii()) {
        Some("Replace the no-break or wide space on this or the previous line with an ASCII space.")
    } else if line.contains(['“', '”']) {
        Some("The line has curly quotes. Use straight quotes around a value.")
    } else {
        None
    }
}

/// Escapes control characters and invisible characters.
pub(crate) fn escape_nonprintable_chars(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let is_invisible = matches!(
            character,
            '\u{a0}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}'
        );
        if character.is_control() || is_invisible {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
