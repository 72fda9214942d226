//! Spawning the daemon process.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;

use depute_actors::{Error, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::transport::build_disconnect_error;
use crate::error::wrap_error;
use crate::home::{Home, build_append_options};

/// Acquires the lock that serializes daemon starts, so that one of several concurrent clients
/// spawns the daemon and the others connect. Dropping the file releases the lock.
pub async fn acquire_start_lock(home: &Home) -> Result<File> {
    let file = build_append_options()
        .open(home.path().join("start.lock"))
        .map_err(|error| home.build_error(&error))?;

    tokio::task::spawn_blocking(move || file.lock().map(|()| file))
        .await
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(|error| home.build_error(&error))
}

/// Spawns a daemon for `home`, and waits until it is listening or reports a startup error.
pub async fn spawn_daemon(home: &Home) -> Result<()> {
    let to_spawn_error = wrap_error("Cannot start the daemon");
    let executable = std::env::current_exe().map_err(&to_spawn_error)?;
    let inherited_variables =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited_variable));

    let mut command = Command::new(resolve_running_executable(&executable));
    command
        .arg0(&executable)
        .args(["daemon", "serve"])
        .env_clear()
        .envs(inherited_variables)
        .env("DEPUTE_HOME", home.path())
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    detach_process(&mut command);

    let mut child = command.spawn().map_err(&to_spawn_error)?;
    let mut stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
    let mut startup_line = String::new();
    stdout
        .read_line(&mut startup_line)
        .await
        .map_err(&to_spawn_error)?;

    // `child` is the intermediate process of the double fork, and exits immediately.
    child.wait().await.map_err(&to_spawn_error)?;

    match serde_json::from_str(&startup_line) {
        Ok(startup_result) => startup_result,
        Err(_) => Err(Error {
            retryable: false,
            ..build_disconnect_error(home)
        }),
    }
}

/// Returns a path that executes this process's binary. After an upgrade has replaced the binary,
/// Linux reports `executable` with the suffix ` (deleted)`, and only `/proc` still has the file.
fn resolve_running_executable(executable: &Path) -> &Path {
    if cfg!(target_os = "linux") && !executable.exists() {
        Path::new("/proc/self/exe")
    } else {
        executable
    }
}

/// True if the daemon inherits the environment variable `name`.
fn is_inherited_variable(name: &str) -> bool {
    ["DEPUTE_IDLE_TIMEOUT", "DEPUTE_LOG"].contains(&name)
        || (cfg!(feature = "otel") && name.starts_with("OTEL_"))
}

/// Makes `command` fork again and call `setsid`. The daemon then leaves the client's process tree
/// and terminal, so a signal that terminates the client does not reach the daemon.
#[allow(unsafe_code)]
fn detach_process(command: &mut Command) {
    // SAFETY: the hook runs in a single-threaded child process, and only makes system calls.
    unsafe {
        command.pre_exec(|| match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                rustix::process::setsid()?;
                Ok(())
            }
            _ => libc::_exit(0),
        });
    }
}
