//! Bounds the file descriptors that commands hold, so that some remain for clients and the store.
//!
//! Running commands get a quarter of the limit on open files, and cached sandboxes a sixteenth.

use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Up to three pipes, the mark file, the process's own descriptor and the sandbox's ruleset.
const DESCRIPTORS_PER_COMMAND: u64 = 6;

static COMMAND_PERMITS: LazyLock<Semaphore> =
    LazyLock::new(|| create_semaphore(4 * DESCRIPTORS_PER_COMMAND));
static SANDBOX_PERMITS: LazyLock<Semaphore> = LazyLock::new(|| create_semaphore(16));

/// Creates a semaphore with one permit for every `divisor` descriptors of the limit.
fn create_semaphore(divisor: u64) -> Semaphore {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Semaphore::new((limit / divisor).clamp(1, Semaphore::MAX_PERMITS as u64) as usize)
}

/// Waits until another command may run. The guard that `begin_wait` returns lives during the wait.
pub(super) async fn acquire_command_permit(
    begin_wait: &(dyn Fn(&str) -> Box<dyn Send> + Send + Sync),
) -> SemaphorePermit<'static> {
    if let Ok(permit) = COMMAND_PERMITS.try_acquire() {
        return permit;
    }

    let _waiting_guard = begin_wait("waiting for a file descriptor");
    COMMAND_PERMITS
        .acquire()
        .await
        .expect("the semaphore is never closed")
}

/// Returns the right to keep a sandbox open between commands, if one is available.
pub(super) fn try_acquire_sandbox_permit() -> Option<SemaphorePermit<'static>> {
    SANDBOX_PERMITS.try_acquire().ok()
}
