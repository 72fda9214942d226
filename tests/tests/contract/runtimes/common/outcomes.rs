//! The terminal outcomes of an attempt, and the text and usage that each preserves.

use std::time::Duration;

use depute::adapters::scripted::{Gate, Reply};
use depute::{Code, Depth, Permissions, Retry, Status, Task, Usage};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, assert_outcome, get_error_message,
};
use depute_tests::wait::{SessionExt, run_with_timeout};

use crate::runtimes::kind::RuntimeKind;

test_on_every_runtime!(
    end_of_turn_does_not_imply_success,
    failed_stream_fails_run_without_executing_calls,
    context_overflow_has_its_own_error_code,
    cancel_ends_one_run_and_stop_ends_all,
    activity_resets_idle_timeout_but_not_hard_timeout,
    unreported_usage_is_null,
    session_budget_is_enforced_across_children_and_resume,
    no_process_outlives_its_run,
);

async fn end_of_turn_does_not_imply_success(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(move |request| {
            if request.contains("report-failure") {
                Reply::text("I could not complete the task.")
            } else if request.contains("reply-empty") {
                Reply::text("")
            } else if request.contains("exceed-tokens") {
                Reply::text("The first half").token_limit()
            } else {
                let command = format!("echo {}", request.turn());
                runtime.build_shell_reply(&command).saying("Still looking.")
            }
        })
        .await;

    for (prompt, status, code, summary) in [
        (
            "report-failure",
            Status::Failed,
            Code::TaskFailed,
            "I could not complete the task.",
        ),
        ("reply-empty", Status::Failed, Code::EmptyResult, ""),
        (
            "exceed-tokens",
            Status::Partial,
            Code::OutputTruncated,
            "The first half",
        ),
        (
            "exceed-turns",
            Status::Partial,
            Code::MaxTurns,
            "Still looking.",
        ),
    ] {
        let mut task = Task::new(prompt);
        task.limits.max_turns = Some(2);

        let run = runtime.run_task(&env, Permissions::Full, task).await;

        assert_outcome(&run, status, Some(code));
        assert_eq!(run.summary, summary);
        assert_eq!(run.usage.output_tokens, Some(5 * run.usage.requests));
    }
}

async fn failed_stream_fails_run_without_executing_calls(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| {
            let reply = runtime.build_shell_reply("touch ran").saying("All done.");
            if request.contains("truncate-stream") {
                reply.then_cut()
            } else {
                reply.then_error("stream failed")
            }
        })
        .await;

    for prompt in ["truncate-stream", "fail-stream"] {
        let mut task = Task::new(prompt);
        task.limits.request_retries = Some(0);
        let run = runtime.run_task(&env, Permissions::Full, task).await;
        assert_failed(&run, Code::RuntimeError);
    }
    assert!(!env.has_file("ran"));
    assert_eq!(provider.count(), 2);
}

async fn context_overflow_has_its_own_error_code(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(|_| Reply::error(400, "This model's maximum context length is 8 tokens"))
        .await;

    let run = runtime
        .run_task(&env, Permissions::Ask, Task::new("Go."))
        .await;

    assert_failed(&run, Code::ContextOverflow);
}

async fn cancel_ends_one_run_and_stop_ends_all(runtime: RuntimeKind) {
    let gates = [Gate::new(), Gate::new()];
    let provider_gates = gates.clone();
    let (mut env, provider) = runtime
        .start_environment(move |request| {
            let gate_index = if request.number <= 2 { 0 } else { 1 };
            Reply::text("late").hold_end(&provider_gates[gate_index])
        })
        .await;
    let task = Task {
        agent_name: Some("duplicate".into()),
        ..Task::new("Go.")
    };

    let session = runtime.create_session(&env, |_| {}).await;
    let run_ids = session.spawn([task.clone(), task.clone()]).await.unwrap();
    run_with_timeout(provider.wait_for(2)).await;
    let cancelled_run = run_with_timeout(session.cancel(run_ids[0])).await.unwrap();
    assert_outcome(&cancelled_run, Status::Cancelled, Some(Code::Cancelled));
    gates[0].open();
    assert_completed(&session.wait_for_runs(&run_ids).await[1]);

    let session = runtime.create_session(&env, |spec| spec.slots = 1).await;
    let stopped_ids = session.spawn([task.clone(), task]).await.unwrap();
    run_with_timeout(provider.wait_for(3)).await;
    run_with_timeout(session.stop()).await.unwrap();
    gates[1].open();
    run_with_timeout(provider.wait_until_idle()).await;

    env.reopen_store().await;
    let cancelled_ids = [run_ids[0], stopped_ids[0], stopped_ids[1]];
    for run in env.handle.runs(&cancelled_ids, Depth::Brief).await.unwrap() {
        assert_outcome(&run, Status::Cancelled, Some(Code::Cancelled));
    }
    assert_eq!(provider.count(), 3);
}

