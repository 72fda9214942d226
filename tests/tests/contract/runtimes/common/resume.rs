//! Resuming a run that reached a limit or was interrupted.

use std::time::Duration;

use depute::adapters::scripted::Reply;
use depute::{Code, Permissions, Retry, Status, Task};
use depute_tests::assertions::{assert_completed, assert_outcome};
use depute_tests::fakes::get_last_request;
use depute_tests::wait::{SessionExt, run_with_timeout};

use crate::runtimes::kind::{RuntimeKind, reply_in_sequence};

test_on_every_runtime!(
    resume_continues_conversation,
    resume_does_not_repeat_started_command,
    resume_reissues_pending_approval_request,
);

async fn resume_continues_conversation(runtime: RuntimeKind) {
    let (mut env, provider) = runtime
        .start_environment(move |request| {
            let commands = ["echo 1 >> log", "echo 2 >> log", "echo 3 >> log"];
            reply_in_sequence(
                request,
                commands.map(|command| runtime.build_shell_reply(command)),
            )
        })
        .await;
    let mut session = runtime
        .create_session_with_permissions(&env, Permissions::Full)
        .await;
    let mut task = Task::new("Go.");
    task.limits.max_turns = Some(1);
    let run_id = session.spawn_task(task).await;

    for should_restart in [false, true, false] {
        assert_outcome(
            &session.wait_for_run(run_id).await,
            Status::Partial,
            Some(Code::MaxTurns),
        );
        if should_restart {
            env.reopen_store().await;
            session = env.attach_session(session.id()).await;
        }
        session.resume(run_id, Retry::default()).await.unwrap();
    }

    assert_completed(&session.wait_for_run(run_id).await);
    assert_eq!(env.read_file("log").unwrap(), "1\n2\n3\n");
    assert_eq!(provider.count(), 4);
}

async fn resume_does_not_repeat_started_command(runtime: RuntimeKind) {
    let (mut env, provider) = runtime
        .start_environment(move |request| match request.number {
            1 => runtime.build_shell_reply("echo once >> log; sleep 300"),
            _ => Reply::text("done"),
        })
        .await;
    let session = runtime
        .create_session_with_permissions(&env, Permissions::Full)
        .await;
    let run_id = session.spawn_task(Task::new("the-task")).await;
    run_with_timeout(async {
        while !env.has_file("log") {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;

    env.reopen_store().await;
    let session = env.attach_session(session.id()).await;
    assert_completed(&session.resume_run_and_wait(run_id, Retry::default()).await);

    let resumed_request = &provider.received()[1];
    for expected in ["the-task", "Outcome unknown"] {
        assert!(
            resumed_request.contains(expected),
            "{:#}",
            resumed_request.body()
        );
    }
    assert_eq!(env.read_file("log").unwrap(), "once\n");
    assert_eq!(provider.count(), 2);
}

async fn resume_reissues_pending_approval_request(runtime: RuntimeKind) {
    let (mut env, provider) = runtime
        .start_environment(move |request| match request.number {
            1 => runtime.build_shell_reply("touch ran"),
            2 if request.prompt().contains("was not made") => {
                runtime.build_shell_reply("touch ran")
            }
            _ => Reply::text("done"),
        })
        .await;
    let session = runtime
        .create_session(&env, |spec| spec.attended = true)
        .await;
    let run_id = session.spawn_task(Task::new("Go.")).await;
    session.wait_for_approval_request(run_id).await;

    env.reopen_store().await;
    let session = env.attach_session(session.id()).await;
    session.resume(run_id, Retry::default()).await.unwrap();
    let request = session.wait_for_approval_request(run_id).await;
    assert!(!env.has_file("ran"));

    session.answer(request.id, true).await.unwrap();
    assert_completed(&session.wait_for_run(run_id).await);
    assert!(env.has_file("ran"));
    assert!(!get_last_request(&provider).contains("Outcome unknown"));
}
