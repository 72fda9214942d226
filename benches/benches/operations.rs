//! The cost of single features and commands, each at a typical size and at ten times that size.

use std::time::Instant;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Reply, ScriptedProvider};
use depute::{
    Access, Config, Permissions, SessionId, SessionSpec, Status, Step, Task, Tool, ToolCall,
    ToolSpec, async_trait,
};
use depute_benches::{
    DeputeBinary, McpClient, MockProvider, STEP_BYTES, compute_median, create_scratch_directory,
    create_session, generate_random_text, is_selected, measure_disk_bytes, measure_millis,
    measure_resident_kib, open_handle, run_chain, sleep_seconds,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let runtime = Runtime::new().unwrap();
    let provider = MockProvider::start();

    if is_selected("cold") {
        benchmark_cold_run(&provider);
    }
    if is_selected("history") {
        for run_count in [10_000, 100_000] {
            benchmark_history(&runtime, &provider, run_count);
        }
    }
    if is_selected("session") {
        for task_count in [1_000, 10_000] {
            benchmark_large_session(&provider, task_count);
        }
    }
    if is_selected("mcp") {
        for task_count in [100, 1_000] {
            benchmark_mcp(&provider, task_count);
        }
    }
    if is_selected("step") {
        runtime.block_on(benchmark_tool_step());
    }
    if is_selected("turns") {
        for turn_count in [20, 200] {
            runtime.block_on(benchmark_long_attempt(turn_count));
        }
    }
}

/// Returns the median duration of a command, in milliseconds.
fn time_command(depute: &DeputeBinary, arguments: &[&str], repeat_count: usize) -> f64 {
    compute_median((0..repeat_count).map(|_| measure_millis(|| depute.run_command(arguments))))
}

/// Formats the daemon's resident and anonymous memory after three seconds of idle time.
fn describe_idle_memory(depute: &DeputeBinary) -> String {
    let pid = depute.get_daemon_pid();
    sleep_seconds(3);

    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let anonymous_field = status
        .lines()
        .find_map(|line| line.strip_circumfix("RssAnon:", "kB"));
    let anonymous_kib: f64 = anonymous_field.unwrap().trim().parse().unwrap();
    format!(
        "{:.1} MiB ({:.1} private)",
        measure_resident_kib(pid) / 1024.0,
        anonymous_kib / 1024.0
    )
}

fn benchmark_cold_run(provider: &MockProvider) {
    let cold_millis = compute_median((0..11).map(|_| {
        let depute = DeputeBinary::new(provider);
        depute.write_chain_workflow("chain.yaml", 3);
        time_command(&depute, &["run", "chain.yaml"], 1)
    }));
    println!("three-task run with a new home and daemon: {cold_millis:.1} ms");

    let depute = DeputeBinary::new(provider);
    depute.run_command(&["daemon", "start"]);
    depute.write_chain_workflow("chain.yaml", 3);
    let warm_millis = time_command(&depute, &["run", "chain.yaml"], 11);
    println!("three-task run with a running daemon: {warm_millis:.1} ms");
    println!("idle daemon afterwards: {}", describe_idle_memory(&depute));
}

/// Stores `run_count` runs in sessions of four, and returns the id of the middle session.
async fn populate_store(
    depute: &DeputeBinary,
    provider: &MockProvider,
    run_count: usize,
) -> SessionId {
    let handle = open_handle(&depute.get_state_directory(), &provider.url).await;
    let workers = (0..100).map(async |_| {
        for _ in 0..run_count / 400 {
            run_chain(&create_session(&handle, "noop").await, "w", 4).await;
        }
    });
    futures::future::join_all(workers).await;

    let newer_half = handle.sessions(None, run_count / 8).await.unwrap();
    handle.shut_down().await.unwrap();
    newer_half.last().unwrap().session_id
}

fn benchmark_history(runtime: &Runtime, provider: &MockProvider, run_count: usize) {
    let depute = DeputeBinary::new(provider);
    let middle_session = runtime.block_on(populate_store(&depute, provider, run_count));
    let session_id = middle_session.to_short_string();
    let run_id = middle_session.to_run_id(2).to_short_string();

    let start_millis = time_command(&depute, &["daemon", "start"], 1);
    let first_show_millis = time_command(&depute, &["show", &session_id], 1);
    let list_millis = time_command(&depute, &["ls"], 21);
    let show_session_millis = time_command(&depute, &["show", &session_id], 21);
    let show_run_millis = time_command(&depute, &["show", &run_id], 21);
    let memory = describe_idle_memory(&depute);
    let export_millis = time_command(&depute, &["export"], 1);

    println!(
        "{run_count} stored runs: daemon start {start_millis:.0} ms, ls {list_millis:.1} ms, \
         show session {show_session_millis:.1} ms, show run {show_run_millis:.1} ms, \
         first show {first_show_millis:.1} ms, idle daemon {memory}, export {export_millis:.0} ms"
    );
}

