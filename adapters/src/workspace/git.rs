//! Runs git so that it executes no program that a repository configures, and ignores the settings
//! that would hide a change.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;

use tokio::process::Command;

use super::runner::GitRunner;
use super::version::check_version;

const CONFIG_OVERRIDES: &[(&str, &str)] = &[
    // These run programs.
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    // These make a modified file appear unmodified, or refuse to stage it.
    ("core.ignoreStat", "false"),
    ("core.checkStat", "default"),
    ("core.trustctime", "true"),
    ("core.untrackedCache", "false"),
    ("core.safecrlf", "false"),
    // With `index.skipHash`, git 2.47 writes a split index that it cannot read back.
    ("core.splitIndex", "false"),
    // This would add an extension to the repository's configuration.
    ("worktree.useRelativePaths", "false"),
    // Other worktrees update references concurrently. The values are in milliseconds.
    ("core.packedRefsTimeout", "3000"),
    ("reftable.lockTimeout", "3000"),
    ("core.fsync", "committed,reference"),
    ("core.quotePath", "false"),
    ("merge.renormalize", "false"),
];

const IDENTITY_VARIABLES: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "depute"),
    ("GIT_COMMITTER_NAME", "depute"),
    ("GIT_AUTHOR_EMAIL", "depute@localhost"),
    ("GIT_COMMITTER_EMAIL", "depute@localhost"),
];

/// Replaces the program of one `merge.NAME` section with git's text merge. An empty command would
/// succeed, and discard one side.
const MERGE_DRIVER_OVERRIDES: &[(&str, &str)] = &[(
    "driver",
    "git merge-file -L ours -L base -L theirs %A %O %B",
)];

/// The keys and values that disable one `filter.NAME` section.
const FILTER_OVERRIDES: &[(&str, &str)] = &[
    ("clean", ""),
    ("smudge", ""),
    ("process", ""),
    ("required", "false"),
];

/// The keys and values that disable one `hook.NAME` section.
const HOOK_OVERRIDES: &[(&str, &str)] = &[("enabled", "false")];

