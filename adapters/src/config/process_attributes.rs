//! The attributes, other than variables, that a process passes on to its children.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rustix::fs::Mode;
use rustix::process::{
    Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit, umask,
};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

/// The resource limits that children get from their client, by name.
const RESOURCES: [(&str, Resource); 9] = [
    ("as", Resource::As),
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("memlock", Resource::Memlock),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("stack", Resource::Stack),
];

/// The umask of this process. It can be read only by replacing it, so it is read once.
static UMASK: LazyLock<Mode> = LazyLock::new(|| {
    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    mask
});

/// The umask, scheduling priority and resource limits of a process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessAttributes {
    /// The permission bits that new files do not get.
    pub umask: u16,
    /// From -20, the highest priority, to 19.
    #[serde(default)]
    pub niceness: i32,
    /// By lowercase `RLIMIT_` suffix. Unknown names are ignored.
    #[serde(default)]
    pub limits: BTreeMap<String, ResourceLimit>,
}

/// One resource limit. `None` is unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ResourceLimit {
    /// The enforced value.
    pub soft: Option<u64>,
    /// The maximum to which an unprivileged process can raise `soft`.
    pub hard: Option<u64>,
}

impl ProcessAttributes {
    /// Captures the attributes of this process.
    pub fn current() -> Self {
        let limits = RESOURCES.map(|(name, resource)| {
            let Rlimit { current, maximum } = getrlimit(resource);
            let limit = ResourceLimit {
                soft: current,
                hard: maximum,
            };
            (name.to_owned(), limit)
        });

        Self {
            umask: UMASK.bits() as _,
            niceness: getpriority_process(None).unwrap_or_default(),
            limits: limits.into(),
        }
    }

    /// Makes `command` start with these attributes. Where this process lacks the privilege, the
    /// program keeps this process's niceness, and its limits are capped at this process's.
    #[allow(unsafe_code)]
    pub(crate) fn apply_to_command(&self, command: &mut Command) {
        let mask = Mode::from_bits_truncate(self.umask as _);
        let niceness = self.niceness;
        let limits = RESOURCES.map(|(name, resource)| (resource, self.limits.get(name).copied()));

        // SAFETY: the hook only makes system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                umask(mask);
                let _ = setpriority_process(None, niceness);
                for (resource, limit) in limits {
                    if let Some(limit) = limit {
                        set_limit(resource, limit);
                    }
                }
                Ok(())
            });
        }
    }
}

/// Sets `limit`, or else `limit` capped at the current hard limit.
fn set_limit(resource: Resource, limit: ResourceLimit) {
    let requested = Rlimit {
        current: limit.soft,
        maximum: limit.hard,
    };
    if setrlimit(resource, requested).is_ok() {
        return;
    }

    let hard_limit = getrlimit(resource).maximum;
    let cap_value = |value: Option<u64>| value.into_iter().chain(hard_limit).min();
    let capped = Rlimit {
        current: cap_value(limit.soft),
        maximum: cap_value(limit.hard),
    };
    let _ = setrlimit(resource, capped);
}
