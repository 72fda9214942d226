//! The registry of keys that `api_key_command`s have printed.
//!
//! The registry is process-wide, because a key that one session obtained must be redacted in all
//! sessions.

use std::hash::{Hash, Hasher};
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use lru::LruCache;
use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};

const MAX_PRINTED_KEYS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

static PRINTED_KEYS: LazyLock<RwLock<LruCache<PrintedKey, ()>>> =
    LazyLock::new(|| RwLock::new(LruCache::new(MAX_PRINTED_KEYS)));

/// A secret that can be used as a cache key.
struct PrintedKey(SecretString);

impl PartialEq for PrintedKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }
}

impl Eq for PrintedKey {}

impl Hash for PrintedKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.expose_secret().hash(hasher);
    }
}

/// Adds `key` to the registry, evicting the least recently printed key if the registry is full.
pub(crate) fn register_printed_key(key: &str) {
    PRINTED_KEYS.write().put(PrintedKey(key.into()), ());
}

/// Returns the registered keys, least recently printed first.
pub(super) fn list_printed_keys() -> Vec<String> {
    let keys = PRINTED_KEYS.read();
    keys.iter()
        .rev()
        .map(|(key, ())| key.0.expose_secret().to_owned())
        .collect()
}
