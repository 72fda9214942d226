//! The page's port and token digests. Both are saved, so that an open page can reconnect to the
//! next daemon. A token itself is never saved: a child agent that can read the state directory
//! could use the token to approve its own requests.

use std::io::{self, Write};
use std::path::PathBuf;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::home::Home;

/// The number of most recent tokens that remain valid. Each daemon generates at most one token.
const MAX_VALID_TOKENS: usize = 32;

/// The contents of `page.json`.
#[derive(Serialize, Deserialize)]
pub struct PageSettings {
    pub port: u16,
    /// The SHA-256 digests of the valid tokens, oldest first.
    digests: Vec<Vec<u8>>,
}

impl PageSettings {
    /// Creates settings for `port` with no valid token.
    pub fn new(port: u16) -> Self {
        Self {
            port,
            digests: Vec::new(),
        }
    }

    /// Reads the settings file in `home`. Returns `None` if the file is missing or invalid.
    pub fn load_file(home: &Home) -> Option<Self> {
        let bytes = std::fs::read(get_settings_path(home)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// Atomically replaces the settings file in `home`.
    pub fn save_file(&self, home: &Home) -> io::Result<()> {
        // A temporary file has mode 0600, and renaming it preserves the mode.
        let mut file = tempfile::NamedTempFile::new_in(home.path())?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.persist(get_settings_path(home))?;
        Ok(())
    }

    /// Deletes the settings file in `home`, which invalidates all tokens.
    pub fn delete_file(home: &Home) {
        let _ = std::fs::remove_file(get_settings_path(home));
    }

    /// Makes `token` valid, and invalidates the oldest tokens in excess of [`MAX_VALID_TOKENS`].
    pub fn add_token(&mut self, token: &str) {
        self.digests.push(hash_token(token));

        let excess_count = self.digests.len().saturating_sub(MAX_VALID_TOKENS);
        self.digests.drain(..excess_count);
    }

    /// True if the digest of `token` is in `digests`.
    pub fn is_valid_token(&self, token: &str) -> bool {
        self.digests.contains(&hash_token(token))
    }
}

fn get_settings_path(home: &Home) -> PathBuf {
    home.path().join("page.json")
}

fn hash_token(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}