fn benchmark_large_session(provider: &MockProvider, task_count: usize) {
    let depute = DeputeBinary::new(provider);
    depute.write_chain_workflow("chains.yaml", task_count);
    let for_each_workflow = format!(
        "tasks:\n  each:\n    model: mock/mock\n    for_each: range({task_count})\n    \
         prompt: go {{{{ item }}}}\n"
    );
    depute.write_file("each.yaml", &for_each_workflow);
    depute.run_command(&["daemon", "start"]);

    let check_millis = time_command(&depute, &["check", "chains.yaml"], 3);
    let run_millis = time_command(&depute, &["run", "chains.yaml"], 3);
    let listing = depute.run_json_command(&["ls"]);
    let session_id = listing["sessions"][0]["session_id"].as_str().unwrap();
    let show_millis = time_command(&depute, &["show", session_id], 3);
    let events_millis = time_command(&depute, &["events", session_id], 3);
    let watch_millis = time_command(&depute, &["watch", session_id], 3);
    let for_each_millis = time_command(&depute, &["run", "each.yaml"], 3);
    let memory = describe_idle_memory(&depute);

    println!(
        "{task_count} tasks: check {check_millis:.0} ms, run {run_millis:.0} ms, \
         for_each {for_each_millis:.0} ms, show {show_millis:.0} ms, events {events_millis:.0} ms, \
         watch {watch_millis:.0} ms, idle daemon afterwards {memory}"
    );
}

fn benchmark_mcp(provider: &MockProvider, task_count: usize) {
    let depute = DeputeBinary::new(provider);
    depute.run_command(&["daemon", "start"]);
    let mut client = McpClient::start(&depute);
    let mut time_tool =
        |name: &str, arguments: Value| measure_millis(|| client.call_tool(name, &arguments, 1));

    let task = json!({"prompt": "go", "model": "mock/mock"});
    let spawn_all_millis: f64 = (0..task_count / 50)
        .map(|_| time_tool("spawn_subagents", json!({"tasks": vec![&task; 50]})))
        .sum();
    let spawn_one_millis =
        compute_median((0..11).map(|_| time_tool("spawn_subagents", json!({"tasks": [task]}))));
    let list_millis = time_tool("list_subagent_runs", json!({}));
    let wait_millis = time_tool("wait_subagents", json!({}));
    println!(
        "MCP, {task_count} runs: spawn all {spawn_all_millis:.0} ms, \
         spawn one more {spawn_one_millis:.1} ms, list {list_millis:.1} ms, \
         wait {wait_millis:.1} ms"
    );
}

/// A tool that is declared to have a side effect, and only returns `STEP_BYTES` of random text.
struct SideEffectTool;

#[async_trait]
impl Tool for SideEffectTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(
            "effect",
            "Does nothing.",
            json!({"type": "object"}),
            Access::External { read_only: false },
        )
    }

    async fn call(&self, _: &ToolCall) -> Result<String, String> {
        Ok(generate_random_text(STEP_BYTES))
    }
}

struct RunMeasurement {
    duration_millis: f64,
    journal_bytes: usize,
    store_bytes: u64,
}

/// Runs one task that has `turn_count` turns of `build_tool_reply`, followed by a final answer.
async fn measure_scripted_run(
    turn_count: u32,
    build_tool_reply: fn(u32) -> Reply,
) -> RunMeasurement {
    let provider = ScriptedProvider::start(move |request| match request.number as u32 {
        turn if turn <= turn_count => build_tool_reply(turn),
        _ => Reply::text("done"),
    })
    .unwrap();
    let home = create_scratch_directory();
    let config = Config::from_toml(&provider.config("acme", Wire::Chat)).unwrap();
    let handle = depute::open(&home, config).await.unwrap();
    let handle = handle.with_services(|services| services.with_tool(SideEffectTool));
    let spec = SessionSpec {
        permissions: Some(Permissions::Full),
        ..Default::default()
    };
    let session = handle.session(spec).await.unwrap();
    let mut task = Task::new("go").model("acme/m");
    task.limits.max_turns = Some(turn_count + 1);

    let start_time = Instant::now();
    let run = session.run([task]).await.unwrap().remove(0);
    let duration_millis = start_time.elapsed().as_secs_f64() * 1e3;
    assert_eq!(run.status, Status::Completed, "{:?}", run.error);

    let journal = handle.journal(run.logical_run_id).await.unwrap();
    let step_sizes = journal.iter().map(|(_, step)| match step {
        Step::Turn { data, .. } => data.len(),
        Step::ToolEnded { result, .. } => result.text.len(),
        _ => 0,
    });
    handle.shut_down().await.unwrap();
    RunMeasurement {
        duration_millis,
        journal_bytes: step_sizes.sum(),
        store_bytes: measure_disk_bytes(&home.path().join("store")),
    }
}

/// Uses one turn with many calls, so that the provider's time, which is included, is small.
async fn benchmark_tool_step() {
    const CALL_COUNT: u32 = 100;

    let build_reply = |_| {
        (0..CALL_COUNT).fold(Reply::text(""), |reply, index| {
            reply.and_call("effect", json!({"n": index}))
        })
    };
    let mut durations = Vec::new();
    for _ in 0..11 {
        durations.push(measure_scripted_run(1, build_reply).await.duration_millis);
    }

    let step_millis = compute_median(durations) / f64::from(CALL_COUNT);
    println!("tool step with a side effect: {step_millis:.2} ms");
}

async fn benchmark_long_attempt(turn_count: u32) {
    let measurement =
        measure_scripted_run(turn_count, |turn| Reply::call("effect", json!({"n": turn}))).await;
    println!(
        "{turn_count} turns: {:.0} ms, journal {} KiB, on disk {} KiB",
        measurement.duration_millis,
        measurement.journal_bytes >> 10,
        measurement.store_bytes >> 10
    );
}
