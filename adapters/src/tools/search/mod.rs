//! The `glob` and `grep` tools.

mod arguments;
mod glob;
mod grep;
mod walk;

pub(super) use glob::{GLOB_TOOL_NAME, GlobTool};
pub(super) use grep::{GREP_TOOL_NAME, GrepTool};
