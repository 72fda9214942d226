//! The locks that admit one writing attempt at a time to a directory tree.
//!
//! A writer locks its workspace exclusively, and each ancestor directory in shared mode. Nested
//! workspaces therefore exclude each other, and siblings do not. Locks are acquired from the root
//! down, which rules out a deadlock.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

type DirectoryLock = RwLock<()>;

/// The locks that are held or awaited, by canonical path.
#[derive(Default)]
pub(super) struct WriteLocks(Mutex<HashMap<PathBuf, Weak<DirectoryLock>>>);

/// The right to write a workspace. Dropping it releases the locks.
pub(super) struct WriteGuard {
    _workspace_guard: OwnedRwLockWriteGuard<()>,
    _ancestor_guards: Vec<OwnedRwLockReadGuard<()>>,
}

impl WriteLocks {
    /// Locks `workspace`, a canonical path, if that needs no wait.
    pub fn try_lock_workspace(&self, workspace: &Path) -> Option<WriteGuard> {
        let (ancestor_locks, workspace_lock) = self.get_locks(workspace);

        let mut ancestor_guards = Vec::new();
        for lock in ancestor_locks {
            ancestor_guards.push(lock.try_read_owned().ok()?);
        }
        Some(WriteGuard {
            _workspace_guard: workspace_lock.try_write_owned().ok()?,
            _ancestor_guards: ancestor_guards,
        })
    }

    /// Waits until `workspace`, a canonical path, overlaps no other writer's, and locks it.
    pub async fn lock_workspace(&self, workspace: &Path) -> WriteGuard {
        let (ancestor_locks, workspace_lock) = self.get_locks(workspace);

        let mut ancestor_guards = Vec::new();
        for lock in ancestor_locks {
            ancestor_guards.push(lock.read_owned().await);
        }
        WriteGuard {
            _workspace_guard: workspace_lock.write_owned().await,
            _ancestor_guards: ancestor_guards,
        }
    }

    /// Returns the locks of the ancestors of `workspace`, root first, and its own lock.
    fn get_locks(&self, workspace: &Path) -> (Vec<Arc<DirectoryLock>>, Arc<DirectoryLock>) {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);

        let mut get_lock = |directory: &Path| {
            if let Some(lock) = locks.get(directory).and_then(Weak::upgrade) {
                return lock;
            }
            let lock = Arc::default();
            locks.insert(directory.to_owned(), Arc::downgrade(&lock));
            lock
        };

        let mut ancestor_locks: Vec<_> = workspace.ancestors().skip(1).map(&mut get_lock).collect();
        ancestor_locks.reverse();
        (ancestor_locks, get_lock(workspace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workspace_is_locked_only_if_it_overlaps_no_locked_one() {
        for (workspace, is_available) in [
            ("/repo/sub", false),
            ("/repo/sub/a/b", false),
            ("/repo", false),
            ("/", false),
            ("/repo/other", true),
            ("/repo/sub2", true),
        ] {
            let locks = WriteLocks::default();
            let guard = locks.try_lock_workspace(Path::new("/repo/sub")).unwrap();
            let can_lock = || locks.try_lock_workspace(Path::new(workspace)).is_some();
            assert_eq!(can_lock(), is_available, "{workspace}");

            drop(guard);
            assert!(can_lock(), "{workspace}");
        }
    }
}