async fn activity_resets_idle_timeout_but_not_hard_timeout(runtime: RuntimeKind) {
    // An external program gets a longer `idle_timeout`, which must include its startup time.
    let idle_timeout = Duration::from_secs(if runtime == RuntimeKind::Native { 1 } else { 4 });
    let (env, _provider) = runtime
        .start_environment(move |request| {
            if request.contains("stream-slowly") {
                Reply::chunks(["chunk "; 15]).chunk_delay(idle_timeout / 10)
            } else if request.contains("stream-then-hang") {
                Reply::text("chunk").then_hang()
            } else {
                Reply::text("chunk ")
                    .chunk_delay(idle_timeout / 10)
                    .endless()
            }
        })
        .await;
    let session = runtime.create_session(&env, |_| {}).await;
    let build_timed_task = |prompt, hard_timeout: Duration| {
        let mut task = Task::new(prompt);
        task.limits.idle_timeout = Some(idle_timeout.into());
        task.limits.hard_timeout = Some(hard_timeout.into());
        task
    };
    let tasks = [
        build_timed_task("stream-slowly", idle_timeout * 20),
        build_timed_task("stream-then-hang", idle_timeout * 20),
        build_timed_task("stream-forever", idle_timeout * 2),
    ];

    let runs = session.run_tasks(tasks).await;

    assert_completed(&runs[0]);
    for (run, limit_name) in runs[1..].iter().zip(["idle_timeout", "hard_timeout"]) {
        assert_outcome(run, Status::TimedOut, Some(Code::Timeout));
        assert!(run.summary.starts_with("chunk"), "{run:#?}");
        assert_contains(get_error_message(run), limit_name);
    }
}

async fn unreported_usage_is_null(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(|_| Reply::text("ok").no_usage())
        .await;

    let run = runtime
        .run_task(&env, Permissions::Ask, Task::new("Go."))
        .await;

    assert_completed(&run);
    let expected = Usage {
        requests: 1,
        ..Usage::default()
    };
    assert_eq!(run.usage, expected);
    let session_id = run.logical_run_id.session;
    let session_summary = env.handle.get_summary(session_id).await.unwrap();
    assert_eq!(session_summary.usage, expected);
}

async fn session_budget_is_enforced_across_children_and_resume(runtime: RuntimeKind) {
    let (mut env, provider) = runtime.start_environment(|_| Reply::text("ok")).await;
    let session = runtime
        .create_session(&env, |spec| spec.budget.max_requests = Some(5))
        .await;

    let runs = session.run_tasks(vec![Task::new("Go."); 20]).await;
    let (completed_runs, failed_runs): (Vec<_>, Vec<_>) =
        runs.iter().partition(|run| run.status == Status::Completed);
    assert_eq!(completed_runs.len(), 5);
    for run in failed_runs {
        assert_failed(run, Code::MaxBudget);
    }

    env.reopen_store().await;
    let session = env.attach_session(session.id()).await;
    session.resume_all(Retry::default()).await.unwrap();
    assert_eq!(session.wait_for_all_runs().await.usage.requests, 5);
    assert_eq!(provider.count(), 5);
}

async fn no_process_outlives_its_run(runtime: RuntimeKind) {
    // The background process locks the file `lock` until it exits, which is observable from
    // outside any sandbox. The process creates `ready` after acquiring the lock.
    const LOCK_HOLDER_SCRIPT: &str = "perl -e 'open F, \">lock\"; flock F, 2; \
        open G, \">ready\"; sleep 300' & \
        until [ -e ready ]; do sleep 0.05; done";
    let (env, _provider) = runtime
        .start_environment(move |request| {
            if request.contains("reply-only") {
                Reply::text("ok")
            } else if request.contains("then-hang") {
                runtime.run_command_and_report(request, &format!("{LOCK_HOLDER_SCRIPT}; sleep 300"))
            } else {
                runtime.run_command_and_report(request, LOCK_HOLDER_SCRIPT)
            }
        })
        .await;
    let session = runtime
        .create_session(&env, |spec| {
            spec.permissions = Some(Permissions::Full);
            spec.slots = 1;
        })
        .await;
    let is_lock_held = || {
        let lock_file = std::fs::File::open(env.workspace.join("lock")).unwrap();
        lock_file.try_lock().is_err()
    };

    let tasks = [Task::new("then-hang"), Task::new("reply-only")];
    let run_ids = session.spawn(tasks).await.unwrap();
    session
        .wait_until(run_ids[0], |run| run.usage.tool_calls == 1)
        .await;
    while !env.has_file("ready") {
        let run = session.load_run_view(run_ids[0], Depth::Brief).await;
        assert!(!run.terminal);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(is_lock_held());
    run_with_timeout(session.cancel(run_ids[0])).await.unwrap();
    assert!(!is_lock_held());
    assert_completed(&session.wait_for_runs(&run_ids).await[1]);

    std::fs::remove_file(env.workspace.join("ready")).unwrap();
    assert_completed(&session.run_task(Task::new("then-exit")).await);
    assert!(env.has_file("ready"));
    assert!(!is_lock_held());
}
