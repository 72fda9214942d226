//! Validation of a requested change against the current contents of a file.

use cap_std::fs::Metadata;

use super::path::ResolvedPath;
use super::state::FileToolState;
use super::storage::{FileContents, MAX_FILE_BYTES, read_file};
use super::text::{TextFormat, format_unified_diff, replace_text};
use crate::secrets::KeyRedactor;

const KEY_OVERWRITE_REASON: &str =
    "the file contains a redacted key. Edit the other lines, and do not overwrite the key";

/// The change that a call requests.
pub(super) enum ChangeRequest {
    Overwrite {
        content: String,
    },
    Edit {
        old_string: String,
        new_string: String,
        replace_all: bool,
    },
}

impl ChangeRequest {
    /// Formats a diff from the request alone, without using the file's contents.
    pub fn format_diff(&self, display_path: &str) -> String {
        match self {
            Self::Overwrite { content } => format_unified_diff(display_path, "", content),
            Self::Edit {
                old_string,
                new_string,
                ..
            } => format_unified_diff(display_path, old_string, new_string),
        }
    }

    /// Returns the new text of the file, or the reason for rejecting the request. `old_bytes` is
    /// `None` if the file does not exist, and `old_text` is its lossy UTF-8 decoding.
    fn compute_new_text(&self, old_bytes: Option<&[u8]>, old_text: &str) -> Result<String, String> {
        let is_lossy = old_bytes.is_some_and(|bytes| bytes != old_text.as_bytes());

        match self {
            Self::Overwrite { content } => {
                if is_lossy && content.contains(char::REPLACEMENT_CHARACTER) {
                    let reason =
                        "the file is not UTF-8 text, and the undecodable bytes would be lost";
                    return Err(reason.to_owned());
                }
                Ok(TextFormat::detect_format(old_text).format_text(content))
            }
            Self::Edit {
                old_string,
                new_string,
                replace_all,
            } => {
                let Some(old_bytes) = old_bytes else {
                    return Err(
                        "the file does not exist. Create the file with `write_file`".to_owned()
                    );
                };
                if is_lossy || old_bytes.contains(&0) {
                    return Err(
                        "the file is not UTF-8 text, and an edit would corrupt the contents"
                            .to_owned(),
                    );
                }
                replace_text(
                    old_text,
                    old_string,
                    new_string,
                    *replace_all,
                    MAX_FILE_BYTES,
                )
            }
        }
    }
}

/// A valid change, computed against the current contents of a file and not yet written.
pub(super) struct PreparedChange {
    pub old_text: String,
    pub new_text: String,
    /// `None` if the file does not exist.
    pub old_metadata: Option<Metadata>,
}

/// Applies `request` to the contents of `path` in memory. Returns an error message for the model
/// if the change is rejected.
pub(super) fn prepare_change(
    state: &FileToolState,
    path: &ResolvedPath,
    request: &ChangeRequest,
) -> Result<PreparedChange, String> {
    let contents = read_old_contents(path)?;
    if let Some(FileContents { bytes, metadata }) = &contents {
        if state.read_tracker.has_changed(&path.real_path, bytes) {
            let reason = "the file has changed since you read it. Call `read_file` again first";
            return Err(format_rejection(path, reason));
        }
        if metadata.permissions().readonly() {
            return Err(format_rejection(path, "the file is read-only"));
        }
    }

    let old_bytes = contents.as_ref().map(|contents| contents.bytes.as_slice());
    let old_text = String::from_utf8_lossy(old_bytes.unwrap_or_default()).into_owned();
    let new_text = request
        .compute_new_text(old_bytes, &old_text)
        .map_err(|reason| format_rejection(path, &reason))?;

    if state
        .context
        .redactor
        .would_overwrite_key(&old_text, &new_text)
    {
        return Err(format_rejection(path, KEY_OVERWRITE_REASON));
    }
    Ok(PreparedChange {
        old_text,
        new_text,
        old_metadata: contents.map(|contents| contents.metadata),
    })
}

/// Returns the diff of overwriting `path` with `content`, for an external program that writes the
/// file itself.
pub(in crate::tools) fn format_overwrite_diff(
    redactor: &KeyRedactor,
    path: &ResolvedPath,
    content: &str,
) -> Result<String, String> {
    let old_bytes = read_old_contents(path)?.map_or_default(|contents| contents.bytes);
    let old_text = String::from_utf8_lossy_owned(old_bytes);

    if redactor.would_overwrite_key(&old_text, content) {
        return Err(format_rejection(path, KEY_OVERWRITE_REASON));
    }
    Ok(format_unified_diff(&path.display_path, &old_text, content))
}

fn read_old_contents(path: &ResolvedPath) -> Result<Option<FileContents>, String> {
    read_file(path).map_err(|error| format_rejection(path, &error.to_string()))
}

fn format_rejection(path: &ResolvedPath, reason: &str) -> String {
    format!("{} was not changed: {reason}.", path.display_path)
}
