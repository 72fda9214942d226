//! The runtimes: the built-in agent loop, and the drivers of Claude Code and Codex.
//!
//! The import order is `native`, `external`, `claude_code`, `codex`: a module imports only earlier
//! ones.

pub(crate) mod claude_code;
pub(crate) mod codex;
pub mod external;
pub(crate) mod native;
