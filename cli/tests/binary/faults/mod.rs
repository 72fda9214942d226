//! Fault injection: SIGKILL of the daemon, disk errors and provider errors.

mod crashes;
mod disk;
mod large_values;
mod providers;
mod temp_paths;
mod worktrees;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{RunningCommand, TestEnvironment, wait_until};

static SHIM_LIBRARY_PATH: LazyLock<PathBuf> = LazyLock::new(compile_shim);

/// Compiles `disk_shim.rs` to a shared library, and returns the library's path.
fn compile_shim() -> PathBuf {
    let source_path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/binary/faults/disk_shim.rs");
    let output_directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let build_directory = tempfile::tempdir_in(output_directory).unwrap();
    let build_path = build_directory.path().join("disk_shim.so");

    let status = Command::new("rustc")
        .args(["--edition=2024", "--crate-type=cdylib", "-o"])
        .args([&build_path, &source_path])
        .status()
        .unwrap();
    assert!(status.success());

    // The rename is atomic, so a concurrent test process never loads a partially written library.
    let library_path = output_directory.join("disk_shim.so");
    fs::rename(build_path, &library_path).unwrap();
    library_path
}

/// Spawns a daemon with the shim preloaded and `fault_variable` set to `value`. Returns when the
/// daemon listens or has exited.
pub fn spawn_faulty_daemon(
    env: &TestEnvironment,
    fault_variable: &str,
    value: impl AsRef<OsStr>,
) -> RunningCommand {
    let mut command = env.build_command(&["daemon", "serve"]);
    command
        .env("LD_PRELOAD", &*SHIM_LIBRARY_PATH)
        .env(fault_variable, value);
    spawn_daemon(env, &mut command)
}

/// Spawns `command`, which runs the daemon of `env`. Returns when the daemon listens or has exited.
fn spawn_daemon(env: &TestEnvironment, command: &mut Command) -> RunningCommand {
    let mut daemon = env.spawn_command(command);
    wait_until("the daemon to listen or exit", || {
        daemon.has_exited() || env.get_daemon_pid().is_some()
    });
    daemon
}

/// Parses the environment variable `name` as an integer, or returns `default` if it is unset.
fn read_integer_variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}
