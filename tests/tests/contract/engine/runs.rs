//! Logical runs, their attempts and their events.

use std::time::Duration;

use depute::adapters::scripted::{Gate, Reply};
use depute::{Answer, Child, Code, Depth, EventKind, Retry, Task};
use depute_tests::assertions::{assert_completed, assert_failed};
use depute_tests::fakes::ClosureRuntime;
use depute_tests::fixtures::{TestEnvironment, build_task, start_environment};
use depute_tests::wait::SessionExt;
use futures::{TryStreamExt, future::join_all};

#[tokio::test]
async fn identical_tasks_create_separate_runs() {
    let (env, provider) = start_environment(|_| Reply::text("hi")).await;
    let session = env.create_session().await;
    let task = Task {
        agent_name: Some("duplicate".into()),
        ..build_task("Greet.")
    };

    let first_run = session.run_task(task.clone()).await;
    let second_run = session.run_task(task).await;

    assert_ne!(first_run.logical_run_id, second_run.logical_run_id);
    assert_eq!(session.wait_for_all_runs().await.runs.len(), 2);
    assert_eq!(provider.count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn retry_is_rejected_while_running_and_after_completion() {
    for task in [build_task("Go."), build_task("Go.").key("w", "k")] {
        let gate = Gate::new();
        let provider_gate = gate.clone();
        let (env, provider) = start_environment(move |request| match request.number {
            1 => Reply::error(400, "no"),
            _ => Reply::text("yes").hold(&provider_gate),
        })
        .await;
        let session = env.create_session().await;
        let run_id = session.run_task(task).await.logical_run_id;

        // Exactly one of 50 concurrent retries is accepted.
        let results = join_all((0..50).map(|_| session.retry(run_id, Retry::default()))).await;
        let error_codes: Vec<Code> = results
            .into_iter()
            .filter_map(Result::err)
            .map(|error| error.code)
            .collect();
        assert_eq!(error_codes, [Code::LogicalRunStillRunning; 49]);

        gate.open();
        assert_completed(&session.wait_for_run(run_id).await);

        let error = session.retry(run_id, Retry::default()).await.unwrap_err();
        assert_eq!(error.code, Code::LogicalRunAlreadyCompleted);
        let detail = env.handle.detail(run_id).await.unwrap();
        assert_eq!(detail.run.attempts.len(), 2);
        assert_eq!(provider.count(), 2);
    }
}

#[tokio::test]
async fn retry_can_replace_prompt() {
    let (env, _provider) = start_environment(|request| {
        Reply::text(request.user_texts()[0].replace("Say nothing.", ""))
    })
    .await;
    let session = env.create_session().await;
    let run_id = session
        .run_task(build_task("Say nothing."))
        .await
        .logical_run_id;

    let retry = Retry {
        prompt: Some("Say this.".into()),
        model: None,
    };
    session.retry(run_id, retry).await.unwrap();

    assert_eq!(session.wait_for_run(run_id).await.summary, "Say this.");
    assert_eq!(env.handle.detail(run_id).await.unwrap().prompt, "Say this.");
}

#[tokio::test]
async fn attempt_retains_latest_events_and_lagging_watcher_gets_one_terminal_event() {
    let mut env = TestEnvironment::new("").await;
    env.set_native_runtime(ClosureRuntime(async |child: Child| {
        for step in 1..=10_000 {
            // The repeated activity must be deduplicated.
            child.activity(&format!("step {step}"));
            child.activity(&format!("step {step}"));
            if step % 150 == 0 {
                child.flush().await?;
            }
        }
        Ok(Answer::finished("done"))
    }));
    let session = env.create_session().await;
    let run_id = session.spawn_task(Task::new("Chat.").model("any/m")).await;
    let first_batch = session.subscribe(0).next().await.unwrap();
    assert_completed(&session.wait_for_run(run_id).await);

    let retained_events = session.collect_events().await;
    assert_eq!(retained_events.len(), 200);
    assert_eq!(retained_events[0].kind, EventKind::Started);
    for (index, text) in [(196, "step 9999"), (197, "step 10000")] {
        let expected = EventKind::Activity { text: text.into() };
        assert_eq!(retained_events[index].kind, expected);
    }
    assert_eq!(
        env.handle.detail(run_id).await.unwrap().events,
        retained_events
    );

    let lagging_watcher = session.subscribe(first_batch.cursor);
    let later_events: Vec<_> = lagging_watcher
        .into_event_stream()
        .try_collect()
        .await
        .unwrap();
    let watched_events: Vec<_> = first_batch.events.iter().chain(&later_events).collect();
    assert!(watched_events.is_sorted_by(|previous, next| previous.cursor < next.cursor));
    let terminal_count = watched_events
        .iter()
        .filter(|event| matches!(event.kind, EventKind::Terminal { .. }))
        .count();
    assert_eq!(terminal_count, 1);
}

#[tokio::test]
async fn runtime_panic_fails_only_its_attempt() {
    let mut env = TestEnvironment::new("").await;
    env.set_native_runtime(ClosureRuntime(async |child: Child| {
        child.text("partial text");
        assert!(child.prompt() != "panic", "intentional panic");
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(Answer::finished("ok"))
    }));
    let session = env.create_session_with(|spec| spec.slots = 2).await;

    let tasks = ["a", "panic", "b", "c"].map(|prompt| Task::new(prompt).model("any/m"));
    let runs = session.run_tasks(tasks).await;

    assert_failed(&runs[1], Code::RuntimeError);
    assert_eq!(runs[1].summary, "partial text");
    for index in [0, 2, 3] {
        assert_completed(&runs[index]);
    }
}

#[tokio::test]
async fn streamed_text_is_checkpointed_without_outcome_marker_and_survives_shutdown() {
    let (mut env, _provider) = start_environment(|request| {
        let marker_prefix = request.system().split("[[").nth(1).unwrap()[..16].to_owned();
        Reply::chunks(["First half.".to_owned(), format!("\n[[{marker_prefix}")]).then_hang()
    })
    .await;
    let session = env.create_session().await;
    let run_id = session.spawn_task(build_task("Go.")).await;

    let streaming_run = session
        .wait_until(run_id, |run| run.summary == "First half.")
        .await;
    assert_eq!(streaming_run.activity.as_deref(), Some("writing"));

    env.reopen_store().await;
    let runs = env.handle.runs(&[run_id], Depth::Result).await.unwrap();
    assert_failed(&runs[0], Code::Interrupted);
    assert_eq!(runs[0].summary, "First half.");
    assert_eq!(runs[0].usage.requests, 1);
}

#[tokio::test]
async fn resume_appends_to_truncated_answer() {
    let (env, provider) = start_environment(|request| match request.number {
        1 => Reply::text("One, tw").token_limit(),
        _ => Reply::text("o, three."),
    })
    .await;
    let session = env.create_session().await;
    let run_id = session.run_task(build_task("Count.")).await.logical_run_id;

    let run = session.resume_run_and_wait(run_id, Retry::default()).await;

    assert_completed(&run);
    assert_eq!(run.summary, "One, two, three.");
    assert!(provider.received()[1].contains("One, tw"));
}

#[tokio::test]
async fn answer_truncated_twice_is_replayed_with_each_part_once() {
    let (env, provider) = start_environment(|request| match request.number {
        1 => Reply::text("First part, ").token_limit(),
        2 => Reply::text("second part, ").token_limit(),
        _ => Reply::text("third part."),
    })
    .await;
    let session = env.create_session().await;
    let run_id = session.run_task(build_task("Count.")).await.logical_run_id;

    session.resume_run_and_wait(run_id, Retry::default()).await;
    let run = session.resume_run_and_wait(run_id, Retry::default()).await;

    assert_completed(&run);
    assert_eq!(run.summary, "First part, second part, third part.");
    let body = provider.received()[2].body().to_string();
    for part in ["First part", "second part"] {
        assert_eq!(body.matches(part).count(), 1, "{body}");
    }
}
