//! The ways in which a child states its outcome: the marker, and one word in reply to a question.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::Status;
use crate::text::compile_regex;

/// Removes the outcome markers that contain `secret` from `text`, and returns the status in the
/// last of them. A marker with another secret is ordinary text.
pub(crate) fn strip_markers<'a>(text: &'a str, secret: &str) -> (Cow<'a, str>, Option<Status>) {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(?-u)[`*]{0,2}\[\[? *(?i:outcome) *: *([0-9a-f]+) *: *",
            r"((?i:completed|partial|failed)) *\]\]?[`*]{0,2}",
        ))
    });

    if !text.contains(secret) {
        return (text.into(), None);
    }

    let mut marked_status = None;
    let stripped_text = MARKER.replace_all(text, |marker: &regex::Captures| {
        if &marker[1] != secret {
            return marker[0].to_owned();
        }
        marked_status = Some(match marker[2].to_lowercase().as_str() {
            "completed" => Status::Completed,
            "partial" => Status::Partial,
            _ => Status::Failed,
        });
        String::new()
    });
    (stripped_text, marked_status)
}

/// Returns the status if `text` is only its name, with any punctuation or an `outcome:` label.
pub(super) fn parse_bare_status(text: &str) -> Option<Status> {
    if text.contains('?') {
        return None;
    }

    let mut words = text
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("outcome"));
    let (Some(word), None) = (words.next(), words.next()) else {
        return None;
    };
    match word.to_lowercase().as_str() {
        "completed" => Some(Status::Completed),
        "partial" => Some(Status::Partial),
        "failed" => Some(Status::Failed),
        _ => None,
    }
}

/// Removes trailing whitespace and leading blank lines. The first line keeps its indentation,
/// unless that is only the single space with which some models start.
pub(super) fn trim_answer(text: &str) -> &str {
    let text = text.trim_end();
    let content_start = text.len() - text.trim_start().len();
    let line_start = text[..content_start]
        .rfind('\n')
        .map_or(0, |index| index + 1);

    let text = &text[line_start..];
    if &text[..content_start - line_start] == " " && !text.contains("\n ") {
        &text[1..]
    } else {
        text
    }
}
