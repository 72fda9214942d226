//! The `depute` command. `docs/cli.md` describes the command line, and `docs/api.md` the daemon.
//!
//! A module imports only modules that precede it in this order: `error`, `home`, `exit`,
//! `protocol`, `arguments`, `terminal`, `client`, `daemon`, `mcp`, `commands`.

mod arguments;
mod client;
mod commands;
mod daemon;
mod error;
mod exit;
mod home;
mod mcp;
mod protocol;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use depute_actors::{Code, Error, Result};

use crate::arguments::{Arguments, Command, DaemonCommand, GlobalArgs};
use crate::error::wrap_error;
use crate::exit::Exit;
use crate::terminal::escape::escape_control_chars;
use crate::terminal::output::{is_output_abandoned, print_error, print_notice};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { global, command } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return report_usage_error(&error).into(),
    };

    let result = match command {
        Command::Daemon(DaemonCommand::Serve) => daemon::run_process(),
        command => run_client_command(&global, command),
    };

    match result {
        Ok(_) if is_output_abandoned() => Exit::Interrupted.into(),
        Ok(exit) => exit.into(),
        Err(error) => {
            print_error(global.json, &error);
            Exit::Rejected.into()
        }
    }
}

/// Runs `command` on a single-threaded runtime.
fn run_client_command(global: &GlobalArgs, command: Command) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(wrap_error("Cannot create the async runtime"))?;

    let result = runtime.block_on(commands::run_command(global, command));

    // A blocking thread may still be reading a line from the terminal, so do not join it.
    runtime.shutdown_background();
    result
}

/// Prints a clap error. clap also reports `--help` and `--version` as errors, which exit 0.
fn report_usage_error(error: &clap::Error) -> Exit {
    if !error.use_stderr() {
        let _ = error.print();
        return Exit::Success;
    }

    let message = error.to_string();
    let has_json_flag = std::env::args_os()
        .take_while(|argument| argument != "--")
        .any(|argument| argument == "--json");

    if has_json_flag {
        let message = message.trim_start_matches("error: ");
        print_error(true, &Error::new(Code::InvalidSubagentSpec, message));
    } else {
        print_notice(&escape_control_chars(message.trim_end()));
    }

    Exit::Rejected
}
