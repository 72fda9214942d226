//! Prompt text that depute adds to a task.

pub(crate) mod best_of;
pub(crate) mod consensus;
pub(crate) mod handoff;
pub(crate) mod system;
