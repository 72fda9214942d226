//! Store failures, and their conversion to the public error type.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use depute_actors::{Code, Error, SessionId};

/// A store failure. Its text completes the sentence "The store at PATH ...".
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("is open in another process. Use that process, or stop it first")]
    Locked,
    #[error("was removed or replaced while it was open. Open it again")]
    Removed,
    #[error(
        "has format {0}, which is newer than this depute can read. Upgrade depute; the store \
             is unchanged"
    )]
    NewerFormat(u32),
    #[error(
        "has a record of version {0}, which is newer than this depute can read. Upgrade depute"
    )]
    NewerRecord(u16),
    #[error("is pruning session {0}, which therefore cannot change")]
    SessionPruned(SessionId),
    #[error("is corrupt: {0}. Restore it from a backup, or rename it to start a new one")]
    Corrupt(String),
    #[error(
        "is corrupt in its volume {volume}: {reason}. Restore that volume's files from a \
             backup, or move them out of the store"
    )]
    CorruptVolume { volume: String, reason: String },
    #[error(
        "could not be read or written: {0}. Free disk space or repair the disk, then reopen \
             the store and resume"
    )]
    Io(#[from] io::Error),
    /// Its text is a complete sentence.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// An error that has already been converted.
    #[error(transparent)]
    Public(Error),
}

/// A large value that is missing, truncated or corrupt.
#[derive(Debug, thiserror::Error)]
#[error(
    "The stored value {hash} ({length} bytes at offset {offset} of {}) cannot be read: {cause}. \
     Restore that file from a backup, or retry the run.",
    path.display()
)]
pub struct BlobError {
    pub hash: String,
    pub offset: u64,
    pub length: u64,
    pub path: PathBuf,
    pub cause: io::Error,
}

impl BlobError {
    pub fn to_public_error(&self) -> Error {
        Error::new(Code::PersistenceUnavailable, self.to_string())
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => Self::Io(error),
            sled::Error::Corruption { .. } => {
                Self::Corrupt("sled detected corrupt data".to_owned())
            }
            other => Self::Corrupt(other.to_string()),
        }
    }
}

impl StoreError {
    /// True if the file system or the user's quota has no space left.
    pub fn is_disk_full(&self) -> bool {
        let Self::Io(error) = self else {
            return false;
        };
        matches!(
            error.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded
        )
    }

    /// Converts to a `PERSISTENCE_UNAVAILABLE` error that names `store_path`.
    pub fn into_public_error(self, store_path: &Path) -> Error {
        let message = format!("The store at {} {self}.", store_path.display());
        let error = Error::new(Code::PersistenceUnavailable, message);
        match self {
            Self::Locked => error.retryable(),
            Self::Blob(blob_error) => blob_error.to_public_error(),
            Self::Public(public_error) => public_error,
            _ => error,
        }
    }
}
