//! depute as an engine under test: a host that embeds the handle, with one session, and one
//! workflow for each chain.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use depute::{Answer, Child, Handle, Result, Runtime, Task, async_trait};
use depute_benches::{MockProvider, STEP_BYTES, create_session, open_handle, run_chain};
use tokio::task::JoinSet;

use crate::engine_process::Job;

/// Runs each job on standard input.
pub fn serve_jobs() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let provider_url = std::env::var("OPENAI_BASE_URL").unwrap();
    let handle = runtime.block_on(open_handle("state".as_ref(), &provider_url));
    println!("ready");

    for line in std::io::stdin().lines() {
        match serde_json::from_str(&line.unwrap()).unwrap() {
            Job {
                kind: "sleep",
                max_chains,
                ..
            } => runtime.block_on(spawn_sleeping_runs(&handle, max_chains)),
            job => println!("{}", runtime.block_on(run_chains(&handle, job))),
        }
    }
}

/// Runs `job`, and returns the number of chains.
async fn run_chains(handle: &Handle, job: Job<'_>) -> usize {
    let (runtime, expected_bytes) = match job.kind {
        "llm" => ("native", MockProvider::REPLY_BYTES),
        _ => ("noop", STEP_BYTES),
    };
    let session = create_session(handle, runtime).await;
    let started_count = Arc::new(AtomicUsize::new(0));
    let deadline = Instant::now() + Duration::from_secs_f64(job.max_seconds);

    let mut workers = JoinSet::new();
    for _ in 0..job.concurrency {
        let session = session.clone();
        let started_count = started_count.clone();
        workers.spawn(async move {
            let increment_count =
                |count| (count < job.max_chains && Instant::now() < deadline).then_some(count + 1);
            while let Ok(index) = started_count.try_update(Relaxed, Relaxed, increment_count) {
                let workflow_id = format!("chain-{index:09}");
                assert_eq!(
                    run_chain(&session, &workflow_id, job.step_count).await,
                    expected_bytes
                );
            }
        });
    }

    workers.join_all().await;
    started_count.load(Relaxed)
}

/// A runtime whose steps sleep, to simulate slow model requests.
struct SleepingRuntime {
    unstarted_count: AtomicUsize,
}

#[async_trait]
impl Runtime for SleepingRuntime {
    async fn run(&self, _: Child) -> Result<Answer> {
        if self.unstarted_count.fetch_sub(1, Relaxed) == 1 {
            println!("sleeping");
        }
        tokio::time::sleep(Duration::from_secs(600)).await;
        Ok(Answer::finished("done"))
    }
}

/// Spawns `run_count` runs, each with a separate call.
async fn spawn_sleeping_runs(handle: &Handle, run_count: usize) {
    let runtime = SleepingRuntime {
        unstarted_count: run_count.into(),
    };
    let handle = handle.with_services(|services| services.with_runtime("sleep", runtime));
    let session = create_session(&handle, "sleep").await;
    for _ in 0..run_count {
        session.spawn([Task::new("go")]).await.unwrap();
    }
}
