//! The `read_file`, `write_file` and `edit_file` tools, and the path checks that `glob` and `grep`
//! also use.

pub(super) mod change;
mod creation;
pub(super) mod path;
pub(super) mod read;
mod read_tracker;
pub(super) mod state;
mod storage;
pub(super) mod text;
pub(super) mod write;
