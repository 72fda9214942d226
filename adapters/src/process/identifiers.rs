//! Values that identify processes.

use rustix::process::Pid;

/// A random value that a spawned program and all its descendants inherit.
pub(super) type ProcessMark = u64;

/// Converts `id` to a `Pid`. Returns `None` if `id` is 0 or out of range.
pub(super) fn to_pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}
