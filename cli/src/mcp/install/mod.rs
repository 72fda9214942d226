//! Adds the MCP server to the configuration file of Claude Code or Codex, and preserves the rest
//! of that file.

mod claude;
mod codex;
mod config_file;
mod server_entry;

use std::path::PathBuf;

use depute_actors::{Code, Error, Result};
use depute_adapters::config::Environment;
use serde::Serialize;

use self::config_file::edit_file;
use self::server_entry::ServerEntry;
use crate::arguments::ParentProgram;
use crate::protocol::ClientContext;

/// The result of [`install_server`].
#[derive(Serialize)]
pub struct InstallReport {
    /// The path of the program's configuration file.
    pub path: PathBuf,
    /// False if the file already contained the entry.
    pub changed: bool,
}

/// Adds or updates the server's entry in the configuration file of `program`.
pub fn install_server(program: ParentProgram, context: &ClientContext) -> Result<InstallReport> {
    let path = find_config_path(program, &context.environment)?;
    let entry = ServerEntry::from_context(context)?;

    let add_server = |text: &str| match program {
        ParentProgram::Claude => claude::add_server(text, &entry),
        ParentProgram::Codex => codex::add_server(text, &entry),
    };

    match edit_file(&path, add_server) {
        Ok(changed) => Ok(InstallReport { path, changed }),
        Err(reason) => {
            let path = path.display();
            let message =
                format!("{path} was not changed: {reason}. Fix the error, and reinstall.");
            Err(Error::new(Code::InvalidConfig, message))
        }
    }
}

fn find_config_path(program: ParentProgram, environment: &Environment) -> Result<PathBuf> {
    let (variable, default_subdirectory, file_name) = match program {
        ParentProgram::Claude => ("CLAUDE_CONFIG_DIR", "", ".claude.json"),
        ParentProgram::Codex => ("CODEX_HOME", ".codex", "config.toml"),
    };

    if let Some(directory) = environment.get(variable) {
        return Ok(PathBuf::from(directory).join(file_name));
    }

    let Some(user_home) = environment.get_home_directory() else {
        let message = format!("HOME is not set. Set HOME or {variable}.");
        return Err(Error::new(Code::InvalidConfig, message));
    };

    Ok(user_home.join(default_subdirectory).join(file_name))
}
