//! A million runs: daemon memory, disk usage, reopening after a kill, and an interrupted prune.

use std::process::Stdio;
use std::time::Instant;

use depute_benches::{
    DeputeBinary, MockProvider, compute_median, measure_disk_bytes, measure_millis,
    measure_resident_kib, read_setting, sleep_seconds,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const RUNS_PER_SESSION: usize = 2_500;

fn main() {
    let provider = MockProvider::start();
    let session_count = read_setting("RUNS", 1_000_000) / RUNS_PER_SESSION;
    let depute = DeputeBinary::new(&provider);

    let midpoint_time = populate_store(&depute, session_count);
    kill_daemon(depute.get_daemon_pid());
    let reopen_millis = measure_millis(|| assert_eq!(list_sessions(&depute).len(), session_count));
    println!("reopening after a kill: {reopen_millis:.0} ms");

    let list_durations = (0..11).map(|_| measure_millis(|| depute.run_command(&["ls"])));
    println!("ls: {:.1} ms", compute_median(list_durations));

    measure_interrupted_prune(&depute, session_count, midpoint_time);
}

/// Runs `session_count` sessions, and returns the time at which half of the sessions had ended.
fn populate_store(depute: &DeputeBinary, session_count: usize) -> Instant {
    depute.write_chain_workflow("chains.yaml", RUNS_PER_SESSION);
    let mut peak_mib = 0f64;
    let mut midpoint_time = Instant::now();

    for session_number in 1..=session_count {
        depute.run_command(&["run", "chains.yaml", "--jobs", "256"]);
        peak_mib = peak_mib.max(measure_resident_kib(depute.get_daemon_pid()) / 1024.0);

        if session_number % (session_count / 10) == 0 {
            let run_count = session_number * RUNS_PER_SESSION;
            let result_mib = (run_count * MockProvider::REPLY_BYTES) >> 20;
            let disk_mib = measure_store_bytes(depute) >> 20;
            println!(
                "{run_count} runs: daemon at most {peak_mib:.0} MiB, disk {disk_mib} MiB for \
                 {result_mib} MiB of results"
            );
            peak_mib = 0.0;
        }
        if session_number == session_count / 2 {
            midpoint_time = Instant::now();
        }
    }
    midpoint_time
}

/// Kills the daemon during a prune of the sessions before `cutoff_time`, and prunes again.
fn measure_interrupted_prune(depute: &DeputeBinary, session_count: usize, cutoff_time: Instant) {
    let format_age = || format!("{}ms", cutoff_time.elapsed().as_millis());
    let daemon_pid = depute.get_daemon_pid();
    let initial_bytes = measure_store_bytes(depute);

    let mut prune = depute
        .build_command(&["prune", "--older-than", &format_age()])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while measure_store_bytes(depute) > initial_bytes * 4 / 5 {
        assert!(
            prune.try_wait().unwrap().is_none(),
            "`depute prune` exited before the daemon was killed"
        );
    }
    kill_daemon(daemon_pid);
    assert!(!prune.wait().unwrap().success());

    let sessions = list_sessions(depute);
    let session_count_before = sessions.len();
    assert!(
        (session_count / 2..session_count).contains(&session_count_before),
        "{session_count_before} sessions remain"
    );
    for session in sessions.iter().rev().take(40) {
        let view = depute.run_json_command(&["show", session["session_id"].as_str().unwrap()]);
        let runs = view["runs"].as_array().unwrap();
        let completed_count = runs
            .iter()
            .filter(|run| run["status"] == "completed")
            .count();
        assert_eq!(completed_count, RUNS_PER_SESSION);
    }

    let mib_before = measure_store_bytes(depute) >> 20;
    let prune_millis =
        measure_millis(|| depute.run_command(&["prune", "--older-than", &format_age()]));
    let session_count_after = list_sessions(depute).len();
    let mib_after = measure_store_bytes(depute) >> 20;
    println!(
        "prune: {prune_millis:.0} ms, {session_count_before} sessions to {session_count_after}, \
         {mib_before} MiB to {mib_after} MiB"
    );
}

fn kill_daemon(pid: u32) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
    sleep_seconds(1);
}

fn list_sessions(depute: &DeputeBinary) -> Vec<Value> {
    let listing = depute.run_json_command(&["ls", "--limit", "1000"]);
    listing["sessions"].as_array().unwrap().clone()
}

fn measure_store_bytes(depute: &DeputeBinary) -> u64 {
    measure_disk_bytes(&depute.get_state_directory().join("store"))
}
