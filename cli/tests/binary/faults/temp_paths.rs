//! Removal of the temporary files of a daemon that was killed.

use std::fs;
use std::path::Path;

use depute::adapters::scripted::Reply;
use rustix::process::Signal;
use serde_json::json;

use super::spawn_faulty_daemon;
use crate::harness::{TestEnvironment, wait_for_value};

/// An upper bound on the number of syncs before the one of the written file.
const MAX_SYNC_COUNT: u32 = 20;

#[test]
fn recovery_removes_temp_directory_of_killed_command() {
    if !depute_adapters::sandbox::is_available() {
        return;
    }
    let command = "touch $TMPDIR/file; echo $TMPDIR > path; sleep 60";
    let env = TestEnvironment::new(move |_| Reply::call("shell", json!({"command": command})));
    env.run_json(0, &["ask", "Go.", "--permissions", "edit", "--detach"]);
    let temp_directory = wait_for_value("the command to start", || {
        let content = fs::read_to_string(env.workspace.join("path")).ok()?;
        content.strip_suffix('\n').map(str::to_owned)
    });

    env.kill_daemon(Signal::KILL);
    assert!(Path::new(&temp_directory).exists());

    env.run_json(0, &["ls"]);
    assert!(!Path::new(&temp_directory).exists());
}

#[test]
fn recovery_removes_temp_file_of_killed_write() {
    for sync_count in 1..=MAX_SYNC_COUNT {
        let env = TestEnvironment::new(|request| match request.turn() {
            1 => Reply::call("write_file", json!({"path": "report", "content": "text"})),
            _ => Reply::text("done"),
        });
        let count_files = || fs::read_dir(&env.workspace).unwrap().count();
        env.run_json(0, &["ls"]);
        env.run_json(0, &["daemon", "stop"]);

        let _daemon = spawn_faulty_daemon(&env, "KILL_AFTER_SYNC", sync_count.to_string());
        env.run_depute(&["ask", "Go.", "--permissions", "edit"]);

        if count_files() == 1 && !env.has_file("report") {
            env.run_json(0, &["ls"]);
            assert_eq!(count_files(), 0);
            return;
        }
    }
    panic!("no crash point left a temporary file");
}
