//! Property test: random graphs under random failures, cancellations, retries and crashes, checked
//! against their log.

mod invariants;
mod reference;
mod strategies;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use depute::{
    Adapters, Answer, AttemptId, Child, Code, Config, Depth, Error, Handle, Retry, Session,
    SessionSpec, SledStore, Status, Store,
};
use depute_tests::fakes::{ClosureRuntime, FaultMode, FaultyStore};
use depute_tests::wait::{SessionExt, run_with_timeout};
use parking_lot::Mutex;
use proptest::prelude::*;

use invariants::{assert_log_invariants, load_run};
use strategies::{SessionOperation, TaskNode, build_node_task, generate_node, generate_operation};

/// Records the attempts that the runtime receives, across restarts.
#[derive(Default)]
struct AttemptMonitor {
    started_attempts: HashSet<AttemptId>,
    violations: Vec<String>,
}

impl AttemptMonitor {
    /// Records a violation if `attempt_id` starts twice, or before its start is in `store`.
    fn record_start(&mut self, store: &dyn Store, attempt_id: AttemptId) {
        let attempt_index = attempt_id.number as usize - 1;
        let is_committed = load_run(store, attempt_id.run)
            .is_some_and(|run| run.attempts[attempt_index].started_at.is_some());
        if !is_committed {
            self.violations.push(format!(
                "{attempt_id} started before its record was committed"
            ));
        }
        if !self.started_attempts.insert(attempt_id) {
            self.violations.push(format!("{attempt_id} started twice"));
        }
    }
}

/// Ends an attempt after a short delay, with an error if its bit in `failure_mask` is set.
async fn simulate_attempt(attempt_id: AttemptId, failure_mask: u32) -> depute::Result<Answer> {
    let delay = Duration::from_millis(u64::from(attempt_id.run.number % 3));
    tokio::time::sleep(delay).await;

    let should_fail = failure_mask
        .checked_shr(attempt_id.number - 1)
        .is_some_and(|bits| bits & 1 == 1);
    if should_fail {
        return Err(Error::from_provider(Code::RateLimited, "busy", Some(429)));
    }
    Ok(Answer::finished(
        r#"{"answer": "yes", "agreements": [], "disagreements": []}"#,
    ))
}

/// An in-process equivalent of the daemon, from start to shutdown or crash.
struct SimulatedDaemon {
    store: Arc<FaultyStore>,
    handle: Handle,
}

impl SimulatedDaemon {
    async fn new(state_directory: &Path, monitor: &Arc<Mutex<AttemptMonitor>>) -> Self {
        let store = FaultyStore::new(SledStore::open(state_directory).unwrap());
        let runtime_store = store.clone();
        let monitor = monitor.clone();
        let runtime = ClosureRuntime(move |child: Child| {
            monitor.lock().record_start(&*runtime_store, child.id());
            let failure_mask = child.task().system.as_ref().unwrap().parse().unwrap();
            simulate_attempt(child.id(), failure_mask)
        });

        let services = Adapters::new(state_directory)
            .build_services(&Config::from_toml("").unwrap())
            .with_runtime("native", runtime);
        let handle = Handle::start(store.clone(), services).await.unwrap();
        Self { store, handle }
    }

    /// Shuts down with all further commits failing, to simulate SIGKILL.
    async fn simulate_crash(self) {
        self.store.set_mode(FaultMode::FailCommits);
        let _ = run_with_timeout(self.handle.shut_down()).await;
    }
}

async fn resolve_pending_requests(session: &Session, approved: bool) {
    let runs = session.view(Depth::Brief).await.unwrap().runs;
    for request in runs.iter().flat_map(|run| &run.pending_requests) {
        // The request may have been withdrawn since the view was read.
        let _ = session.answer(request.id, approved).await;
    }
}

/// Approves every request until the session has no unfinished run.
async fn approve_requests_until_idle(session: &Session) {
    let mut watcher = session.subscribe(0);
    while !run_with_timeout(watcher.next()).await.unwrap().idle {
        resolve_pending_requests(session, true).await;
    }
    run_with_timeout(session.wait_until_idle()).await.unwrap();
}

