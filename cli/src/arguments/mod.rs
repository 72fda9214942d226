//! The command-line definition. The doc comments of fields and variants are the help text.

mod session_flags;
mod value_parsers;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use depute_actors::{Cursor, Result, Status};

use self::session_flags::{SessionFlags, set_parent_jobs_default};
use self::value_parsers::parse_serde_variant;
use crate::protocol::ClientContext;

/// Delegates tasks to child agents on exactly named models, and returns verified, durable results.
#[derive(Parser)]
#[command(
    name = "depute",
    version,
    after_help = "To get started, run `depute demo`, which needs no API key."
)]
pub struct Arguments {
    #[command(flatten)]
    pub global: GlobalArgs,
    #[command(subcommand)]
    pub command: Command,
}

/// The flags that every command accepts.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// Print JSON on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// The configuration file [default: $DEPUTE_CONFIG, else ~/.config/depute/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl GlobalArgs {
    /// Loads the configuration that `--config` selects, and the environment of this process.
    pub fn load_context(&self) -> Result<ClientContext> {
        ClientContext::load(self.config.as_deref())
    }
}

/// The subcommands of `depute`.
#[derive(Subcommand)]
pub enum Command {
    /// Run a workflow file
    Run(RunArgs),
    /// Run one task on a model, or on several for a consensus
    Ask(AskArgs),
    /// Run a parent model that plans a goal and delegates its tasks
    Agent(AgentArgs),
    /// Serve the delegation tools to Claude Code, Codex or another MCP client
    Mcp(McpArgs),
    /// Validate a workflow file and print its graph, without running it
    Check(CheckArgs),
    /// List sessions, newest first
    Ls(ListArgs),
    /// Show a session or a run
    Show(TargetArgs),
    /// Show the code that a session or a run produced in worktrees
    Diff(DiffArgs),
    /// Put that code into the workspace, as uncommitted changes
    Apply(ApplyArgs),
    /// Follow a session or a run until it ends
    Watch(TargetArgs),
    /// Print the events of a session or a run
    Events(EventsArgs),
    /// Cancel a run, or all runs of a session
    Cancel(TargetArgs),
    /// Restart incomplete runs from the beginning
    Retry(ReopenArgs),
    /// Continue incomplete runs from their last finished step
    Resume(ReopenArgs),
    /// Approve a pending request
    Approve(ApprovalArgs),
    /// Deny a pending request
    Deny(ApprovalArgs),
    /// List the models that each runtime can use
    Routes,
    /// List the agent files
    Agents(ListAgentsArgs),
    /// Check the installation and the configuration
    Doctor,
    /// Print the JSON Schema of workflow files
    Schema,
    /// Print all stored data as JSON Lines
    Export,
    /// Delete old sessions and reclaim their disk space
    Prune(PruneArgs),
    /// Control the daemon, the background process that has the store open
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Open the live page
    Ui(UiArgs),
    /// Change a scratch repository with scripted models, without an API key
    Demo,
}

impl Command {
    /// Returns the argument that identifies a session, a run or a request.
    pub fn get_id_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Show(args) | Self::Watch(args) | Self::Cancel(args) => Some(&mut args.id),
            Self::Diff(args) => Some(&mut args.id),
            Self::Apply(args) => Some(&mut args.id),
            Self::Events(args) => Some(&mut args.id),
            Self::Retry(args) | Self::Resume(args) => Some(&mut args.id),
            Self::Approve(args) | Self::Deny(args) => Some(&mut args.id),
            Self::Ls(args) => args.before.as_mut(),
            Self::Ui(args) => args.id.as_mut(),
            _ => None,
        }
    }
}

/// The flags of every command that starts work.
#[derive(Args)]
pub struct StartArgs {
    /// Return immediately, and leave the session running
    #[arg(short, long)]
    pub detach: bool,
    #[command(flatten)]
    pub session: SessionFlags,
}

/// The arguments of `run`.
#[derive(Args)]
pub struct RunArgs {
    /// The workflow, in YAML or JSON
    pub file: PathBuf,
    /// An input: NAME=TEXT, NAME=@FILE, or NAME=@- for standard input
    #[arg(short, long, value_name = "NAME=VALUE")]
    pub input: Vec<String>,
    /// The default route of tasks, as provider/model
    #[arg(short, long, value_name = "ROUTE")]
    pub model: Option<String>,
    /// Accept an answer that does not state its outcome, for models too small to state one
    #[arg(long)]
    pub no_require_outcome: bool,
    #[command(flatten)]
    pub start: StartArgs,
}

/// The arguments of `ask`.
#[derive(Args)]
pub struct AskArgs {
    /// The task. Standard input is appended unless it is a terminal
    pub prompt: Vec<String>,
    /// The route, as provider/model. Repeat the flag for a consensus
    #[arg(short, long, value_name = "ROUTE")]
    pub model: Vec<String>,
    /// The agent file to use as a template
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Work in a git worktree. `depute apply` puts the result into the workspace
    #[arg(long)]
    pub worktree: bool,
    /// A command that must exit with 0. After a failure, the model gets its output and continues
    #[arg(long, value_name = "COMMAND")]
    pub check: Vec<String>,
    /// Files that the model may not change, add or delete
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
    /// Accept an answer that does not state its outcome, for models too small to state one
    #[arg(long)]
    pub no_require_outcome: bool,
    #[command(flatten)]
    pub start: StartArgs,
}

