//! Atomic editing of another program's configuration file.

use std::io::{self, Write};
use std::path::Path;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Atomically replaces the contents of `path` with the output of `edit_text`, and returns true if
/// the contents changed. A missing file is read as empty. Preserves the file's mode, byte-order
/// mark and line endings, and a symbolic link at `path`. On error, the file is unchanged.
pub fn edit_file(
    path: &Path,
    edit_text: impl Fn(&str) -> Result<String, String>,
) -> Result<bool, String> {
    let resolved_path = if path.is_symlink() {
        path.canonicalize()
    } else {
        std::path::absolute(path)
    };
    let path = resolved_path.map_err(|error| format!("cannot resolve the path ({error})"))?;

    let old_contents = match std::fs::read_to_string(&path) {
        Ok(contents) => contents,
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        Err(error) => return Err(format!("cannot read the file ({error})")),
    };

    let old_text = old_contents.trim_start_matches(BYTE_ORDER_MARK);
    let new_text = if has_crlf_line_endings(old_text) {
        edit_text(&old_text.replace("\r\n", "\n"))?.replace('\n', "\r\n")
    } else {
        edit_text(old_text)?
    };

    let byte_order_mark = &old_contents[..old_contents.len() - old_text.len()];
    let new_contents = [byte_order_mark, &new_text].concat();
    if new_contents == old_contents {
        return Ok(false);
    }

    write_atomically(&path, &new_contents)
        .map_err(|error| format!("cannot write the file ({error})"))?;
    Ok(true)
}

/// True if `text` has at least one line ending, and all are CRLF.
fn has_crlf_line_endings(text: &str) -> bool {
    let newline_count = text.matches('\n').count();
    newline_count > 0 && text.matches("\r\n").count() == newline_count
}

fn write_atomically(path: &Path, contents: &str) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;

    let mut temporary_file = tempfile::NamedTempFile::new_in(directory)?;
    if let Ok(metadata) = path.metadata() {
        temporary_file
            .as_file()
            .set_permissions(metadata.permissions())?;
    }

    temporary_file.write_all(contents.as_bytes())?;
    temporary_file.as_file().sync_all()?;
    temporary_file.persist(path)?;
    Ok(())
}