/// Resumes the session until `resume_all` returns `LOGICAL_RUN_ALREADY_COMPLETED`.
async fn resume_session_until_completed(session: &Session) {
    // A run fails at most three times, but each round of a loop is a separate run.
    for _ in 0..100 {
        approve_requests_until_idle(session).await;
        if let Err(error) = session.resume_all(Retry::default()).await {
            assert_eq!(error.code, Code::LogicalRunAlreadyCompleted);
            break;
        }
    }
}

async fn run_scenario(nodes: Vec<TaskNode>, operations: Vec<SessionOperation>, slots: usize) {
    let state_directory = tempfile::tempdir().unwrap();
    let monitor = Arc::new(Mutex::new(AttemptMonitor::default()));
    let mut daemon = SimulatedDaemon::new(state_directory.path(), &monitor).await;
    let spec = SessionSpec {
        slots,
        ..SessionSpec::default()
    };
    let mut session = daemon.handle.session(spec).await.unwrap();
    let session_id = session.id();
    let tasks = nodes
        .iter()
        .enumerate()
        .rev()
        .map(|(index, node)| build_node_task(index, node));
    session.spawn(tasks).await.unwrap();

    // A random run number may not exist or may be in the wrong state, so errors are expected.
    for operation in operations {
        match operation {
            SessionOperation::Sleep { millis } => {
                tokio::time::sleep(Duration::from_millis(millis)).await
            }
            SessionOperation::Cancel { run_number } => {
                let run_id = session_id.to_run_id(run_number);
                if let Ok(run) = run_with_timeout(session.cancel(run_id)).await {
                    assert!(run.terminal);
                }
            }
            SessionOperation::Retry { run_number } => {
                let run_id = session_id.to_run_id(run_number);
                let _ = run_with_timeout(session.retry(run_id, Retry::default())).await;
            }
            SessionOperation::Resume { run_number } => {
                let run_id = session_id.to_run_id(run_number);
                let _ = run_with_timeout(session.resume(run_id, Retry::default())).await;
            }
            SessionOperation::ResolveRequests { approved } => {
                resolve_pending_requests(&session, approved).await
            }
            SessionOperation::Stop => run_with_timeout(session.stop()).await.unwrap(),
            SessionOperation::Crash => {
                let mut completed_runs = session.view(Depth::Result).await.unwrap().runs;
                completed_runs.retain(|run| run.status == Status::Completed);

                daemon.simulate_crash().await;
                daemon = SimulatedDaemon::new(state_directory.path(), &monitor).await;
                session = daemon.handle.attach(session_id, |_| {}).await.unwrap();

                for run in completed_runs {
                    let recovered_run = session
                        .load_run_view(run.logical_run_id, Depth::Result)
                        .await;
                    assert_eq!(recovered_run, run);
                }
            }
        }
    }
    resume_session_until_completed(&session).await;

    let final_view = session.view(Depth::Attempts).await.unwrap();
    for run in &final_view.runs {
        assert!(
            run.status.is_success() || run.member_of.is_some(),
            "{final_view:#?}"
        );
    }
    assert_eq!(monitor.lock().violations, [""; 0]);
    assert_log_invariants(&*daemon.store, session_id);
    let summary = daemon.handle.get_summary(session_id).await.unwrap();
    let run_count: u32 = summary.counts.values().sum();
    assert_eq!(run_count as usize, final_view.runs.len());

    daemon.handle.shut_down().await.unwrap();
    let daemon = SimulatedDaemon::new(state_directory.path(), &monitor).await;
    let reopened_view = daemon
        .handle
        .view(session_id, Depth::Attempts)
        .await
        .unwrap();
    assert_eq!(reopened_view, final_view);
    daemon.handle.shut_down().await.unwrap();
}

fn build_proptest_config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: std::env::var("PROPTEST_CASES").map_or(64, |cases| cases.parse().unwrap()),
        max_shrink_iters: 40,
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn attempts_start_when_ready_end_once_and_are_unchanged_after_reopening(
        nodes in prop::collection::vec(generate_node(), 1..10),
        operations in prop::collection::vec(generate_operation(), 0..14),
        slots in 1..5usize,
    ) {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(run_scenario(nodes, operations, slots));
    }
}
