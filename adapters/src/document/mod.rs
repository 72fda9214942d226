//! Parsing of user files: reading text, a value tree with line numbers, and error reports.

mod node;
mod report;
mod toml;
mod values;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use depute_actors::{Code, Error, Result};
pub(crate) use node::{Entry, Node, NodeKind};
pub(crate) use report::{ErrorReport, escape_nonprintable_chars, quote_name};
pub(crate) use values::parse_boolean;

/// Reads a UTF-8 file of at most `max_bytes`, removes its byte-order mark and converts its line
/// endings to `\n`. Errors have `error_code`.
pub(crate) fn read_text_file(path: &Path, max_bytes: u64, error_code: Code) -> Result<String> {
    let build_error =
        |reason: String| Error::new(error_code, format!("{}: {reason}", path.display()));

    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| build_error(format!("cannot be read: {error}. Check the path.")))?;
    if bytes.len() as u64 > max_bytes {
        return Err(build_error(format!(
            "is larger than the limit of {} MiB.",
            max_bytes >> 20
        )));
    }

    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(normalize_text(&text)),
        _ => Err(build_error(
            "is not UTF-8 text. Save the file as UTF-8.".into(),
        )),
    }
}

/// Removes a byte-order mark, and converts CRLF and CR line endings to `\n`.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}
