//! Process marks on Linux, where a mark is the soft limit of `RLIMIT_LOCKS`, which the kernel no
//! longer enforces. Unlike an environment variable, the limit survives `env -i` and is read
//! with one system call.
#![allow(unsafe_code)]

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

use super::identifiers::{ProcessMark, to_pid};

/// The number of the resource limit that stores the mark.
pub(crate) const MARK_RESOURCE: u64 = Resource::Locks as u64;

/// The valid marks, far above any limit that a user would set.
const MARK_RANGE: Range<ProcessMark> = 1 << 56..1 << 63;

/// Indexes into the fields that [`read_stat_fields`] returns.
const PARENT_PID_INDEX: usize = 1;
const THREAD_COUNT_INDEX: usize = 17;

pub(super) fn generate_mark() -> ProcessMark {
    let (_, random_bits) = uuid::Uuid::new_v4().as_u64_pair();
    MARK_RANGE.start + random_bits % (MARK_RANGE.end - MARK_RANGE.start)
}

pub(super) fn attach_mark(command: &mut Command, mark: ProcessMark) {
    let limit = Rlimit {
        current: Some(mark),
        ..getrlimit(Resource::Locks)
    };

    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            // The call fails inside another depute's sandbox. The process then keeps that
            // depute's mark, and can still be killed through its process group.
            let _ = setrlimit(Resource::Locks, limit);
            Ok(())
        });
    }
}

pub(super) fn read_mark(pid: Pid) -> Option<ProcessMark> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };

    // SAFETY: a null new limit makes the call read-only, and `limit` is valid for writes.
    let status = unsafe {
        libc::prlimit64(
            pid.as_raw_nonzero().get(),
            MARK_RESOURCE as _,
            std::ptr::null(),
            &mut limit,
        )
    };

    if status == 0 && MARK_RANGE.contains(&limit.rlim_cur) {
        Some(limit.rlim_cur)
    } else {
        None
    }
}

/// Returns the running processes that have one of `marks`.
pub(super) fn find_marked_pids(marks: &HashSet<ProcessMark>) -> Vec<Pid> {
    list_pids()
        .filter(|pid| read_mark(*pid).is_some_and(|mark| marks.contains(&mark)))
        .filter(|pid| is_running(*pid))
        .collect()
}

/// Returns true if the initial environment of `pid` contains `assignment` (`NAME=VALUE`).
pub(super) fn has_variable(pid: Pid, assignment: &str) -> bool {
    let path = format!("/proc/{}/environ", pid.as_raw_nonzero());
    let environment = fs::read(path).unwrap_or_default();

    environment
        .split(|byte| *byte == 0)
        .any(|entry| entry == assignment.as_bytes())
}

pub(super) fn read_parent_pid(pid: Pid) -> Option<Pid> {
    let fields = read_stat_fields(pid)?;
    to_pid(fields.split(' ').nth(PARENT_PID_INDEX)?.parse().ok()?)
}

/// Returns a map from every PID to its parent's PID.
pub(super) fn read_parent_pids() -> HashMap<Pid, Pid> {
    list_pids()
        .filter_map(|pid| Some((pid, read_parent_pid(pid)?)))
        .collect()
}

fn is_running(pid: Pid) -> bool {
    let Some(fields) = read_stat_fields(pid) else {
        return false;
    };

    // A process whose main thread has exited is reported as a zombie while other threads run.
    let is_zombie = fields.starts_with('Z');
    !is_zombie || fields.split(' ').nth(THREAD_COUNT_INDEX) != Some("1")
}

/// Returns the space-separated fields of `/proc/PID/stat` that follow the command name.
fn read_stat_fields(pid: Pid) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let line = String::from_utf8_lossy(&bytes);
    let (_, fields) = line.rsplit_once(") ")?;
    Some(fields.to_owned())
}

fn list_pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| to_pid(entry.file_name().to_str()?.parse().ok()?))
}