/// Runs git commands in one directory.
#[derive(Clone)]
pub(super) struct GitClient {
    runner: GitRunner,
    directory: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    config_overrides: Vec<(String, &'static str)>,
}

impl GitClient {
    /// Creates a client that runs git in `directory`, with the additional environment `variables`.
    /// Fails if git is too old.
    pub async fn new(
        runner: &GitRunner,
        directory: &Path,
        variables: Vec<(&'static str, OsString)>,
    ) -> io::Result<Self> {
        let mut git = Self {
            runner: runner.clone(),
            directory: directory.to_owned(),
            variables,
            config_overrides: Vec::new(),
        };
        for (key, value) in CONFIG_OVERRIDES {
            git.override_config(key, value);
        }
        check_version(&git.run_command(&["version"]).await?).map_err(io::Error::other)?;

        // No single option disables all filters, hooks and merge drivers, so each is named.
        let config_keys = git
            .run_command(&["config", "--list", "--name-only", "-z"])
            .await?;
        for config_key in config_keys.split('\0') {
            let Some((section, _)) = config_key.rsplit_once('.') else {
                continue;
            };
            let overrides = match section.split_once('.') {
                Some(("filter", _)) => FILTER_OVERRIDES,
                Some(("hook", _)) => HOOK_OVERRIDES,
                Some(("merge", _)) => MERGE_DRIVER_OVERRIDES,
                _ => continue,
            };
            for (key, value) in overrides {
                git.override_config(&format!("{section}.{key}"), value);
            }
        }
        Ok(git)
    }

    /// Sets `key` to `value` for all later commands of this client.
    pub fn override_config(&mut self, key: &str, value: &'static str) {
        self.config_overrides.push((key.to_owned(), value));
    }

    /// Returns a client that also sets the environment variable `name`.
    pub fn with_variable(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((name, value.into()));
        git
    }

    /// Returns a client for the same repository and index, whose working tree is `directory`.
    pub fn with_work_tree(&self, directory: &Path) -> Self {
        self.with_variable("GIT_WORK_TREE", directory)
            .with_directory(directory)
    }

    /// Returns a client whose commands run in `directory`.
    pub fn with_directory(mut self, directory: &Path) -> Self {
        self.directory = directory.to_owned();
        self
    }

    /// Returns a client that treats every tracked path as part of the checkout, unless its index
    /// entry has the skip-worktree flag.
    pub fn without_sparse_patterns(mut self) -> Self {
        self.override_config("core.sparseCheckout", "false");
        self.override_config("index.sparse", "false");
        self
    }

    /// Runs git with `arguments`, and returns at most `max_bytes` of its standard output.
    pub async fn run_with_output_limit(
        &self,
        arguments: &[&str],
        max_bytes: usize,
    ) -> io::Result<Vec<u8>> {
        let mut git = self.clone();
        git.runner.max_output_bytes = max_bytes as u64;
        let output = git.run_process(arguments, &[]).await?;

        // git fails if the pipe closes before it has written everything.
        if output.stdout.len() == max_bytes {
            return Ok(output.stdout);
        }
        extract_stdout(arguments[0], output)
    }

    /// Returns the object ID of `revision`.
    pub async fn resolve_revision(&self, revision: &str) -> io::Result<String> {
        self.run_command(&["rev-parse", "--verify", revision]).await
    }

    /// Returns the object ID of `revision`, or `None` if it does not exist.
    pub async fn find_revision(&self, revision: &str) -> io::Result<Option<String>> {
        let arguments = ["rev-parse", "--verify", "--quiet", revision];
        let output = self.run_process(&arguments, &[]).await?;

        if output.status.code() == Some(1) {
            return Ok(None);
        }
        decode_text(extract_stdout(arguments[0], output)?).map(Some)
    }

    /// Runs git with `arguments`, and returns its standard output without the final newline.
    pub async fn run_command(&self, arguments: &[&str]) -> io::Result<String> {
        decode_text(self.run_with_input(arguments, &[]).await?)
    }

    /// Runs git with `arguments`, and returns its standard output.
    pub async fn read_output(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        self.run_with_input(arguments, &[]).await
    }

    /// Runs git with `arguments` and `input` on standard input, and returns its standard output.
    pub async fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        extract_stdout(arguments[0], self.run_process(arguments, input).await?)
    }

    /// Like [`Self::run_with_input`], but a nonzero exit status is not an error.
    pub async fn run_process(&self, arguments: &[&str], input: &[u8]) -> io::Result<Output> {
        let configure = |command: &mut Command| self.configure_command(command, arguments);
        self.runner
            .run_process(arguments[0], input, configure)
            .await
    }

    fn configure_command(&self, command: &mut Command, arguments: &[&str]) {
        command
            .args(arguments)
            .current_dir(&self.directory)
            .envs(IDENTITY_VARIABLES)
            .envs(self.variables.iter().cloned());

        // A partial clone would fetch objects with a transport program that the repository sets.
        command.env("GIT_ALLOW_PROTOCOL", "");

        command.env("GIT_CONFIG_COUNT", self.config_overrides.len().to_string());
        for (index, (key, value)) in self.config_overrides.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
    }
}

/// Returns the standard output of a successful command, or else an error with its standard error.
pub(super) fn extract_stdout(subcommand: &str, output: Output) -> io::Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }

    let error_text = String::from_utf8_lossy(&output.stderr);
    let message = format!("`git {subcommand}` failed with \"{}\"", error_text.trim());
    Err(io::Error::other(message))
}

fn decode_text(bytes: Vec<u8>) -> io::Result<String> {
    let text = String::from_utf8(bytes).map_err(io::Error::other)?;
    Ok(text.trim_suffix('\n').to_owned())
}
