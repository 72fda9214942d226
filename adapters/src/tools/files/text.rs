//! Normalization, replacement and diffing of text.
//!
//! A child reads and writes normalized text, with LF line endings and no byte-order mark. The file
//! keeps its own line endings and byte-order mark.

use std::borrow::Cow;
use std::time::Duration;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// After this time the diff algorithm returns a correct diff that may not be minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// The byte-order mark and line endings of a text file.
#[derive(Clone, Copy, Debug)]
pub(super) struct TextFormat {
    has_byte_order_mark: bool,
    /// True if every line ends with CRLF. Mixed line endings are never converted.
    uses_crlf: bool,
}

impl TextFormat {
    pub fn detect_format(raw_text: &str) -> Self {
        let uses_crlf = raw_text.contains("\r\n")
            && raw_text.matches('\n').count() == raw_text.matches("\r\n").count()
            // Normalizing CR CR LF could not be reversed.
            && !raw_text.contains("\r\r\n");

        Self {
            has_byte_order_mark: raw_text.starts_with(BYTE_ORDER_MARK),
            uses_crlf,
        }
    }

    /// Removes this format's byte-order mark and CRLF line endings from `text`.
    pub fn normalize_text(self, mut text: &str) -> Cow<'_, str> {
        if self.has_byte_order_mark {
            text = text.trim_prefix(BYTE_ORDER_MARK);
        }

        if self.uses_crlf {
            text.replace("\r\n", "\n").into()
        } else {
            text.into()
        }
    }

    /// Converts `text` to this format.
    pub fn format_text(self, text: &str) -> String {
        let mut text = self.normalize_text(text);
        if self.uses_crlf {
            text = convert_to_crlf(&text).into();
        }

        let prefix = if self.has_byte_order_mark {
            BYTE_ORDER_MARK
        } else {
            ""
        };
        [prefix, &text].concat()
    }
}

fn convert_to_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// Replaces `old_string` with `new_string` in `raw_text`, and preserves its format. Returns the
/// reason for a failure, such as replacements that total more than `max_bytes`.
pub(super) fn replace_text(
    raw_text: &str,
    old_string: &str,
    new_string: &str,
    replace_all: bool,
    max_bytes: usize,
) -> Result<String, String> {
    let format = TextFormat::detect_format(raw_text);
    let text = format.normalize_text(raw_text);
    let mut old_string = format.normalize_text(old_string);
    let mut new_string = format.normalize_text(new_string);

    if old_string.is_empty() || old_string == new_string {
        return Err("`old_string` must not be empty, and must differ from `new_string`".to_owned());
    }

    // In a file with mixed line endings, the match may be in lines that end with CRLF.
    if !text.contains(&*old_string) {
        old_string = convert_to_crlf(&old_string).into();
        new_string = convert_to_crlf(&new_string).into();
    }

    let match_count = text.matches(&*old_string).count();
    if match_count == 0 {
        let reason = "`old_string` was not found. Read the file and copy the text exactly";
        return Err(reason.to_owned());
    }
    if match_count > 1 && !replace_all {
        return Err(format!(
            "`old_string` occurs {match_count} times. Add the surrounding lines, or set \
             `replace_all`"
        ));
    }
    if match_count.saturating_mul(new_string.len()) > max_bytes {
        return Err(format!(
            "the result would be too large (over {max_bytes} bytes)"
        ));
    }

    Ok(format.format_text(&text.replace(&*old_string, &new_string)))
}

/// Returns a unified diff from `old_text` to `new_text`, with `file_name` in its header.
pub(crate) fn format_unified_diff(file_name: &str, old_text: &str, new_text: &str) -> String {
    let format = TextFormat::detect_format(old_text);
    let old_text = format.normalize_text(old_text);
    let new_text = format.normalize_text(new_text);

    let line_diff = similar::TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(&*old_text, &*new_text);
    line_diff
        .unified_diff()
        .header(file_name, file_name)
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replace_text_preserves_format() {
        // Columns: file text, `old_string`, `new_string`, `replace_all`, expected result.
        let cases = [
            ("a\nb\n", "a\nb", "x\ny", false, Ok("x\ny\n")),
            (
                "\u{feff}a\r\nb\r\n",
                "a\nb",
                "x\ny\nz",
                false,
                Ok("\u{feff}x\r\ny\r\nz\r\n"),
            ),
            ("a\r\nb\r\n", "a\r\nb", "x\r\ny", false, Ok("x\r\ny\r\n")),
            ("a\r\nb\r\nc\n", "a\nb", "x\ny", false, Ok("x\r\ny\r\nc\n")),
            ("文 文", "文", "字", true, Ok("字 字")),
            ("a a", "a", "b", false, Err("2 times")),
            ("a", "b", "c", false, Err("was not found")),
            ("a", "", "c", true, Err("not be empty")),
            ("aaaaaaaaaaa", "a", "0123456789", true, Err("too large")),
        ];

        for (raw_text, old_string, new_string, replace_all, expected) in cases {
            let result = replace_text(raw_text, old_string, new_string, replace_all, 100);
            match expected {
                Ok(expected_text) => {
                    assert_eq!(result.as_deref(), Ok(expected_text), "{raw_text:?}")
                }
                Err(expected_substring) => {
                    let error = result.unwrap_err();
                    assert!(error.contains(expected_substring), "{error}");
                }
            }
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn normalization_round_trips(raw_text in "\u{feff}?(a|文|\r|\n|\r\n){0,8}") {
            let format = TextFormat::detect_format(&raw_text);
            assert_eq!(format.format_text(&format.normalize_text(&raw_text)), raw_text);
        }
    }
}
