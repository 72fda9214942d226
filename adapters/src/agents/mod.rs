//! Finds agent files: Markdown with front matter, in Claude Code's format. `docs/agents.md`
//! describes the format.

pub(crate) mod file;
pub(crate) mod front_matter;
#[cfg(test)]
mod tests;
pub(crate) mod tool_names;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use depute_actors::text::find_closest_match;
use depute_actors::{AgentTemplate, Agents, Code, Error, Result};
use serde::{Deserialize, Serialize};

pub use self::file::{AgentFile, SkippedFile};
use self::file::{get_file_stem, load_agent_file};
pub use self::tool_names::suggest_tool_name;
use crate::config::Config;
use crate::document::{escape_nonprintable_chars, quote_name};

const AGENT_DIRECTORIES: [&str; 2] = [".claude/agents", ".agents/agents"];
const MAX_DIRECTORY_DEPTH: usize = 5;

/// Loads agent files from a workspace, then from the user's home directory. Nothing is cached.
#[derive(Clone, Debug)]
pub struct AgentFiles {
    user_home: Option<PathBuf>,
    model_aliases: BTreeMap<String, String>,
}

/// The output of `depute agents`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentListing {
    /// The usable files, sorted by agent name.
    pub agents: Vec<AgentFile>,
    /// The invalid and shadowed files.
    pub skipped: Vec<SkippedFile>,
}

impl AgentFiles {
    /// Takes the user's home directory and `model_aliases` from `config`.
    pub fn new(config: &Config) -> Self {
        Self {
            user_home: config.environment.get_home_directory(),
            model_aliases: config.model_aliases.clone(),
        }
    }

    /// Loads every agent file visible from `workspace`. The first file with a name shadows later
    /// ones, even if the first file is invalid.
    pub fn list_agents(&self, workspace: &Path) -> AgentListing {
        let mut listing = AgentListing::default();
        let mut first_paths_by_name = HashMap::new();

        for path in self.find_paths(workspace) {
            let result = load_agent_file(&path, &self.model_aliases);
            let name = match &result {
                Ok(agent) => agent.template.name.clone(),
                Err(skipped) => skipped.name.clone(),
            };
            let first_path = first_paths_by_name
                .entry(name.clone())
                .or_insert_with(|| path.clone());

            match result {
                Ok(agent) if *first_path == path => listing.agents.push(agent),
                Ok(AgentFile { path, .. }) => {
                    let reason = escape_nonprintable_chars(&format!(
                        "{path}: {} has the same name and takes precedence.",
                        first_path.display()
                    ));
                    listing.skipped.push(SkippedFile { path, name, reason });
                }
                Err(skipped) => listing.skipped.push(skipped),
            }
        }

        listing
            .agents
            .sort_by(|left, right| left.template.name.cmp(&right.template.name));
        listing
    }

    fn find_paths(&self, workspace: &Path) -> Vec<PathBuf> {
        let mut roots = vec![workspace];
        if let Some(home) = &self.user_home
            && home.canonicalize().ok() != workspace.canonicalize().ok()
        {
            roots.push(home);
        }

        roots
            .into_iter()
            .flat_map(|root| AGENT_DIRECTORIES.map(|directory| root.join(directory)))
            .flat_map(find_markdown_files)
            .collect()
    }
}

fn find_markdown_files(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    ignore::WalkBuilder::new(directory)
        .standard_filters(false)
        .hidden(true)
        .follow_links(true)
        .max_depth(Some(MAX_DIRECTORY_DEPTH))
        .sort_by_file_name(Ord::cmp)
        .build()
        .flatten()
        .filter(|entry| {
            entry
                .file_type()
                .is_some_and(|file_type| file_type.is_file())
        })
        .map(ignore::DirEntry::into_path)
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
        })
}

impl Agents for AgentFiles {
    fn all(&self, workspace: &Path) -> Vec<AgentTemplate> {
        self.list_agents(workspace)
            .agents
            .into_iter()
            .map(|agent| agent.template)
            .collect()
    }

    fn find(&self, workspace: &Path, name: &str) -> Result<AgentTemplate> {
        let AgentListing { agents, skipped } = self.list_agents(workspace);
        if let Some(agent) = agents.iter().find(|agent| agent.template.name == name) {
            return Ok(agent.template.clone());
        }
        if let Some(file) = skipped.iter().find(|file| file.name == name) {
            return Err(build_not_found_error(name, &file.reason));
        }
        if let Some(agent) = agents
            .iter()
            .find(|agent| get_file_stem(Path::new(&agent.path)) == name)
        {
            return Ok(agent.template.clone());
        }

        let agent_names = agents.iter().map(|agent| agent.template.name.as_str());
        let remedy = match find_closest_match(name, agent_names) {
            Some(suggestion) => format!(
                "Did you mean {}?",
                escape_nonprintable_chars(&quote_name(suggestion))
            ),
            None => format!(
                "Create one in {}; `depute agents` lists them.",
                AGENT_DIRECTORIES.join(" or ")
            ),
        };
        Err(build_not_found_error(name, &remedy))
    }
}

fn build_not_found_error(name: &str, remedy: &str) -> Error {
    let message = format!(
        "No usable agent file is named {}. {remedy}",
        escape_nonprintable_chars(&quote_name(name))
    );
    Error::new(Code::InvalidSubagentSpec, message)
}
