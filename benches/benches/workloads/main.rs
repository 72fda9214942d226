//! Five workloads, on depute and on each peer that `benches/compare.sh` has installed.
//!
//! Each engine is a separate process on an empty store, measured externally. The engine prints
//! `ready`, then reads one job per line as JSON, and replies with the number of finished chains or
//! `sleeping`.

mod engine_process;
mod host;

use std::time::Instant;

use depute_benches::{
    DeputeBinary, MockProvider, compute_median, is_selected, measure_millis, measure_resident_kib,
    read_setting, sleep_seconds,
};
use engine_process::{EngineProcess, Job, list_installed_engines};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CONCURRENCY: usize = 256;
const SLEEPING_RUN_COUNT: usize = 10_000;
const FILE_TASK_COUNT: usize = 15_000;

struct Workload {
    name: &'static str,
    higher_is_better: bool,
    measure_engine: fn(&str, &MockProvider) -> f64,
}

const WORKLOADS: [Workload; 5] = [
    Workload {
        name: "W1 no-op steps/s",
        higher_is_better: true,
        measure_engine: |name, provider| measure_throughput(name, provider, "noop"),
    },
    Workload {
        name: "W2 ms per edge",
        higher_is_better: false,
        measure_engine: measure_edge_latency,
    },
    Workload {
        name: "W3 KiB per live run",
        higher_is_better: false,
        measure_engine: measure_memory_per_run,
    },
    Workload {
        name: "W5 ms from a cold start",
        higher_is_better: false,
        measure_engine: measure_cold_start,
    },
    Workload {
        name: "W4 streamed steps/s",
        higher_is_better: true,
        measure_engine: |name, provider| measure_throughput(name, provider, "llm"),
    },
];

fn main() {
    if std::env::args().any(|argument| argument == "--host") {
        return host::serve_jobs();
    }

    let provider = MockProvider::start();
    let repeat_count = read_setting("REPEATS", 3);
    let engine_names = list_installed_engines();
    println!(
        "| Workload | {} | Ratio to the best peer |",
        engine_names.join(" | ")
    );
    println!("|---|{}---|", "---|".repeat(engine_names.len()));

    for workload in WORKLOADS
        .iter()
        .filter(|workload| is_selected(workload.name))
    {
        // The engines are interleaved, so that a change in machine speed affects all equally.
        let mut samples_by_engine = vec![Vec::new(); engine_names.len()];
        for _ in 0..repeat_count {
            for (name, samples) in engine_names.iter().zip(&mut samples_by_engine) {
                samples.push((workload.measure_engine)(name, &provider));
            }
        }

        let mut medians: Vec<f64> = samples_by_engine.into_iter().map(compute_median).collect();
        print_row(workload.name, &medians, workload.higher_is_better);
        if workload.name.starts_with("W4") {
            medians[0] =
                compute_median((0..repeat_count).map(|_| measure_command_throughput(&provider)));
            print_row("W4 by `depute run`", &medians, true);
        }
    }
}

/// Prints `values`, of which the first is depute's, and depute's ratio to the best peer.
fn print_row(name: &str, values: &[f64], higher_is_better: bool) {
    let ratios = values[1..].iter().map(|peer_value| {
        if higher_is_better {
            values[0] / peer_value
        } else {
            peer_value / values[0]
        }
    });
    let lowest_ratio = ratios
        .reduce(f64::min)
        .map_or_default(|ratio| format!("{ratio:.1}x"));
    let cells: Vec<_> = values.iter().copied().map(format_value).collect();
    println!("| {name} | {} | {lowest_ratio} |", cells.join(" | "));
}

fn format_value(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

fn start_warmed_up_engine(
    engine_name: &str,
    provider: &MockProvider,
    kind: &'static str,
) -> EngineProcess {
    let mut engine = EngineProcess::start(engine_name, provider);
    engine.run_job(Job {
        kind,
        concurrency: 16,
        max_seconds: 2.0,
        ..Job::default()
    });
    engine
}

fn measure_throughput(engine_name: &str, provider: &MockProvider, kind: &'static str) -> f64 {
    let mut engine = start_warmed_up_engine(engine_name, provider, kind);
    let job = Job {
        kind,
        concurrency: CONCURRENCY,
        max_seconds: read_setting("LOAD_S", 10.0),
        ..Job::default()
    };

    let start_time = Instant::now();
    let total_step_count = engine.run_job(job) * job.step_count;
    total_step_count as f64 / start_time.elapsed().as_secs_f64()
}

fn measure_edge_latency(engine_name: &str, provider: &MockProvider) -> f64 {
    let mut engine = start_warmed_up_engine(engine_name, provider, "noop");
    let job = Job {
        step_count: 200,
        max_chains: 1,
        ..Job::default()
    };

    let durations = (0..5).map(|_| measure_millis(|| assert_eq!(engine.run_job(job), 1)));
    compute_median(durations) / job.step_count as f64
}

fn measure_memory_per_run(engine_name: &str, provider: &MockProvider) -> f64 {
    let mut engine = EngineProcess::start(engine_name, provider);
    engine.run_job(Job {
        max_chains: 1,
        ..Job::default()
    });
    sleep_seconds(2);
    let idle_kib = measure_resident_kib(engine.get_pid());

    engine.run_job(Job {
        kind: "sleep",
        step_count: 1,
        max_chains: SLEEPING_RUN_COUNT,
        concurrency: SLEEPING_RUN_COUNT,
        ..Job::default()
    });
    sleep_seconds(3);
    (measure_resident_kib(engine.get_pid()) - idle_kib) / SLEEPING_RUN_COUNT as f64
}

fn measure_cold_start(engine_name: &str, provider: &MockProvider) -> f64 {
    measure_millis(|| {
        let mut engine = EngineProcess::start(engine_name, provider);
        assert_eq!(
            engine.run_job(Job {
                max_chains: 1,
                ..Job::default()
            }),
            1
        );
        // `engine` is returned, so that its shutdown is not measured.
        engine
    })
}

/// Measures steps per second of a whole `depute run` command, including the daemon's start.
fn measure_command_throughput(provider: &MockProvider) -> f64 {
    let depute = DeputeBinary::new(provider);
    depute.write_chain_workflow("chains.yaml", FILE_TASK_COUNT);

    let duration_millis = measure_millis(|| {
        let output =
            depute.run_command(&["run", "chains.yaml", "--jobs", &CONCURRENCY.to_string()]);
        assert!(output.len() >= FILE_TASK_COUNT / 3 * MockProvider::REPLY_BYTES);
    });
    FILE_TASK_COUNT as f64 / duration_millis * 1e3
}
