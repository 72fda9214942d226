//! Large values, stored outside sled and identified by their BLAKE3 hash.
//!
//! Each session appends its values to one file. A commit therefore syncs one file however many
//! values it has, and a prune frees a session's values without copying any.

mod reader;
mod writer;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use depute_actors::SessionId;
use serde::{Deserialize, Serialize};

pub use self::reader::BlobReader;
pub use self::writer::BlobWriter;
use crate::directory::sync_directory;

const DIRECTORY_NAME: &str = "values";
/// The extension of a file that marks its session as pruned.
const TOMBSTONE_EXTENSION: &str = "pruned";

/// The stored reference to a large value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlobReference {
    /// The value's BLAKE3 hash, in hexadecimal.
    pub hash: String,
    pub offset: u64,
    pub length: u64,
}

/// The paths of a store's value files and tombstones.
#[derive(Clone)]
pub struct BlobFiles {
    store_path: PathBuf,
}

impl BlobFiles {
    pub fn new(store_path: &Path) -> Self {
        Self {
            store_path: store_path.to_owned(),
        }
    }

    /// Turns the value file of each of `sessions` that has one into an empty tombstone, which frees
    /// its space without needing any. The sessions must be hidden from reads.
    pub fn replace_with_tombstones(&self, sessions: &[SessionId]) -> io::Result<()> {
        let mut tombstone_paths = Vec::new();
        for session in sessions {
            let tombstone_path = self.build_tombstone_path(*session);
            match fs::rename(self.build_value_path(*session), &tombstone_path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => result?,
            }
            if tombstone_path.exists() {
                tombstone_paths.push(tombstone_path);
            }
        }
        if tombstone_paths.is_empty() {
            return Ok(());
        }

        sync_directory(&self.store_path)?;
        for path in tombstone_paths {
            File::create(path)?;
        }
        Ok(())
    }

    pub fn has_values(&self, session: SessionId) -> bool {
        self.build_value_path(session).exists()
    }

    pub fn has_tombstone(&self, session: SessionId) -> bool {
        self.build_tombstone_path(session).exists()
    }

    /// Removes the tombstones of `sessions`, whose records must be gone.
    pub fn remove_tombstones(&self, sessions: &[SessionId]) -> io::Result<()> {
        for session in sessions {
            if self.has_tombstone(*session) {
                fs::remove_file(self.build_tombstone_path(*session))?;
            }
        }
        Ok(())
    }

    /// Removes the value files of `sessions`, which must have no records.
    pub fn remove_values(&self, sessions: &[SessionId]) -> io::Result<()> {
        sessions
            .iter()
            .try_for_each(|session| fs::remove_file(self.build_value_path(*session)))
    }

    /// Lists the sessions that have a value file.
    pub fn list_sessions(&self) -> io::Result<Vec<SessionId>> {
        let entries = match fs::read_dir(self.build_directory_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        Ok(entries
            .iter()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect())
    }

    fn build_directory_path(&self) -> PathBuf {
        self.store_path.join(DIRECTORY_NAME)
    }

    fn build_value_path(&self, session: SessionId) -> PathBuf {
        self.build_directory_path().join(session.to_string())
    }

    fn build_tombstone_path(&self, session: SessionId) -> PathBuf {
        self.store_path
            .join(session.to_string())
            .with_extension(TOMBSTONE_EXTENSION)
    }
}
