//! Spawning and killing of the programs that children use.
//!
//! Each program gets its own session and process group, an allow-listed environment, and a random
//! mark that all its descendants inherit. Process IDs are reused, so the mark is what later
//! identifies a process as one that depute spawned.

mod directory;
mod environment;
mod identifiers;
mod launcher;
#[cfg_attr(target_os = "linux", path = "mark_linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "mark_bsd.rs")]
mod mark;
mod mark_file;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use directory::create_private_directory;
pub use environment::{find_program, list_required_variables};
pub(crate) use launcher::{Launcher, Process};
#[cfg(target_os = "linux")]
pub(crate) use mark::MARK_RESOURCE;
pub(crate) use tree::ProcessTree;
pub use tree::{is_spawned_process, kill_orphaned_processes};
