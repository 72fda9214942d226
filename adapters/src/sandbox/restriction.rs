//! The seccomp filter, Landlock ruleset and capability drop that a Linux process applies to itself
//! between `fork` and `exec`, where the process must not allocate or lock.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule,
};
use tokio::process::Command;

use super::landlock::{LandlockRuleset, build_empty_ruleset};
use crate::process::MARK_RESOURCE;

/// `CAP_CHOWN`, `CAP_DAC_OVERRIDE` and `CAP_FOWNER`, which root needs in a workspace that another
/// user owns.
const FILE_CAPABILITIES: u32 = 0b1011;

/// The bit that selects the x32 ABI in an x86-64 system call number.
const X32_SYSCALL_BIT: i64 = 0x4000_0000;

/// Restrictions that are prepared before `fork`.
pub(super) struct Restriction {
    /// `None` if bubblewrap restricts file access.
    ruleset: Option<LandlockRuleset>,
    seccomp_filter: BpfProgram,
}

impl Restriction {
    pub fn new(ruleset: Option<LandlockRuleset>) -> io::Result<Self> {
        let allows_unix_sockets = ruleset
            .as_ref()
            .is_some_and(|ruleset| ruleset.restricts_unix_sockets);
        let seccomp_filter = build_seccomp_filter(allows_unix_sockets).map_err(io::Error::other)?;

        Ok(Self {
            ruleset,
            seccomp_filter,
        })
    }

    /// Makes the process that `command` spawns restrict itself before `exec`.
    pub fn apply_before_exec(self: Arc<Self>, command: &mut Command) {
        // SAFETY: the hook only makes system calls, on memory that was allocated before the fork.
        unsafe { command.pre_exec(move || self.restrict_current_thread()) };
    }

    /// Irreversibly restricts the calling thread and its future descendants.
    fn restrict_current_thread(&self) -> io::Result<()> {
        // This also sets `no_new_privs`, which Landlock requires and which prevents `exec` from
        // restoring capabilities.
        seccompiler::apply_filter(&self.seccomp_filter).map_err(|_| io::Error::last_os_error())?;

        let Some(ruleset) = &self.ruleset else {
            return Ok(());
        };
        let descriptor = ruleset.descriptor.as_raw_fd();

        // SAFETY: the call takes an open descriptor and flags, and accesses no user memory.
        check_status(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, descriptor, 0) })?;
        drop_capabilities()
    }
}

/// Returns true if a thread that is restricted by an empty ruleset cannot open `/`.
pub(super) fn is_landlock_enforced() -> bool {
    let probe_landlock = || -> io::Result<bool> {
        Restriction::new(Some(build_empty_ruleset()?))?.restrict_current_thread()?;
        Ok(File::open("/").is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied))
    };
    matches!(std::thread::spawn(probe_landlock).join(), Ok(Ok(true)))
}

/// Drops all capabilities except [`FILE_CAPABILITIES`]. Otherwise root could read the
/// environments of other processes despite Landlock.
fn drop_capabilities() -> io::Result<()> {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    let mut header = [CAPABILITY_VERSION_3, 0];
    let mut capability_sets = [[0_u32; 3]; 2];

    // SAFETY: version 3 takes a header of two 32-bit words and two structures of three such words,
    // which is the layout of `header` and `capability_sets`.
    check_status(unsafe {
        libc::syscall(
            libc::SYS_capget,
            header.as_mut_ptr(),
            capability_sets.as_mut_ptr(),
        )
    })?;

    capability_sets = [
        capability_sets[0].map(|set| set & FILE_CAPABILITIES),
        [0; 3],
    ];

    // SAFETY: `capset` takes the same layout as `capget`.
    check_status(unsafe {
        libc::syscall(
            libc::SYS_capset,
            header.as_mut_ptr(),
            capability_sets.as_ptr(),
        )
    })
}

fn check_status(status: libc::c_long) -> io::Result<()> {
    (status == 0).ok_or_else(io::Error::last_os_error)
}

fn build_seccomp_filter(allows_unix_sockets: bool) -> Result<BpfProgram, BackendError> {
    let match_argument = |index, value| SeccompCondition::new(index, Dword, Eq, value);
    let has_new_limit = SeccompCondition::new(2, Qword, Ne, 0)?;
    let prlimit_sets_mark =
        SeccompRule::new(vec![match_argument(1, MARK_RESOURCE)?, has_new_limit])?;
    let setrlimit_sets_mark = SeccompRule::new(vec![match_argument(0, MARK_RESOURCE)?])?;

    // An empty list of rules denies the system call unconditionally.
    let mut denied_syscalls = BTreeMap::from([
        // A process that removed its mark could outlive its run.
        (libc::SYS_prlimit64, vec![prlimit_sets_mark]),
        (libc::SYS_setrlimit, vec![setrlimit_sets_mark]),
        // io_uring operations bypass seccomp.
        (libc::SYS_io_uring_setup, Vec::new()),
        // The user's keyrings contain secrets.
        (libc::SYS_keyctl, Vec::new()),
    ]);

    if !allows_unix_sockets {
        let creates_unix_socket = SeccompRule::new(vec![match_argument(0, libc::AF_UNIX as u64)?])?;
        denied_syscalls.insert(libc::SYS_socket, vec![creates_unix_socket]);
    }

    if cfg!(target_arch = "x86_64") {
        // Kernels with the x32 ABI accept each system call under a second number.
        for (number, rules) in denied_syscalls.clone() {
            denied_syscalls.insert(number | X32_SYSCALL_BIT, rules);
        }
    }

    let deny_action = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(
        denied_syscalls,
        SeccompAction::Allow,
        deny_action,
        architecture,
    )?
    .try_into()
}
