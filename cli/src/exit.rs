//! Process exit codes.

use std::process::ExitCode;

use depute_actors::Status;

/// The exit code of a command.
#[derive(Clone, Copy)]
pub enum Exit {
    /// The command succeeded: every run is `completed` or `skipped`.
    Success = 0,
    /// Work started, and did not complete.
    Incomplete = 1,
    /// The command failed before any work started.
    Rejected = 2,
    /// The command received SIGINT.
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        if status.is_success() {
            Self::Success
        } else {
            Self::Incomplete
        }
    }
}
