//! Tests of spawning, identifying and killing process trees.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;

use super::identifiers::to_pid;
use super::*;
use crate::config::Config;

/// Spawns a detached process that prints its PID and keeps standard output open. On Linux, the
/// process also starts a new session and clears its environment.
const DETACH_SCRIPT: &str = if cfg!(target_os = "linux") {
    "(setsid env -i /bin/sh -c 'echo $$; exec sleep 300' &)"
} else {
    "(/bin/sh -c 'echo $$; exec sleep 300' &)"
};

/// The timeout for processes that are expected to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(20);

/// The time for which processes that are expected to keep running are observed.
const OBSERVATION_PERIOD: Duration = Duration::from_millis(50);

/// A shell with a detached descendant. Both have `stdout` open.
struct TestShell {
    process: Process,
    detached_pid: u32,
    stdout: BufReader<ChildStdout>,
}

async fn spawn_shell(state_directory: &Path, script: &str) -> TestShell {
    let launcher = Launcher::new(&Config::default(), state_directory);
    let result = launcher.spawn_process("sh", |command| {
        command
            .args(["-c", &format!("{DETACH_SCRIPT}; {script}")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
    });
    let mut process = result.unwrap();

    let mut stdout = BufReader::new(process.stdout.take().unwrap());
    let mut line = String::new();
    stdout.read_line(&mut line).await.unwrap();

    TestShell {
        process,
        detached_pid: line.trim().parse().unwrap(),
        stdout,
    }
}

/// Returns true if `stdout` closes within `timeout`, which requires all its writers to have exited.
async fn wait_for_eof(stdout: &mut BufReader<ChildStdout>, timeout: Duration) -> bool {
    tokio::time::timeout(timeout, stdout.read_to_end(&mut Vec::new()))
        .await
        .is_ok()
}

#[tokio::test]
async fn normal_exit_kills_detached_descendants() {
    let state_directory = tempfile::tempdir().unwrap();
    let mut shell = spawn_shell(state_directory.path(), "read line; exit 7").await;

    shell.process.stdin = None;

    assert_eq!(shell.process.wait().await.unwrap().code(), Some(7));
    assert_eq!(shell.process.wait().await.unwrap().code(), Some(7));
    assert!(wait_for_eof(&mut shell.stdout, EXIT_TIMEOUT).await);

    let mark_files = fs::read_dir(state_directory.path().join("processes")).unwrap();
    assert_eq!(mark_files.count(), 0);
}

#[tokio::test]
async fn drop_kills_only_own_process_tree() {
    let state_directory = tempfile::tempdir().unwrap();
    let mut shell = spawn_shell(state_directory.path(), "sleep 300").await;
    let mut sibling = spawn_shell(state_directory.path(), "sleep 300").await;

    drop(shell.process);

    assert!(wait_for_eof(&mut shell.stdout, EXIT_TIMEOUT).await);
    assert!(!wait_for_eof(&mut sibling.stdout, OBSERVATION_PERIOD).await);
}

#[tokio::test]
async fn spawned_processes_are_recognized_per_state_directory() {
    let state_directory = tempfile::tempdir().unwrap();
    let other_directory = tempfile::tempdir().unwrap();
    let shell = spawn_shell(state_directory.path(), "sleep 300").await;

    assert!(is_spawned_process(
        state_directory.path(),
        shell.process.id()
    ));
    assert!(is_spawned_process(
        state_directory.path(),
        shell.detached_pid
    ));
    assert!(!is_spawned_process(
        other_directory.path(),
        shell.detached_pid
    ));
    for unrelated_pid in [std::process::id(), 0, u32::MAX] {
        assert!(!is_spawned_process(state_directory.path(), unrelated_pid));
    }
}

#[tokio::test]
async fn orphan_cleanup_kills_only_processes_of_exited_daemon() {
    let running_directory = tempfile::tempdir().unwrap();
    let exited_directory = tempfile::tempdir().unwrap();
    let mut shell = spawn_shell(running_directory.path(), "read line").await;
    assert_eq!(kill_orphaned_processes(running_directory.path()), 0);

    // A killed daemon leaves mark files that are not locked.
    let marks_directory = create_private_directory(exited_directory.path(), "processes").unwrap();
    let unused_mark = mark::generate_mark();
    fs::write(marks_directory.join(unused_mark.to_string()), "").unwrap();
    assert_eq!(kill_orphaned_processes(exited_directory.path()), 0);
    assert!(!wait_for_eof(&mut shell.stdout, OBSERVATION_PERIOD).await);

    let shell_mark = to_pid(shell.process.id())
        .and_then(mark::read_mark)
        .unwrap();
    fs::write(marks_directory.join(shell_mark.to_string()), "").unwrap();
    assert!(kill_orphaned_processes(exited_directory.path()) >= 2);
    assert!(wait_for_eof(&mut shell.stdout, EXIT_TIMEOUT).await);
}

#[tokio::test]
async fn orphan_cleanup_in_copied_state_directory_kills_no_process() {
    let original_directory = tempfile::tempdir().unwrap();
    let copy_directory = tempfile::tempdir().unwrap();
    let _shell = spawn_shell(original_directory.path(), "read line").await;
    let status = std::process::Command::new("cp")
        .arg("-R")
        .arg(original_directory.path().join("processes"))
        .arg(copy_directory.path())
        .status();
    assert!(status.unwrap().success());

    assert_eq!(kill_orphaned_processes(copy_directory.path()), 0);

    let mark_files = fs::read_dir(copy_directory.path().join("processes")).unwrap();
    assert_eq!(mark_files.count(), 0);
}

#[tokio::test]
async fn missing_program_fails_with_not_found() {
    let state_directory = tempfile::tempdir().unwrap();
    let launcher = Launcher::new(&Config::default(), state_directory.path());

    let result = launcher.spawn_process("no-such-program", |_| {});

    assert_eq!(
        result.err().map(|error| error.kind()),
        Some(io::ErrorKind::NotFound)
    );
}
