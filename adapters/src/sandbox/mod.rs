//! Enforcement of a `SandboxPolicy` by the operating system. `docs/permissions.md` lists the
//! guarantees.

#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod restriction;
#[cfg(test)]
mod tests;
mod wrappers;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::process::Command;

use crate::process::{Launcher, Process};
use crate::secrets::SandboxPolicy;

/// Timeout for the command that tests a wrapper program.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
const PROBE_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// The operating system facility that restricts file access.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Backend {
    #[cfg(target_os = "linux")]
    Landlock,
    Bubblewrap,
    Seatbelt,
}

/// Returns true if this machine has a sandbox that denies a probe's file access. The first call
/// runs the probe.
pub fn is_available() -> bool {
    detect_backend().is_some()
}

/// Returns the preferred backend that works on this machine. The result is cached.
fn detect_backend() -> Option<Backend> {
    static BACKEND: LazyLock<Option<Backend>> = LazyLock::new(|| {
        #[cfg(target_os = "linux")]
        if restriction::is_landlock_enforced() {
            return Some(Backend::Landlock);
        }
        [Backend::Bubblewrap, Backend::Seatbelt]
            .into_iter()
            .find(|backend| backend.is_wrapper_enforced())
    });
    *BACKEND
}

impl Backend {
    /// Returns the program and arguments that precede a sandboxed command.
    fn build_command_prefix(self, policy: &SandboxPolicy) -> Vec<OsString> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Landlock => Vec::new(),
            Self::Bubblewrap => wrappers::build_bubblewrap_prefix(policy),
            Self::Seatbelt => wrappers::build_seatbelt_prefix(policy),
        }
    }

    /// Returns true if a command run by this backend's wrapper program can write to a writable
    /// directory and not to its parent.
    fn is_wrapper_enforced(self) -> bool {
        self.probe_wrapper().unwrap_or(false)
    }

    fn probe_wrapper(self) -> io::Result<bool> {
        let temp_directory = tempfile::tempdir()?;
        let root = temp_directory.path().canonicalize()?;
        let writable_directory = root.join("writable");
        std::fs::create_dir(&writable_directory)?;

        let policy = SandboxPolicy {
            writable: vec![writable_directory.clone()],
            ..SandboxPolicy::default()
        };
        let sandbox = Sandbox::with_backend(self, &policy)?;

        let mut command = Command::new(&sandbox.command_prefix[0]);
        command
            .args(&sandbox.command_prefix[1..])
            .args(["/bin/sh", "-c", "echo > writable/allowed; echo > denied"])
            .current_dir(&root)
            .env_clear()
            .stdin(Stdio::null())
            .stderr(Stdio::null());
        sandbox.restrict_command(&mut command);
        wait_with_timeout(command.as_std_mut().spawn()?, PROBE_TIMEOUT)?;

        Ok(writable_directory.join("allowed").exists() && !root.join("denied").exists())
    }
}

/// Blocks until `process` exits. Kills it and fails if that takes longer than `timeout`.
fn wait_with_timeout(mut process: std::process::Child, timeout: Duration) -> io::Result<()> {
    let deadline = Instant::now() + timeout;

    while process.try_wait()?.is_none() {
        if Instant::now() >= deadline {
            process.kill()?;
            process.wait()?;
            return Err(io::ErrorKind::TimedOut.into());
        }
        std::thread::sleep(PROBE_POLL_INTERVAL);
    }
    Ok(())
}

/// A compiled [`SandboxPolicy`], which can run any number of commands.
pub(crate) struct Sandbox {
    command_prefix: Vec<OsString>,
    #[cfg(target_os = "linux")]
    restriction: std::sync::Arc<restriction::Restriction>,
}

impl Sandbox {
    /// Compiles `policy`. Fails if this machine has no sandbox backend.
    pub fn new(policy: &SandboxPolicy) -> io::Result<Self> {
        static HAS_BUBBLEWRAP: LazyLock<bool> =
            LazyLock::new(|| Backend::Bubblewrap.is_wrapper_enforced());

        let Some(default_backend) = detect_backend() else {
            return Err(io::Error::other("no sandbox backend is available"));
        };

        // Landlock has only allow rules, so hiding part of a writable directory also denies new
        // files in the ancestors of that part. Bubblewrap's mounts have no such limitation.
        let is_under_writable = |path: &PathBuf| {
            policy
                .writable
                .iter()
                .any(|directory| path.starts_with(directory))
        };
        let backend = if policy.hidden.iter().any(is_under_writable) && *HAS_BUBBLEWRAP {
            Backend::Bubblewrap
        } else {
            default_backend
        };

        Self::with_backend(backend, policy)
    }

    fn with_backend(backend: Backend, policy: &SandboxPolicy) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let ruleset = match backend {
            Backend::Landlock => Some(landlock::build_ruleset(policy)?),
            Backend::Bubblewrap | Backend::Seatbelt => None,
        };

        Ok(Self {
            command_prefix: backend.build_command_prefix(policy),
            #[cfg(target_os = "linux")]
            restriction: restriction::Restriction::new(ruleset)?.into(),
        })
    }

    /// Like [`Launcher::spawn_process`], but runs `program` in this sandbox.
    pub fn spawn_process(
        &self,
        launcher: &Launcher,
        program: &Path,
        configure_command: impl FnOnce(&mut Command),
    ) -> io::Result<Process> {
        let executable = self.command_prefix.first().map_or(program, Path::new);

        launcher.spawn_process(executable, |command| {
            if let [_, wrapper_arguments @ ..] = self.command_prefix.as_slice() {
                command.args(wrapper_arguments).arg(program);
            }
            self.restrict_command(command);
            configure_command(command);
        })
    }

    /// Like [`Self::spawn_process`], and sets the untrusted `variables` for `program`.
    ///
    /// A wrapper program starts outside the sandbox, where a variable such as `LD_PRELOAD` would
    /// execute code. It therefore gets the values under aliases, which a shell inside renames.
    pub fn spawn_with_variables(
        &self,
        launcher: &Launcher,
        program: &Path,
        variables: &[(String, String)],
        configure_command: impl FnOnce(&mut Command),
    ) -> io::Result<Process> {
        if self.command_prefix.is_empty() || variables.is_empty() {
            return self.spawn_process(launcher, program, |command| {
                configure_command(command);
                command.envs(variables.iter().map(|(name, value)| (name, value)));
            });
        }

        let (script, aliased_variables) = wrappers::alias_variables(variables);
        self.spawn_process(launcher, Path::new("/bin/sh"), |command| {
            command.args(["-c", &script, "sh"]).arg(program);
            configure_command(command);
            command.envs(aliased_variables);
        })
    }

    #[cfg(target_os = "linux")]
    fn restrict_command(&self, command: &mut Command) {
        self.restriction.clone().apply_before_exec(command);
    }

    #[cfg(not(target_os = "linux"))]
    fn restrict_command(&self, _command: &mut Command) {}
}
