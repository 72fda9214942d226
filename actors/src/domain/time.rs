//! Wall-clock timestamps.

use std::time::UNIX_EPOCH;

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// Returns the wall-clock time, for timestamping records. Timeouts use the monotonic clock.
pub fn get_unix_millis() -> Millis {
    UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_millis() as Millis)
}
