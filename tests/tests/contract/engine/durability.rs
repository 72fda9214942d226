//! No run starts, and no result is visible, before its record is committed.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use depute::adapters::scripted::{Call, Gate, Reply};
use depute::{
    Access, Answer, Child, Code, Depth, Error, Handle, Offer, Permissions, Phase, Retry, Runtime,
    SledStore, Status, Task, Terms, Tool, ToolCall, ToolSpec, async_trait,
};
use depute_tests::assertions::{assert_completed, assert_contains, assert_failed, assert_outcome};
use depute_tests::fakes::{FaultMode, FaultyStore};
use depute_tests::fixtures::{build_task, start_environment};
use depute_tests::wait::{SessionExt, run_with_timeout};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::timeout;

#[tokio::test(flavor = "multi_thread")]
async fn blocked_commit_delays_result_and_failed_commit_starts_no_run() {
    /// Timeout after which a pending future is considered blocked.
    const PROBE_TIMEOUT: Duration = Duration::from_millis(300);

    let gate = Gate::new();
    let provider_gate = gate.clone();
    let (env, provider) = start_environment(move |_| Reply::text("hi").hold(&provider_gate)).await;
    let store_path = env.root.join("faulty-store");
    let store = FaultyStore::new(SledStore::open(&store_path).unwrap());
    let handle = Handle::start(store.clone(), env.handle.services().clone())
        .await
        .unwrap();
    let session = handle.session(env.build_spec()).await.unwrap();
    let build_node = |key: &str| build_task("Go.").key("w", key);

    // No request is sent before the admission is committed.
    store.set_mode(FaultMode::BlockCommits);
    let mut pending_spawn = pin!(session.spawn([build_node("a"), build_node("b").after(["a"])]));
    assert!(timeout(PROBE_TIMEOUT, &mut pending_spawn).await.is_err());
    assert_eq!(store.blocked_commit_count(), 1);
    assert_eq!(provider.count(), 0);
    store.set_mode(FaultMode::Disabled);
    let run_ids = pending_spawn.await.unwrap();

    // The result is not visible before it is committed.
    provider.wait_for(1).await;
    store.set_mode(FaultMode::BlockCommits);
    gate.open();
    provider.wait_until_idle().await;
    let mut pending_wait = pin!(session.wait(&run_ids[..1]));
    assert!(timeout(PROBE_TIMEOUT, &mut pending_wait).await.is_err());
    let runs = handle.runs(&run_ids[..1], Depth::Brief).await.unwrap();
    assert_eq!(runs[0].status, Status::Running);

    // One failed commit closes the handle permanently.
    store.set_mode(FaultMode::FailCommits);
    let wait_error = run_with_timeout(pending_wait).await.unwrap_err();
    assert_eq!(wait_error.code, Code::PersistenceUnavailable);
    store.set_mode(FaultMode::Disabled);
    let spawn_error = session.spawn([build_node("c")]).await.unwrap_err();
    assert_eq!(spawn_error.code, Code::PersistenceUnavailable);
    assert_eq!(handle.closed().await.code, Code::PersistenceUnavailable);
    assert_eq!(provider.count(), 1);
    assert!(handle.shut_down().await.is_err());

    // A new handle recovers both runs and can resume them.
    let reopened_store = Arc::new(SledStore::open(&store_path).unwrap());
    let handle = Handle::start(reopened_store, handle.services().clone())
        .await
        .unwrap();
    for run in handle.runs(&run_ids, Depth::Brief).await.unwrap() {
        assert_failed(&run, Code::Interrupted);
    }
    let session = handle.attach(session.id(), |_| {}).await.unwrap();
    session.resume_all(Retry::default()).await.unwrap();
    assert_eq!(session.wait_for_all_runs().await.status, Status::Completed);
}

/// A tool with a side effect that records the key of each call. The first call with the argument
/// `hang: true` never returns.
#[derive(Clone, Default)]
struct SideEffectTool {
    call_keys: Arc<Mutex<Vec<String>>>,
    has_hung: Arc<AtomicBool>,
}

#[async_trait]
impl Tool for SideEffectTool {
    fn spec(&self) -> ToolSpec {
        let access = Access::External { read_only: false };
        ToolSpec::new(
            "effect",
            "Has a side effect.",
            json!({"type": "object"}),
            access,
        )
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        self.call_keys.lock().push(call.key.clone());
        if call.arguments["hang"] == true && !self.has_hung.swap(true, Ordering::Relaxed) {
            call.child.activity("hanging");
            std::future::pending::<()>().await;
        }
        Ok(format!("result {}", call.arguments["number"]))
    }
}

#[tokio::test]
async fn resume_replays_finished_calls_and_does_not_repeat_started_call() {
    let build_call =
        |number: u32| Call::new("effect", json!({"number": number, "hang": number == 2}));
    let (mut env, provider) = start_environment(move |request| match request.turn() {
        1 => Reply::calls((1..=3).map(build_call)),
        _ => Reply::text("done"),
    })
    .await;
    let tool = SideEffectTool::default();
    env.add_tool(tool.clone());
    let session = env.create_session_with_permissions(Permissions::Full).await;
    let run_id = session.spawn_task(build_task("Go.")).await;
    session
        .wait_until(run_id, |run| run.activity.as_deref() == Some("hanging"))
        .await;

    env.reopen_store().await;
    env.add_tool(tool.clone());
    let session = env.attach_session(run_id.session).await;
    assert_completed(&session.resume_run_and_wait(run_id, Retry::default()).await);

    let expected_keys = [0, 1, 2].map(|index| format!("{run_id}.1/1/{index}"));
    assert_eq!(*tool.call_keys.lock(), expected_keys);
    assert_eq!(provider.count(), 2);
    let results = provider.received()[1].tool_results();
    assert_eq!(results[0], "result 1");
    assert_contains(&results[1], "Outcome unknown");
    assert_eq!(results[2], "result 3");
}

