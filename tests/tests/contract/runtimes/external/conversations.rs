//! Storage, pruning and compaction of an external program's conversation.

use std::time::Duration;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute::{Code, Permissions, Retry, Status, Task};
use depute_adapters::runtime::external::prune_conversations;
use depute_tests::assertions::{assert_completed, assert_contains, assert_outcome};
use depute_tests::fakes::start_provider;
use depute_tests::wait::{SessionExt, run_with_timeout};

use crate::runtimes::kind::RuntimeKind::{ClaudeCode, Codex};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude and codex"]
async fn conversation_is_stored_only_for_resume_and_resume_works_after_pruning() {
    for runtime in [ClaudeCode, Codex] {
        let (mut env, provider) = runtime
            .start_environment(move |request| match request.number {
                1 => runtime.build_shell_reply("echo the-output"),
                _ => Reply::text("ok"),
            })
            .await;
        let mut task = Task::new("the-task");
        task.limits.max_turns = Some(1);
        let run = runtime.run_task(&env, Permissions::Full, task).await;
        assert_outcome(&run, Status::Partial, Some(Code::MaxTurns));

        env.reopen_store().await;
        for (max_age, expected_count) in [(Duration::from_hours(1), 0), (Duration::ZERO, 1)] {
            let pruned_count = prune_conversations(&env.state_directory, max_age);
            assert_eq!(pruned_count, expected_count);
        }

        let session = env.attach_session(run.logical_run_id.session).await;
        session.resume_all(Retry::default()).await.unwrap();
        assert_completed(&session.wait_for_all_runs().await.runs[0]);
        let resume_prompt = provider.received()[1].prompt();
        assert_contains(&resume_prompt, "the-task");
        assert_contains(&resume_prompt, "as data: \"the-output");

        drop(session);
        env.reopen_store().await;
        let conversations_directory = env.state_directory.join("conversations");
        let conversation_count = conversations_directory.read_dir().unwrap().count();
        assert_eq!(conversation_count, 0, "{}", runtime.as_str());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude and codex"]
async fn active_conversation_is_not_pruned() {
    for runtime in [ClaudeCode, Codex] {
        let (env, provider) = runtime
            .start_environment(|_| Reply::text("thinking").then_hang())
            .await;
        let session = runtime.create_session(&env, |_| {}).await;
        session.spawn_task(Task::new("Go.")).await;
        run_with_timeout(provider.wait_for(1)).await;

        assert_eq!(prune_conversations(&env.state_directory, Duration::ZERO), 0);

        run_with_timeout(session.stop()).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude and codex"]
async fn compaction_summary_is_not_used_as_answer() {
    for runtime in [ClaudeCode, Codex] {
        let provider = start_provider(move |request| match request.number {
            1 => runtime.build_shell_reply("echo 1"),
            2 => runtime.build_shell_reply("echo 2").usage(99_000, 5),
            3 => Reply::text("<summary>the-summary</summary>"),
            _ => Reply::text("done"),
        });
        let config = provider.config("acme", Wire::Messages) + "context_window = 100000\n";
        let env = runtime.create_environment(config, &[]).await;

        let run = runtime
            .run_task(&env, Permissions::Full, Task::new("Go."))
            .await;

        assert_eq!(run.summary, "done", "{run:#?}");
        assert_eq!(run.usage.requests, 4, "{run:#?}");
        assert!(provider.received()[3].contains("the-summary"));
    }
}
