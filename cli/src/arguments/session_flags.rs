//! The flags that override a session's settings.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Arg, Args};
use depute_actors::Permissions;

use super::value_parsers::{parse_absolute_path, parse_serde_variant, parse_tool_name, parse_usd};
use crate::protocol::SessionOptions;

/// The command-line form of `SessionOptions`.
#[derive(Args)]
pub struct SessionFlags {
    /// The permission profile of children: read-only, ask, edit or full [default: ask]
    #[arg(short, long, value_name = "PROFILE", value_parser = parse_serde_variant::<Permissions>)]
    permissions: Option<Permissions>,
    /// Approve a tool in advance
    #[arg(long, value_name = "TOOL", value_delimiter = ',', value_parser = parse_tool_name)]
    allow: Vec<String>,
    /// The default runtime of tasks: native, claude-code or codex [default: native]
    #[arg(long)]
    runtime: Option<String>,
    /// The working directory of children [default: the current directory]
    #[arg(short, long, value_name = "DIRECTORY", value_parser = parse_absolute_path)]
    workspace: Option<PathBuf>,
    /// The maximum number of concurrent runs [default: 8]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The session's budget of provider requests
    #[arg(long, value_name = "N")]
    max_requests: Option<u64>,
    /// The session's budget of tool calls
    #[arg(long, value_name = "N")]
    max_tool_calls: Option<u64>,
    /// The session's budget of input and output tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The session's budget in US dollars
    #[arg(long, value_name = "USD", value_parser = parse_usd)]
    max_cost_usd: Option<f64>,
    /// Mark the session as non-interactive, which rejects providers marked interactive_only
    #[arg(long)]
    background: bool,
}

impl From<SessionFlags> for SessionOptions {
    fn from(flags: SessionFlags) -> Self {
        Self {
            permissions: flags.permissions,
            allow: flags.allow,
            runtime: flags.runtime,
            workspace: flags.workspace,
            jobs: flags.jobs,
            max_requests: flags.max_requests,
            max_tool_calls: flags.max_tool_calls,
            max_tokens: flags.max_tokens,
            max_cost_usd: flags.max_cost_usd,
            background: flags.background,
            attended: None,
        }
    }
}

/// Sets the default and the help of `--jobs` for a session that a parent model controls.
pub fn set_parent_jobs_default(jobs: Arg) -> Arg {
    jobs.default_value("2")
        .help("The maximum number of concurrent children")
}
