//! Locates an external program, queries its version, and builds errors about the program.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use depute_actors::text::truncate_to_line;
use depute_actors::{Code, Error, Result};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::config::{Config, Program};
use crate::process::{Launcher, find_program};

const VERSION_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_VERSION_OUTPUT_BYTES: u64 = 4096;
const MAX_REPORTED_MESSAGE_BYTES: usize = 500;

impl Program {
    /// Resolves the program's executable from `config` and its `PATH`. Starts no process.
    pub(crate) fn find_executable(&self, config: &Config) -> Result<PathBuf> {
        let Self {
            runtime, package, ..
        } = self;
        let command = config
            .runtimes
            .get(*runtime)
            .and_then(|settings| settings.command.as_deref())
            .unwrap_or(self.command);

        find_program(command, config).ok_or_else(|| {
            let message = format!(
                "The {runtime} runtime requires the program `{command}`, which was not found. \
                 Install `{command}` with `npm install -g {package}`, or set `command` under \
                 [runtimes.{runtime}] to the program's absolute path."
            );
            Error::new(Code::CapabilityUnavailable, message)
        })
    }

    /// Runs the program with `--version`, and returns the version number, such as `2.1.358`.
    pub async fn query_version(&self, config: &Config, state_directory: &Path) -> Result<String> {
        let executable = self.find_executable(config)?;
        let output = read_version_output(&Launcher::new(config, state_directory), &executable)
            .await
            .map_err(|error| self.build_error(format!("did not report its version ({error})")))?;

        output
            .split_whitespace()
            .find(|word| word.starts_with(|character: char| character.is_ascii_digit()))
            .map(str::to_owned)
            .ok_or_else(|| {
                self.build_error("did not report its version (`--version` printed no number)")
            })
    }

    /// Builds the error for a crash or protocol violation. `predicate` completes the sentence
    /// "The program ...".
    pub(crate) fn build_error(&self, predicate: impl Display) -> Error {
        let Self {
            command,
            runtime,
            tested_version,
            ..
        } = self;
        let message = format!(
            "The program `{command}` of the {runtime} runtime {predicate}. Resume the run; if the \
             error recurs, check that `depute doctor` reports version {tested_version}."
        );
        Error::new(Code::RuntimeError, message)
    }

    /// Builds the error for a directory in `parent` that could not be created.
    pub(crate) fn build_directory_error(&self, parent: &Path, error: io::Error) -> Error {
        let message = format!(
            "The {} runtime cannot create a directory in {} ({error}). Check the free disk space \
             and write permissions, then resume the run.",
            self.runtime,
            parent.display()
        );
        Error::new(Code::RuntimeError, message)
    }

    /// Builds the error for a `restriction` that requires the gateway, on an account route.
    pub(crate) fn build_unenforceable_error(&self, restriction: &str) -> Error {
        let Self {
            account, command, ..
        } = self;
        let message = format!(
            "On {account}, `{command}` uses its own login and settings, so depute cannot enforce \
             {restriction}. Remove that setting, or use a provider's route."
        );
        Error::new(Code::CapabilityUnavailable, message)
    }

    /// Builds the error for a failed turn from the `http_status` and `text` that the program
    /// reported.
    pub(crate) fn build_turn_error(&self, http_status: Option<u64>, text: &str) -> Error {
        let http_status = http_status.and_then(|status| u16::try_from(status).ok());
        let login_remedy = format!("Log in again with `{}`, or use another route", self.command);
        let (code, remedy) = match http_status {
            Some(401 | 403) => (Code::AuthForbidden, login_remedy.as_str()),
            Some(402) => (
                Code::Entitlement,
                "Check the account's plan, or use another route",
            ),
            Some(404) => (Code::ModelUnavailable, "Check the model name"),
            Some(429) => (
                Code::RateLimited,
                "Resume the run later, or use another route",
            ),
            _ => (Code::RuntimeError, "Resume the run, or use another route"),
        };

        let text = truncate_to_line(text, MAX_REPORTED_MESSAGE_BYTES);
        let reason = text.trim_end_matches('.');
        let message = format!("`{}` failed: {reason}. {remedy}.", self.command);
        Error {
            retryable: http_status.is_some_and(|status| status == 429 || status >= 500),
            from_provider: http_status.is_some(),
            ..Error::from_provider(code, message, http_status)
        }
    }
}

async fn read_version_output(launcher: &Launcher, executable: &Path) -> io::Result<String> {
    let mut process = launcher.spawn_process(executable, |command| {
        command.arg("--version").stdout(Stdio::piped());
    })?;

    let mut output = String::new();
    if let Some(stdout) = process.stdout.take() {
        let mut reader = stdout.take(MAX_VERSION_OUTPUT_BYTES);
        timeout(VERSION_TIMEOUT, reader.read_to_string(&mut output)).await??;
    }
    Ok(output)
}
