//! Escaping of control characters in untrusted text.

use std::borrow::Cow;
use std::fmt::Write;

/// True for a control character, and for a bidirectional embedding, override or isolate.
fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each character that matches `predicate` with the output of `write_replacement`.
fn replace_chars(
    text: &str,
    predicate: impl Fn(char) -> bool,
    write_replacement: impl Fn(char, &mut String),
) -> Cow<'_, str> {
    if !text.contains(&predicate) {
        return text.into();
    }

    let mut output = String::with_capacity(text.len());
    for character in text.chars() {
        if predicate(character) {
            write_replacement(character, &mut output);
        } else {
            output.push(character);
        }
    }

    output.into()
}

/// Converts CRLF to LF, and escapes every control character except LF and tab.
pub fn escape_control_chars(text: &str) -> String {
    replace_chars(
        &text.replace("\r\n", "\n"),
        |character| needs_escape(character) && !matches!(character, '\n' | '\t'),
        |character, output| output.extend(character.escape_default()),
    )
    .into_owned()
}

/// Replaces LF and tab with a space, and escapes every other control character.
pub fn escape_line(text: &str) -> Cow<'_, str> {
    replace_chars(text, needs_escape, |character, output| match character {
        '\n' | '\t' => output.push(' '),
        _ => output.extend(character.escape_default()),
    })
}

/// Writes the control characters that JSON allows unescaped as `\uXXXX`. The value is unchanged.
pub fn escape_json(json: &str) -> Cow<'_, str> {
    replace_chars(
        json,
        |character| character >= '\u{7f}' && needs_escape(character),
        |character, output| {
            let _ = write!(output, "\\u{:04x}", u32::from(character));
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_changes_only_control_characters() {
        for (text, expected_block, expected_line) in [
            ("a\x1b[2Jb\x07", "a\\u{1b}[2Jb\\u{7}", "a\\u{1b}[2Jb\\u{7}"),
            ("ls\rrm", "ls\\rrm", "ls\\rrm"),
            ("a\n\tb", "a\n\tb", "a  b"),
            (
                "\u{9b}1m\u{202e}x",
                "\\u{9b}1m\\u{202e}x",
                "\\u{9b}1m\\u{202e}x",
            ),
            ("日本語 👩‍👧 שלום", "日本語 👩‍👧 שלום", "日本語 👩‍👧 שלום"),
        ] {
            assert_eq!(escape_control_chars(text), expected_block);
            assert_eq!(escape_line(text), expected_line);

            let json = serde_json::to_string(text).unwrap();
            let escaped_json = escape_json(&json);
            assert!(!escaped_json.contains(needs_escape));
            assert_eq!(serde_json::from_str::<String>(&escaped_json).unwrap(), text);
        }
    }
}