/// The arguments of `agent`.
#[derive(Args)]
#[command(mut_arg("jobs", set_parent_jobs_default))]
pub struct AgentArgs {
    /// The goal. Standard input is appended unless it is a terminal
    pub goal: Vec<String>,
    /// The parent's route, as provider/model. Also the default route of its children
    #[arg(short, long, value_name = "ROUTE")]
    pub model: Option<String>,
    /// Accept an answer of the parent that does not state its outcome
    #[arg(long)]
    pub no_require_outcome: bool,
    #[command(flatten)]
    pub start: StartArgs,
}

/// The arguments of `mcp`.
#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    mut_arg("jobs", set_parent_jobs_default)
)]
pub struct McpArgs {
    #[command(subcommand)]
    pub command: Option<McpCommand>,
    /// The default route of tasks, as provider/model
    #[arg(short, long, value_name = "ROUTE")]
    pub model: Option<String>,
    #[command(flatten)]
    pub session: SessionFlags,
}

/// The subcommands of `mcp`.
#[derive(Subcommand)]
pub enum McpCommand {
    /// Add the server to Claude Code or Codex
    Install { parent: ParentProgram },
}

/// An MCP client that `mcp install` can configure.
#[derive(Clone, Copy, ValueEnum)]
pub enum ParentProgram {
    /// Claude Code
    #[value(alias = "claude-code")]
    Claude,
    /// Codex
    Codex,
}

/// The arguments of `retry` and `resume`.
#[derive(Args)]
pub struct ReopenArgs {
    /// A session id or a run id, in full or short form, or `last`
    pub id: String,
    /// Switch to this route
    #[arg(short, long, value_name = "ROUTE")]
    pub model: Option<String>,
    #[command(flatten)]
    pub start: StartArgs,
}

/// The arguments of `check`.
#[derive(Args)]
pub struct CheckArgs {
    /// The workflow, in YAML or JSON
    pub file: PathBuf,
    /// An input, as for `run`. Required inputs may be omitted
    #[arg(short, long, value_name = "NAME=VALUE")]
    pub input: Vec<String>,
    /// The default route of tasks, as provider/model
    #[arg(short, long, value_name = "ROUTE")]
    pub model: Option<String>,
    /// Print the graph as a Mermaid flowchart
    #[arg(long)]
    pub mermaid: bool,
    /// Validate only the file, not its routes, API keys or agent files
    #[arg(long)]
    pub offline: bool,
    #[command(flatten)]
    pub session: SessionFlags,
}

/// The arguments of `show`, `watch` and `cancel`.
#[derive(Args)]
pub struct TargetArgs {
    /// A session id or a run id, in full or short form, or `last`
    pub id: String,
}

/// The arguments of `diff`.
#[derive(Args)]
pub struct DiffArgs {
    /// A session id or a run id, in full or short form, or `last`
    pub id: String,
    /// Print only the number of changed lines in each file
    #[arg(long, conflicts_with = "binary")]
    pub stat: bool,
    /// Include binary files, for `git apply`
    #[arg(long)]
    pub binary: bool,
}

/// The arguments of `apply`.
#[derive(Args)]
pub struct ApplyArgs {
    /// A session id or a run id, in full or short form, or `last`
    pub id: String,
    /// Apply work that did not complete. Conflicts are still refused
    #[arg(long)]
    pub force: bool,
}

/// The arguments of `approve` and `deny`.
#[derive(Args)]
pub struct ApprovalArgs {
    /// A request id, or the id of a run or session that has exactly one pending request
    pub id: String,
}

/// The arguments of `ls`.
#[derive(Args)]
pub struct ListArgs {
    /// Only sessions that are running, completed, partial, failed, cancelled or timed_out
    #[arg(long, value_parser = parse_serde_variant::<Status>)]
    pub status: Option<Status>,
    /// Only sessions whose name contains this text
    #[arg(long, value_name = "TEXT")]
    pub name: Option<String>,
    /// Only sessions older than this session
    #[arg(long, value_name = "ID")]
    pub before: Option<String>,
    /// The maximum number of sessions to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    pub limit: usize,
}

/// The arguments of `events`.
#[derive(Args)]
pub struct EventsArgs {
    /// A session id or a run id, in full or short form, or `last`
    pub id: String,
    /// Only events after this cursor
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub after: Cursor,
    /// Stream new events until the session ends
    #[arg(short, long)]
    pub follow: bool,
}

/// The arguments of `agents`.
#[derive(Args)]
pub struct ListAgentsArgs {
    /// The directory whose agent files take precedence over the user's
    #[arg(long, value_name = "DIRECTORY", default_value = ".")]
    pub workspace: PathBuf,
}

/// The arguments of `prune`.
#[derive(Args)]
pub struct PruneArgs {
    /// Delete ended sessions that have not changed for this duration, such as 12h or 30d
    #[arg(long, value_name = "AGE", default_value = "30d")]
    #[arg(value_parser = humantime::parse_duration)]
    pub older_than: Duration,
}

/// The arguments of `ui`.
#[derive(Args)]
pub struct UiArgs {
    /// The session or run to show [default: the newest session]
    pub id: Option<String>,
    /// Print the URL without starting a browser
    #[arg(long)]
    pub no_open: bool,
}

/// The subcommands of `daemon`.
#[derive(Subcommand)]
pub enum DaemonCommand {
    /// Start the daemon if it is not running. Other commands start it on demand
    Start,
    /// Stop the daemon. Unfinished runs end as INTERRUPTED, and can be resumed
    Stop,
    /// Print whether the daemon is running
    Status,
    /// Run the daemon in this process
    #[command(hide = true)]
    Serve,
}
