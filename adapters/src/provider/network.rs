//! The provider state that all sessions of a process share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;

use super::listing::Listing;
use super::rate_limiter::RateLimiter;
use crate::http::ClientPool;

/// The number of file descriptors that provider requests leave for clients, the store and tools.
/// Under a small limit, they leave half of it.
const RESERVED_DESCRIPTOR_COUNT: u64 = 1024;

/// The HTTP clients, rate limiters and model listings that all sessions of a process share.
pub struct NetworkState {
    pub(super) client_pool: ClientPool,
    rate_limiters: Mutex<HashMap<RateLimiterKey, Arc<RateLimiter>>>,
    /// Keyed by the fingerprint of a URL and an API key.
    listings: Mutex<HashMap<u64, Arc<tokio::sync::Mutex<Listing>>>>,
    listing_directory: PathBuf,
    connection_permits: OnceLock<Semaphore>,
}

/// The settings that must be equal for two sessions to share a rate limiter.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct RateLimiterKey {
    pub provider_name: String,
    pub endpoint_urls: String,
    pub max_concurrent: Option<usize>,
}

impl NetworkState {
    /// Creates empty state that caches model listings under `state_directory`. Performs no I/O.
    pub fn new(state_directory: &Path) -> Self {
        Self {
            client_pool: ClientPool::default(),
            rate_limiters: Mutex::default(),
            listings: Mutex::default(),
            listing_directory: state_directory.join("cache/models"),
            connection_permits: OnceLock::new(),
        }
    }

    /// Returns the semaphore that bounds the concurrent requests to all providers, each of which
    /// can need a file descriptor. The limit on open files is read on first use.
    pub(super) fn get_connection_permits(&self) -> &Semaphore {
        self.connection_permits.get_or_init(|| {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            let permit_count = limit - RESERVED_DESCRIPTOR_COUNT.min(limit / 2);
            Semaphore::new(permit_count.min(Semaphore::MAX_PERMITS as u64) as usize)
        })
    }

    /// Returns the rate limiter for `key`, which is created on first use.
    pub(super) fn get_rate_limiter(&self, key: RateLimiterKey) -> Arc<RateLimiter> {
        self.rate_limiters
            .lock()
            .entry(key)
            .or_insert_with_key(|key| Arc::new(RateLimiter::new(key.max_concurrent)))
            .clone()
    }

    /// Returns the in-memory listing for `fingerprint`, which is initially expired.
    pub(super) fn get_listing(&self, fingerprint: u64) -> Arc<tokio::sync::Mutex<Listing>> {
        self.listings.lock().entry(fingerprint).or_default().clone()
    }

    /// Returns the path of the cache file of the listing for `fingerprint`.
    pub(super) fn get_listing_path(&self, fingerprint: u64) -> PathBuf {
        self.listing_directory
            .join(format!("{fingerprint:016x}.json"))
    }
}
