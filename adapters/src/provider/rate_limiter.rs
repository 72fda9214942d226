//! The request state that all sessions share for one provider: a concurrency limit, a cooldown,
//! and a cache of recent errors.

use std::collections::HashMap;
use std::time::Duration;

use depute_actors::Error;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// How long a cached error is returned instead of sending a request.
const CACHED_ERROR_TTL: Duration = Duration::from_secs(5);
const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(16);

/// Limits the requests to one provider.
pub(super) struct RateLimiter {
    permits: Semaphore,
    cooldown: Mutex<Option<Cooldown>>,
    cached_errors: Mutex<HashMap<ErrorScope, CachedError>>,
}

/// A period in which no request may start. Values are ordered by `ends_at` first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cooldown {
    ends_at: Instant,
    /// The maximum random delay that each waiter adds to `ends_at`.
    max_jitter: Duration,
}

/// The requests that a cached error applies to.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ErrorScope {
    pub key_fingerprint: u64,
    /// The affected model, or `None` for all models.
    pub model: Option<String>,
}

impl ErrorScope {
    fn includes_request(&self, key_fingerprint: u64, model: &str) -> bool {
        self.key_fingerprint == key_fingerprint
            && self
                .model
                .as_ref()
                .is_none_or(|scope_model| scope_model == model)
    }
}

struct CachedError {
    error: Error,
    cached_at: Instant,
    /// The delay that the provider requested, or `None` if the error is permanent.
    retry_after: Option<Duration>,
}

impl CachedError {
    fn is_fresh(&self) -> bool {
        self.cached_at.elapsed() < CACHED_ERROR_TTL
    }
}

impl RateLimiter {
    /// Creates a limiter for `max_concurrent` requests, where `None` means no limit.
    pub fn new(max_concurrent: Option<usize>) -> Self {
        let permit_count = max_concurrent
            .unwrap_or(usize::MAX)
            .clamp(1, Semaphore::MAX_PERMITS);
        Self {
            permits: Semaphore::new(permit_count),
            cooldown: Mutex::default(),
            cached_errors: Mutex::default(),
        }
    }

    /// Returns a permit for one request if a permit is available and no cooldown is active.
    pub fn try_acquire_permit(&self) -> Option<SemaphorePermit<'_>> {
        let permit = self.permits.try_acquire().ok()?;
        if self.get_active_cooldown().is_some() {
            return None;
        }
        Some(permit)
    }

    /// Waits for a permit and for the end of the cooldown. Fails with a remaining cooldown that
    /// exceeds both `max_delay` and `MAX_BACKOFF`.
    pub async fn acquire_permit(
        &self,
        max_delay: Duration,
    ) -> Result<SemaphorePermit<'_>, Duration> {
        let permit = self
            .permits
            .acquire()
            .await
            .expect("the semaphore is never closed");

        while let Some(cooldown) = self.get_active_cooldown() {
            let remaining = cooldown.ends_at - Instant::now();
            if remaining > max_delay.max(MAX_BACKOFF) {
                return Err(remaining);
            }
            let jitter = cooldown.max_jitter.mul_f64(fastrand::f64());
            tokio::time::sleep_until(cooldown.ends_at + jitter).await;
        }
        Ok(permit)
    }

    fn get_active_cooldown(&self) -> Option<Cooldown> {
        self.cooldown
            .lock()
            .filter(|cooldown| Instant::now() < cooldown.ends_at)
    }

    /// Blocks new requests for at least `duration`.
    pub fn extend_cooldown(&self, duration: Duration) {
        let requested = Cooldown {
            ends_at: Instant::now() + duration,
            max_jitter: (duration / 4).clamp(MIN_BACKOFF, MAX_BACKOFF),
        };
        let mut cooldown = self.cooldown.lock();
        *cooldown = (*cooldown).max(Some(requested));
    }

    /// Caches `error` for the requests in `scope`. `retry_after` is `None` for a permanent error.
    pub fn cache_error(&self, scope: ErrorScope, retry_after: Option<Duration>, error: &Error) {
        let cached = CachedError {
            error: error.clone(),
            cached_at: Instant::now(),
            retry_after,
        };
        let mut cached_errors = self.cached_errors.lock();
        cached_errors.retain(|_, cached| cached.is_fresh());
        cached_errors.insert(scope, cached);
    }

    /// Returns a recent error for `key_fingerprint` and `model` that is permanent, or whose
    /// requested delay exceeds `max_delay`.
    pub fn get_cached_error(
        &self,
        key_fingerprint: u64,
        model: &str,
        max_delay: Duration,
    ) -> Option<Error> {
        let cached_errors = self.cached_errors.lock();
        let (_, cached) = cached_errors.iter().find(|(scope, cached)| {
            scope.includes_request(key_fingerprint, model)
                && cached.is_fresh()
                && cached.retry_after.is_none_or(|delay| delay > max_delay)
        })?;
        Some(cached.error.clone())
    }

    /// Removes the cached errors for `key_fingerprint` and `model`, after a successful request.
    pub fn clear_cached_errors(&self, key_fingerprint: u64, model: &str) {
        self.cached_errors
            .lock()
            .retain(|scope, _| !scope.includes_request(key_fingerprint, model));
    }
}

/// Returns the exponential backoff before the next retry, given `retry_count` previous retries.
pub(super) fn compute_backoff(retry_count: u32) -> Duration {
    MIN_BACKOFF
        .saturating_mul(2u32.saturating_pow(retry_count))
        .min(MAX_BACKOFF)
}
