//! The subcommands. Each converts its arguments to calls of the daemon or the library, and prints
//! the result.

mod agent;
mod agents;
mod changes;
mod check;
mod daemon;
mod demo;
mod doctor;
mod follow;
mod last;
mod launch;
mod mcp;
mod mutations;
mod queries;
mod routes;
mod start;
mod stdin;
mod ui;

use clap::CommandFactory;
use depute_actors::Result;
use depute_adapters::workflow::Workflow;

use crate::arguments::{Arguments, Command, GlobalArgs};
use crate::exit::Exit;
use crate::terminal::output::write_stdout;

/// Runs `command`. An error means that no work has started.
pub async fn run_command(global: &GlobalArgs, mut command: Command) -> Result<Exit> {
    if let Some(id) = command.get_id_mut() {
        last::expand_last_id(id).await?;
    }

    match command {
        Command::Run(args) => start::run_workflow(global, args).await,
        Command::Ask(args) => start::run_task(global, args).await,
        Command::Agent(args) => agent::run_parent_agent(global, args).await,
        Command::Mcp(args) => mcp::run_mcp_command(global, args).await,
        Command::Retry(args) => start::reopen_target(global, "retry", args).await,
        Command::Resume(args) => start::reopen_target(global, "resume", args).await,
        Command::Watch(args) => follow::watch_target(global, &args.id).await,
        Command::Ls(args) => queries::list_sessions(global, args).await,
        Command::Show(args) => queries::show_target(global, &args.id).await,
        Command::Diff(args) => changes::show_diff(global, args).await,
        Command::Apply(args) => changes::apply_work(global, args).await,
        Command::Events(args) => queries::print_events(global, args).await,
        Command::Export => queries::export_store().await,
        Command::Cancel(args) => mutations::cancel_target(global, &args.id).await,
        Command::Approve(args) => mutations::decide_request(global, &args.id, true).await,
        Command::Deny(args) => mutations::decide_request(global, &args.id, false).await,
        Command::Prune(args) => mutations::prune_sessions(global, args.older_than).await,
        Command::Check(args) => check::check_workflow(global, args).await,
        Command::Routes => routes::list_routes(global).await,
        Command::Agents(args) => agents::list_agent_files(global, &args.workspace),
        Command::Schema => print_schema(),
        Command::Completions { shell } => print_completions(shell),
        Command::Doctor => doctor::run_checks(global).await,
        Command::Daemon(command) => daemon::run_daemon_command(global, command).await,
        Command::Ui(args) => ui::open_page(global, args).await,
        Command::Demo => demo::run_demo(global).await,
    }
}

fn print_schema() -> Result<Exit> {
    write_stdout(&format!("{:#}\n", Workflow::build_json_schema()))?;
    Ok(Exit::Success)
}

fn print_completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "depute", &mut script);

    write_stdout(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Success)
}
