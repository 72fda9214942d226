//! `depute mcp` and `depute mcp install`.

use std::io::IsTerminal;

use depute_actors::Result;

use crate::arguments::{GlobalArgs, McpArgs, McpCommand, ParentProgram};
use crate::exit::Exit;
use crate::mcp::install::{InstallReport, install_server};
use crate::mcp::serve_stdio;
use crate::terminal::escape::escape_line;
use crate::terminal::output::{print_notice, print_output};

/// Runs `depute mcp`.
pub async fn run_mcp_command(global: &GlobalArgs, args: McpArgs) -> Result<Exit> {
    if let Some(McpCommand::Install { parent }) = args.command {
        let report = install_server(parent, &global.load_context()?)?;
        print_output(global, &report, |report| {
            format_install_report(report, parent)
        })?;
        return Ok(Exit::Success);
    }

    if std::io::stdin().is_terminal() {
        print_notice(
            "This command is an MCP server, which an MCP client starts. \
             Configure a client with `depute mcp install claude|codex`.",
        );
    }

    serve_stdio(global.config.clone(), args.model, args.session.into()).await?;
    Ok(Exit::Success)
}

fn format_install_report(report: &InstallReport, program: ParentProgram) -> String {
    let state = if report.changed {
        "is now"
    } else {
        "was already"
    };
    let path = report.path.to_string_lossy();
    let instructions = match program {
        ParentProgram::Claude => {
            "Restart Claude Code. It prompts for approval before it first delegates; \
             with -p, pass --allowedTools mcp__depute."
        }
        ParentProgram::Codex => {
            "Restart Codex. Install again after you add a provider, \
             so that Codex forwards its API key."
        }
    };

    format!(
        "depute {state} configured in {}.\n{instructions}\n",
        escape_line(&path)
    )
}
