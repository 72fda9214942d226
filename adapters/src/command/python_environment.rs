//! Hides a Python environment that imports the main checkout from the commands of a worktree.
//!
//! Tests that ran in such an environment would test the user's code, not the worktree's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tokio::process::Command;

const PREFIX_VARIABLES: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];

/// The changes to a command's variables.
#[derive(Default)]
pub(super) struct VariableChanges {
    removed_names: Vec<&'static str>,
    search_path: Option<String>,
}

impl VariableChanges {
    /// Finds the entries of `variables` that select an environment with an editable install of the
    /// repository that contains `main_workspace`. Reads the disk.
    pub fn hide_editable_installs(
        variables: &BTreeMap<String, String>,
        main_workspace: &Path,
    ) -> Self {
        let checkout = main_workspace
            .ancestors()
            .find(|directory| directory.join(".git").exists())
            .unwrap_or(main_workspace);
        let is_hidden = |prefix: &Path| has_editable_install(prefix, checkout);

        let mut removed_names = PREFIX_VARIABLES.to_vec();
        removed_names.retain(|name| {
            variables
                .get(*name)
                .is_some_and(|prefix| is_hidden(Path::new(prefix)))
        });

        let search_path = variables.get("PATH").map(|search_path| {
            let directories: Vec<&str> = search_path
                .split(':')
                .filter(|directory| !Path::new(directory).parent().is_some_and(is_hidden))
                .collect();
            directories.join(":")
        });
        Self {
            removed_names,
            search_path,
        }
    }

    pub fn apply_to_command(&self, command: &mut Command) {
        for name in &self.removed_names {
            command.env_remove(name);
        }
        if let Some(search_path) = &self.search_path {
            command.env("PATH", search_path);
        }
    }
}

/// True if `prefix` is a virtual or conda environment whose import hooks name a path in `checkout`.
fn has_editable_install(prefix: &Path, checkout: &Path) -> bool {
    if !prefix.join("pyvenv.cfg").exists() && !prefix.join("conda-meta").exists() {
        return false;
    }

    list_entries(&prefix.join("lib"))
        .flat_map(|directory| list_entries(&directory.join("site-packages")))
        .filter(|path| is_import_hook(path))
        .filter_map(|path| fs::read_to_string(path).ok())
        .any(|text| {
            text.split(['\n', '\r', '\'', '"'])
                .any(|path| Path::new(path).starts_with(checkout))
        })
}

fn is_import_hook(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_hook_name = name.ends_with(".pth")
        || name.ends_with(".egg-link")
        || (name.contains("editable") && name.ends_with(".py"));
    is_hook_name && path.is_file()
}

fn list_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
