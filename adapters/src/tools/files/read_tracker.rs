//! Tracks the contents of files as the child last read or wrote them, so that the child does not
//! overwrite a later change by another writer.

use std::collections::HashMap;
use std::path::Path;

use depute_actors::{Child, Step};
use parking_lot::Mutex;

use crate::stable_hash::compute_stable_hash;

/// The prefix of the journal marks that store the hashes. Part of the stored format.
const MARK_PREFIX: &str = "seen:";

/// Stores a content hash for each real path. The hashes are also journalled, because files are
/// most likely to change between a crash and a resume.
pub(super) struct ReadTracker {
    /// Content hashes by mark name.
    hashes: Mutex<HashMap<String, String>>,
    child: Child,
}

impl ReadTracker {
    /// Restores the hashes from the journal of `child`.
    pub fn new(child: &Child) -> Self {
        let mut hashes = HashMap::new();
        for step in child.journal().iter() {
            if let Step::Mark { name, value } = step
                && name.starts_with(MARK_PREFIX)
            {
                hashes.insert(name.clone(), value.clone());
            }
        }

        Self {
            hashes: Mutex::new(hashes),
            child: child.clone(),
        }
    }

    /// Records that the child has read or written `contents` at `path`.
    pub fn record_contents(&self, path: &Path, contents: &[u8]) {
        let name = format_mark_name(path);
        let hash = hash_contents(contents);

        let previous_hash = self.hashes.lock().insert(name.clone(), hash.clone());
        if previous_hash.as_ref() != Some(&hash) {
            self.child.note(Step::Mark { name, value: hash });
        }
    }

    /// Returns true if a hash was recorded for `path`, and the hash of `contents` differs.
    pub fn has_changed(&self, path: &Path, contents: &[u8]) -> bool {
        let hashes = self.hashes.lock();
        hashes
            .get(&format_mark_name(path))
            .is_some_and(|hash| *hash != hash_contents(contents))
    }
}

fn format_mark_name(path: &Path) -> String {
    format!("{MARK_PREFIX}{}", path.display())
}

fn hash_contents(contents: &[u8]) -> String {
    format!("{:x}", compute_stable_hash(contents))
}
