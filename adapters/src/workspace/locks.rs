//! Process-wide mutual exclusion by path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

static LOCKS: parking_lot::Mutex<BTreeMap<PathBuf, Weak<Mutex<()>>>> =
    parking_lot::Mutex::new(BTreeMap::new());

/// Waits until no other task holds the lock for `path`, and acquires it.
pub(super) async fn lock_path(path: &Path) -> OwnedMutexGuard<()> {
    get_mutex(path).lock_owned().await
}

fn get_mutex(path: &Path) -> Arc<Mutex<()>> {
    let mut locks = LOCKS.lock();
    if let Some(mutex) = locks.get(path).and_then(Weak::upgrade) {
        return mutex;
    }

    locks.retain(|_, mutex| mutex.strong_count() > 0);
    let mutex = Arc::default();
    locks.insert(path.to_owned(), Arc::downgrade(&mutex));
    mutex
}
