//! The built-in tools and the tools of MCP servers. `docs/tools.md` describes them.
//!
//! A tool only plans and executes a call. [`Child`](depute_actors::Child) handles approval, the
//! write lock, the journal, timeouts and the truncation of long output.

mod context;
mod factory;
mod files;
mod mcp;
mod redaction;
mod search;
mod shell;
mod support;
mod web;

pub(crate) use self::factory::attach_spec;
pub use factory::ToolFactory;
pub(crate) use files::text::format_unified_diff;
pub(crate) use mcp::split_mcp_name;
pub(crate) use shell::{SHELL_TOOL_NAME, build_shell_action, get_shell_access};
