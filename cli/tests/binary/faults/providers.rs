//! 1,000 concurrent runs against a provider that fails at random.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use depute::adapters::scripted::{Gate, Reply};
use parking_lot::Mutex;

use super::read_integer_variable;
use crate::harness::{TestEnvironment, expect_array};

const WORKFLOW: &str = "\
tasks:
  each:
    for_each: range(1000)
    prompt: 'task {{ item }}'
    limits: { idle_timeout: 10s, hard_timeout: 15s, request_retries: 2 }";

/// Maps each prompt to whether the provider's latest reply to it was complete.
type ReplyLog = Arc<Mutex<HashMap<String, bool>>>;

/// Creates an environment in which 40% of replies are faulty. The provider delays all replies
/// until 1,000 requests have arrived, and records each reply in `reply_log`.
fn create_faulty_environment(reply_log: ReplyLog) -> TestEnvironment {
    let rng = Mutex::new(fastrand::Rng::with_seed(read_integer_variable("SEED", 1)));
    let oversized_event = format!("data: {}", "x".repeat(40 << 20));
    let oversized_reply = Reply::raw(200, "text/event-stream", oversized_event);
    let barrier = Gate::new();

    TestEnvironment::new(move |request| {
        let prompt = request.prompt();
        let random_permille = rng.lock().u32(0..1000);
        let valid_reply = Reply::text(format!("the complete result of {prompt}"));
        reply_log.lock().insert(prompt, random_permille < 600);

        if request.number == 1000 {
            barrier.open();
        }

        let reply = match random_permille {
            ..400 => valid_reply.delay(Duration::from_secs(2)),
            400..600 => valid_reply.chunk_delay(Duration::from_millis(400)),
            600..700 => valid_reply.then_cut(),
            700..780 => valid_reply.then_error("overloaded"),
            780..880 => Reply::error(429, "slow down").header("retry-after", "1"),
            880..930 => valid_reply.then_hang(),
            930..980 => valid_reply
                .chunk_delay(Duration::from_millis(200))
                .endless(),
            980..990 => Reply::chunks(["y".repeat(64 << 10)]).endless(),
            _ => oversized_reply.clone(),
        };
        reply.hold(&barrier)
    })
}

/// Returns the peak resident set size of the process `pid`, in KiB.
fn read_peak_rss_kib(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, remainder) = status.split_once("VmHWM:").unwrap();
    remainder
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
#[ignore = "needs 4,096 file descriptors and an otherwise idle machine"]
fn faulty_provider_yields_correct_statuses_within_memory_limit() {
    let reply_log = ReplyLog::default();
    let env = create_faulty_environment(reply_log.clone());
    env.write_file("many.yaml", WORKFLOW);
    let session_id = env.create_session(0, &["run", "many.yaml", "--jobs", "1000", "--detach"]);
    let daemon_pid = env.get_daemon_pid().unwrap();

    let mut peak_fd_count = 0;
    for _ in 0..600 {
        let fd_count = fs::read_dir(format!("/proc/{daemon_pid}/fd"))
            .unwrap()
            .count();
        peak_fd_count = peak_fd_count.max(fd_count);
        if env.get_latest_session()["status"] != "running" {
            break;
        }

        std::thread::sleep(Duration::from_millis(250));
    }
    let peak_rss_kib = read_peak_rss_kib(daemon_pid);

    let session = env
        .run_depute(&["show", "--json", &session_id])
        .parse_json();
    let is_complete_by_prompt = reply_log.lock();
    let mut outcome_counts = HashMap::<&str, u32>::new();

    // The first run is the `for_each` group.
    for (item, run) in expect_array(&session["runs"])[1..].iter().enumerate() {
        let prompt = format!("task {item}");
        let status = run["status"].as_str().unwrap();
        let outcome = run["error"]["code"].as_str().unwrap_or(status);
        *outcome_counts.entry(outcome).or_default() += 1;

        match outcome {
            "completed" => {
                assert!(is_complete_by_prompt[&prompt], "{run}");
                assert_eq!(run["summary"], format!("the complete result of {prompt}"));
            }
            "TIMEOUT" => {}
            _ => {
                assert!(!is_complete_by_prompt[&prompt], "{run}");
                assert!(
                    ["RUNTIME_ERROR", "RATE_LIMITED"].contains(&outcome),
                    "{run}"
                );
            }
        }
    }

    let peak_concurrency = env.provider.most_at_once();
    println!(
        "{outcome_counts:?}; peaks: {peak_concurrency} concurrent requests, \
         {peak_fd_count} file descriptors, {} MiB",
        peak_rss_kib >> 10
    );
    assert!(outcome_counts["completed"] > 600, "{outcome_counts:?}");
    assert_eq!(outcome_counts.values().sum::<u32>(), 1000);
    assert!(peak_concurrency >= 990);
    assert!(peak_fd_count < 1200, "{peak_fd_count} file descriptors");
    assert!(peak_rss_kib < 1 << 20, "{peak_rss_kib} KiB");
}