#[tokio::test]
async fn fallback_is_skipped_after_side_effect_starts() {
    let (mut env, provider) = start_environment(|request| match request.turn() {
        1 => Reply::call("effect", json!({"number": 1})),
        _ => Reply::error(400, "no"),
    })
    .await;
    env.add_tool(SideEffectTool::default());
    let session = env.create_session_with_permissions(Permissions::Full).await;
    let task = Task {
        fallback: vec!["acme/other".into()],
        ..build_task("Go.")
    };

    let run = session.run_task(task).await;

    assert_eq!(run.status, Status::Failed);
    assert_eq!(run.provenance.attempt_number, 1);
    assert_eq!(provider.count(), 2);
}

/// A runtime whose offer for the model `m` succeeds once, and then fails with a provider's error.
struct ExpiringRuntime {
    inner: Arc<dyn Runtime>,
    offer_count: AtomicUsize,
}

#[async_trait]
impl Runtime for ExpiringRuntime {
    async fn offer(&self, terms: &Terms) -> depute::Result<Offer> {
        if terms.route.model == "m" && self.offer_count.fetch_add(1, Ordering::Relaxed) > 0 {
            return Err(Error::from_provider(Code::AuthForbidden, "expired", None));
        }
        self.inner.offer(terms).await
    }

    async fn run(&self, child: Child) -> depute::Result<Answer> {
        self.inner.run(child).await
    }
}

#[tokio::test]
async fn resume_that_fails_to_launch_falls_back_only_without_earlier_side_effect() {
    for (has_side_effect, expected_status) in [(true, Status::Failed), (false, Status::Completed)] {
        let (mut env, provider) = start_environment(move |request| match request.turn() {
            1 if has_side_effect => Reply::call("shell", json!({"command": "echo line >> log"})),
            _ if request.model == "m" => Reply::text("working").then_hang(),
            _ => Reply::text("done"),
        })
        .await;
        let session = env.create_session_with_permissions(Permissions::Full).await;
        let task = Task {
            fallback: vec!["acme/other".into()],
            ..build_task("Go.")
        };
        let run_id = session.spawn_task(task).await;
        run_with_timeout(provider.wait_for(1 + usize::from(has_side_effect))).await;

        env.reopen_store().await;
        env.set_native_runtime(ExpiringRuntime {
            inner: env.handle.services().runtimes["native"].clone(),
            offer_count: AtomicUsize::new(0),
        });
        let session = env.attach_session(run_id.session).await;
        let run = session.resume_run_and_wait(run_id, Retry::default()).await;

        assert_eq!(run.status, expected_status, "{run:#?}");
        assert_eq!(
            env.read_file("log").as_deref(),
            has_side_effect.then_some("line\n")
        );
    }
}

#[tokio::test]
async fn approval_request_times_out_and_is_reissued_on_resume() {
    let (mut env, provider) = start_environment(|request| match request.turn() {
        1 => Reply::call("effect", json!({"number": 1})),
        _ => Reply::text("done"),
    })
    .await;
    let tool = SideEffectTool::default();
    env.add_tool(tool.clone());
    let session = env.create_session_with(|spec| spec.attended = true).await;
    let mut task = build_task("Go.");
    task.limits.approval_timeout = Some(Duration::from_secs(2).into());
    let run_id = session.spawn_task(task).await;

    let expired_request = session.wait_for_approval_request(run_id).await;
    assert_outcome(
        &session.wait_for_run(run_id).await,
        Status::TimedOut,
        Some(Code::Timeout),
    );

    session.resume(run_id, Retry::default()).await.unwrap();
    let resumed_run = session
        .wait_until(run_id, |run| !run.pending_requests.is_empty())
        .await;
    assert_eq!(resumed_run.phase, Phase::Executing);
    let error = session.answer(expired_request.id, true).await.unwrap_err();
    assert_eq!(error.code, Code::NotFound);

    session
        .answer(resumed_run.pending_requests[0].id, true)
        .await
        .unwrap();
    assert_completed(&session.wait_for_run(run_id).await);
    assert_eq!(tool.call_keys.lock().len(), 1);
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn missing_artifact_makes_run_partial() {
    let (env, _provider) = start_environment(|_| Reply::text("I wrote both.")).await;
    env.write_file("existing.txt", "yes");
    let task = Task {
        artifacts: vec!["existing.txt".into(), "missing.txt".into()],
        ..build_task("Go.")
    };

    let run = env.run_task(task).await;

    assert_outcome(&run, Status::Partial, None);
    let persisted_flags: Vec<_> = run
        .artifacts
        .iter()
        .map(|artifact| artifact.persisted)
        .collect();
    assert_eq!(persisted_flags, [true, false]);
    assert_contains(&run.warnings[0].message, "missing.txt");
    assert_eq!(run.summary, "I wrote both.");
}
