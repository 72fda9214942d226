//! The directories in which programs save their conversations.

use std::fs::{self, DirEntry, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::process::create_private_directory;

/// The parent of all conversation directories, relative to the state directory.
const CONVERSATIONS_DIRECTORY: &str = "conversations";

/// The directory of one conversation, or of one session's conversations. A shared file lock
/// prevents pruning until this value is dropped.
pub(crate) struct ConversationDirectory {
    pub path: PathBuf,
    _lock: File,
}

impl ConversationDirectory {
    /// Opens or creates the directory `name`, and updates its modification time.
    pub(super) fn open(state_directory: &Path, name: &str) -> io::Result<Self> {
        let relative_path = format!("{CONVERSATIONS_DIRECTORY}/{name}");
        let path = create_private_directory(state_directory, &relative_path)?.canonicalize()?;

        let lock = File::open(&path)?;
        lock.lock_shared()?;
        lock.set_modified(SystemTime::now())?;
        Ok(Self { path, _lock: lock })
    }
}

/// Removes the conversations in `state_directory` that Claude Code and Codex saved for unfinished
/// runs, if they have been unused for at least `min_age`. Returns the number of removed
/// directories.
///
/// Such a run can still be resumed from its journal. A directory that is in use is not removed.
pub fn prune_conversations(state_directory: &Path, min_age: Duration) -> usize {
    let Ok(entries) = fs::read_dir(state_directory.join(CONVERSATIONS_DIRECTORY)) else {
        return 0;
    };

    let mut removed_count = 0;
    for entry in entries.flatten() {
        let is_expired = get_age(&entry).is_some_and(|age| age >= min_age);
        if is_expired && remove_unlocked_directory(&entry.path()).is_ok() {
            removed_count += 1;
        }
    }
    removed_count
}

fn get_age(entry: &DirEntry) -> Option<Duration> {
    entry.metadata().ok()?.modified().ok()?.elapsed().ok()
}

fn remove_unlocked_directory(directory: &Path) -> io::Result<()> {
    let lock = File::open(directory)?;
    lock.try_lock()?;
    fs::remove_dir_all(directory)
}
