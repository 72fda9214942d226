//! Returns the memory of an idle daemon to the operating system. The allocator purges a thread's
//! freed memory only when that thread next allocates, which an idle thread never does.

use std::ffi::c_long;
use std::time::Duration;

use depute_actors::Handle;
use libmimalloc_sys::{mi_collect, mi_option_purge_delay, mi_option_set};
use tokio::runtime::{Builder, Runtime};

/// The idle time after which a thread of the blocking pool exits, and so releases its heap.
const THREAD_KEEP_ALIVE: Duration = Duration::from_millis(500);
/// The value of `mi_option_purge_delay`. With the default of 1000 ms, a busy daemon uses a third
/// more memory.
const PURGE_DELAY_MS: c_long = 20;

/// Configures the allocator, and builds the daemon's runtime. No other thread may exist yet.
#[allow(unsafe_code)]
pub fn build_runtime() -> std::io::Result<Runtime> {
    // SAFETY: the process has no other thread yet.
    unsafe { mi_option_set(mi_option_purge_delay, PURGE_DELAY_MS) };

    Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(THREAD_KEEP_ALIVE)
        .build()
}

/// Clears the store's caches, waits for the blocking pool's threads to exit, and then purges the
/// heap of every worker thread.
#[allow(unsafe_code)]
pub async fn release_idle_memory(handle: &Handle) {
    tokio::time::sleep(2 * THREAD_KEEP_ALIVE).await;
    handle.rest().await;
    tokio::time::sleep(2 * THREAD_KEEP_ALIVE).await;

    let worker_count = tokio::runtime::Handle::current().metrics().num_workers();
    for _ in 0..worker_count {
        tokio::spawn(async {
            // SAFETY: `mi_collect` has no preconditions, and releases only unused memory.
            unsafe { mi_collect(true) };

            // Block this worker briefly, so that the remaining tasks run on the other workers.
            std::thread::sleep(Duration::from_millis(2));
        });
    }
}
