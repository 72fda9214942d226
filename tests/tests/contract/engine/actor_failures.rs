//! The failure of a run, workflow or session actor ends its runs and releases their resources.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use depute::{
    Access, Action, Answer, Child, Code, Depth, Handle, Permissions, RequestId, RunId, Session,
    SessionSpec, SledStore,
};
use depute_tests::assertions::{assert_completed, assert_failed};
use depute_tests::fakes::{ClosureRuntime, FaultyStore};
use depute_tests::fixtures::{TestEnvironment, build_task};
use depute_tests::wait::{SessionExt, run_with_timeout};
use tokio::sync::Notify;

/// A session with one run that holds the write lock, has a cleanup task and never answers.
struct BlockedRun {
    session: Session,
    run_id: RunId,
    handle: Handle,
    store: Arc<FaultyStore>,
    spec: SessionSpec,
    cleanup_signal: Arc<Notify>,
    _env: TestEnvironment,
}

impl BlockedRun {
    async fn start() -> Self {
        let cleanup_signal = Arc::new(Notify::new());
        let runtime_signal = cleanup_signal.clone();
        let mut env = TestEnvironment::new("").await;
        env.set_native_runtime(ClosureRuntime(move |child| {
            run_writer(child, runtime_signal.clone())
        }));

        let store = FaultyStore::new(SledStore::open(env.root.join("faulty-store")).unwrap());
        let handle = Handle::start(store.clone(), env.handle.services().clone())
            .await
            .unwrap();
        let spec = SessionSpec {
            permissions: Some(Permissions::Full),
            ..env.build_spec()
        };

        let session = handle.session(spec.clone()).await.unwrap();
        let run_id = session.spawn_task(build_task("hang")).await;
        session
            .wait_until(run_id, |run| run.activity.as_deref() == Some("hanging"))
            .await;

        Self {
            session,
            run_id,
            handle,
            store,
            spec,
            cleanup_signal,
            _env: env,
        }
    }

    /// Asserts that the run is cleaned up, fails with `code`, and no longer blocks other writers.
    async fn assert_released(&self, code: Code) {
        run_with_timeout(self.cleanup_signal.notified()).await;

        let mut commits = self.handle.watch_commits();
        loop {
            let runs = self
                .handle
                .runs(&[self.run_id], Depth::Result)
                .await
                .unwrap();
            if runs[0].terminal {
                assert_failed(&runs[0], code);
                break;
            }
            run_with_timeout(commits.changed()).await.unwrap();
        }

        let other_session = self.handle.session(self.spec.clone()).await.unwrap();
        assert_completed(&other_session.run_task(build_task("write")).await);
    }

    /// Answers a request of `run_id` that is not pending, with a waker that panics. The actor that
    /// sends the reply calls that waker, and so fails.
    async fn inject_panic(&self, run_id: RunId) {
        let request_id = RequestId {
            attempt: run_id.to_attempt_id(1),
            number: 1,
        };
        let waker = Arc::new(PanickingWaker(Notify::new()));

        let mut request = pin!(self.session.answer(request_id, true));
        let poll = request
            .as_mut()
            .poll(&mut Context::from_waker(&Waker::from(waker.clone())));
        assert!(poll.is_pending());
        run_with_timeout(waker.0.notified()).await;
    }
}

/// A waker that signals, and then panics.
struct PanickingWaker(Notify);

impl Wake for PanickingWaker {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
        panic!("injected actor failure");
    }
}

/// Acquires the write lock. For the prompt `hang`, it then defers a cleanup task and never returns.
async fn run_writer(child: Child, cleanup_signal: Arc<Notify>) -> depute::Result<Answer> {
    let action = Action::new("write_file", Access::Write, "file");
    child.authorize(&action).await.unwrap();
    if child.task().prompt != "hang" {
        return Ok(Answer::finished("done"));
    }

    // As in the external runtimes, the cleanup task holds the `Child`.
    let cleanup_child = child.clone();
    child.defer(async move {
        assert!(!cleanup_child.is_done());
        cleanup_signal.notify_one();
    });
    child.activity("hanging");
    std::future::pending().await
}

#[tokio::test]
async fn run_actor_failure_cleans_up_and_leaves_session_usable() {
    let blocked = BlockedRun::start().await;

    blocked.inject_panic(blocked.run_id).await;

    blocked.assert_released(Code::RuntimeError).await;
    assert_completed(&blocked.session.run_task(build_task("write")).await);
}

#[tokio::test]
async fn session_actor_failure_cleans_up_and_interrupts_runs() {
    let blocked = BlockedRun::start().await;

    // The session's actor replies for a run that has no actor.
    blocked
        .inject_panic(blocked.session.id().to_run_id(99))
        .await;

    blocked.assert_released(Code::Interrupted).await;
}

#[tokio::test]
async fn workflow_actor_failure_cleans_up_and_interrupts_runs() {
    let blocked = BlockedRun::start().await;
    let build_skipped_task = |workflow_id: &str| {
        let mut task = build_task("write").key(workflow_id, "task");
        task.when = Some("false".into());
        task
    };

    // The second idle workflow unloads the first, which must then be read from the store.
    blocked.session.run_task(build_skipped_task("first")).await;
    blocked.session.run_task(build_skipped_task("second")).await;
    blocked.store.fail_workflow_reads();
    let task = build_task("write").key("first", "later");
    let result = run_with_timeout(blocked.session.spawn([task])).await;

    assert_eq!(result.unwrap_err().code, Code::Interrupted);
    blocked.assert_released(Code::Interrupted).await;
}
