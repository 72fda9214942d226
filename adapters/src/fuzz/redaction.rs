//! The invariants of error messages about user files.

use std::sync::LazyLock;

/// A value that must never appear in output. The value is random, so no fuzz input contains it.
pub(super) static SECRET: LazyLock<String> =
    LazyLock::new(|| uuid::Uuid::new_v4().simple().to_string());

/// Asserts that `message` starts with `file_name`, and contains neither [`SECRET`] nor a control
/// character other than a newline.
pub(crate) fn check_message(message: &str, file_name: &str) {
    let is_unsafe_character = |character: char| character.is_control() && character != '\n';

    assert!(message.starts_with(file_name), "{message:?}");
    assert!(!message.contains(&*SECRET), "{message:?}");
    assert!(!message.contains(is_unsafe_character), "{message:?}");
}
