//! The state directory, which contains the store and the daemon's socket and log.

use std::fmt::Display;
use std::fs::{DirBuilder, File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use depute_actors::{Code, Error, Result};
use depute_adapters::config::{self, Environment};

const SOCKET_FILE_NAME: &str = "owner.sock";
const LOG_FILE_NAME: &str = "owner.log";
/// The maximum length of a Unix socket path that is valid on both Linux and macOS.
const MAX_SOCKET_PATH_BYTES: usize = 103;

/// An open state directory (`DEPUTE_HOME`).
#[derive(Clone)]
pub struct Home {
    path: PathBuf,
    directory: Arc<File>,
}

impl Home {
    /// Opens the state directory that the environment of this process selects.
    pub fn from_environment() -> Result<Self> {
        Self::open(config::resolve_state_directory(&Environment::current())?)
    }

    /// Opens the state directory at `path`, creating it with mode 0700 if it does not exist.
    pub fn open(path: PathBuf) -> Result<Self> {
        let directory = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .and_then(|()| File::open(&path))
            .map_err(|error| build_directory_error(&path, &error))?;

        Ok(Self {
            directory: Arc::new(directory),
            path,
        })
    }

    /// The path of the directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the path of the daemon's log file.
    pub fn get_log_path(&self) -> PathBuf {
        self.path.join(LOG_FILE_NAME)
    }

    /// Returns a path of the daemon's socket that is short enough for `bind` and `connect`.
    ///
    /// The path may refer to the directory's file descriptor, so it is valid only while `self` or
    /// a clone of it exists.
    pub fn get_socket_path(&self) -> Result<PathBuf> {
        let socket_path = self.path.join(SOCKET_FILE_NAME);
        if socket_path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
            return Ok(socket_path);
        }

        if cfg!(target_os = "linux") {
            let descriptor = self.directory.as_raw_fd();
            return Ok(format!("/proc/self/fd/{descriptor}/{SOCKET_FILE_NAME}").into());
        }

        let reason = format!(
            "the socket path is too long ({} bytes, and the limit is {MAX_SOCKET_PATH_BYTES})",
            socket_path.as_os_str().len()
        );
        Err(self.build_error(&reason))
    }

    /// Builds the `PERSISTENCE_UNAVAILABLE` error for a directory that is unusable for `reason`.
    pub fn build_error(&self, reason: &dyn Display) -> Error {
        build_directory_error(&self.path, reason)
    }
}

fn build_directory_error(path: &Path, reason: &dyn Display) -> Error {
    let message = format!(
        "Cannot use the state directory {}: {reason}. \
         Set DEPUTE_HOME to a writable directory that you own.",
        path.display()
    );
    Error::new(Code::PersistenceUnavailable, message)
}

/// Returns options that open a file for appending, and create it with mode 0600 if it is missing.
pub fn build_append_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600);
    options
}
