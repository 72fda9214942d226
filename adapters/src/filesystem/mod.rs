//! Removal of the files that an attempt leaves on disk.

mod temp_path;
mod tree;

pub use temp_path::remove_orphaned_temp_paths;
pub(crate) use temp_path::{TEMP_FILE_PREFIX, TEMP_ID_LENGTH, TempPath};
pub(crate) use tree::{remove_fifos, remove_path};
