//! `depute agents`: lists the agent files without the daemon.

use std::fmt::Write;
use std::path::Path;

use depute_actors::Result;
use depute_actors::text::truncate_to_line;
use depute_adapters::agents::{AgentFile, AgentFiles, AgentListing};

use crate::arguments::GlobalArgs;
use crate::exit::Exit;
use crate::terminal::escape::escape_control_chars;
use crate::terminal::format::format_table;
use crate::terminal::output::print_output;

const MAX_DESCRIPTION_BYTES: usize = 60;
const EMPTY_LIST_MESSAGE: &str = "No agent files. Add them to .claude/agents or .agents/agents, in \
    the workspace or in your home directory.\n";

/// Runs `depute agents`.
pub fn list_agent_files(global: &GlobalArgs, workspace: &Path) -> Result<Exit> {
    let config = global.load_context()?.parse_config()?;
    let listing = AgentFiles::new(&config).list_agents(workspace);

    print_output(global, &listing, format_listing)?;
    Ok(Exit::Success)
}

fn format_listing(listing: &AgentListing) -> String {
    let mut output = if listing.agents.is_empty() {
        EMPTY_LIST_MESSAGE.to_owned()
    } else {
        let header = ["NAME", "MODEL", "FILE", "DESCRIPTION"];
        format_table(header, listing.agents.iter().map(format_agent_row))
    };

    for agent in &listing.agents {
        let mut write_note = |note: &str| {
            let line = format!("Note on {}: {note}", agent.template.name);
            let _ = writeln!(output, "{}", escape_control_chars(&line));
        };

        if let Some(Err(model_error)) = &agent.template.model {
            write_note(model_error);
        }
        for note in &agent.notes {
            write_note(note);
        }
    }

    for file in &listing.skipped {
        let _ = writeln!(output, "Skipped {}", escape_control_chars(&file.reason));
    }

    output
}

fn format_agent_row(agent: &AgentFile) -> [String; 4] {
    let template = &agent.template;
    let model = match &template.model {
        Some(Ok(route)) => route.clone(),
        Some(Err(_)) => "(requires -m)".to_owned(),
        None => String::new(),
    };
    let description = truncate_to_line(&template.description, MAX_DESCRIPTION_BYTES);

    [
        template.name.clone(),
        model,
        agent.path.clone(),
        description,
    ]
}
