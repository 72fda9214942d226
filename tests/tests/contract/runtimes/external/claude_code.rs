//! The `claude-code` runtime.

use depute::adapters::scripted::{Gate, Reply};
use depute::{Capability, Depth, Permissions, Phase, Task};
use depute_tests::assertions::{assert_completed, assert_contains, assert_not_contains};
use depute_tests::fakes::start_provider;
use depute_tests::wait::{SessionExt, run_with_timeout};
use serde_json::json;

use super::build_mcp_server_config;
use crate::runtimes::kind::RuntimeKind::ClaudeCode;
use crate::runtimes::kind::reply_in_sequence;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn prompt_is_not_parsed_as_slash_command_or_attachment() {
    let (env, provider) = ClaudeCode.start_environment(|_| Reply::text("ok")).await;
    env.write_file("../private.txt", "secret-content");
    let task = Task::new("/context @../private.txt").model("acme/sonnet");

    let run = ClaudeCode.run_task(&env, Permissions::Ask, task).await;

    assert_eq!(run.summary, "ok", "{run:#?}");
    assert_eq!(provider.count(), 1);
    let request = &provider.received()[0];
    assert!(request.contains("/context"));
    assert!(!request.contains("secret-content"));
    assert_eq!(request.model, "sonnet");
    for message in request.messages() {
        assert_ne!(message["role"], "system");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn command_environment_has_user_home_and_no_gateway_token() {
    let (env, _provider) = ClaudeCode
        .start_environment(|request| ClaudeCode.run_command_and_report(request, "env"))
        .await;

    let run = ClaudeCode
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_contains(&run.summary, &format!("HOME={}/user\n", env.root.display()));
    assert_not_contains(&run.summary, "_API_KEY");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude and mcp-server-everything"]
async fn mcp_tool_keeps_its_name_and_permission_rules() {
    let provider = start_provider(|request| match request.tool_results().pop() {
        None => Reply::call("mcp__demo__echo", json!({"message": "ping"})),
        Some(result) => Reply::text(result),
    });
    let config = ClaudeCode.build_provider_config("acme", &provider) + &build_mcp_server_config();
    let env = ClaudeCode.create_environment(config, &[]).await;

    for (allow, expected) in [
        (vec![], "Denied"),
        (vec!["mcp__demo__echo".to_owned()], "Echo: ping"),
    ] {
        let session = ClaudeCode
            .create_session(&env, |spec| spec.allow = allow)
            .await;

        let run = session.run_task(Task::new("Go.")).await;

        assert!(run.summary.contains(expected), "{run:#?}");
        assert_eq!(run.usage.tool_calls, 1, "{run:#?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn web_search_request_does_not_count_as_turn() {
    let provider = start_provider(|request| match request.number {
        1 => Reply::call("WebSearch", json!({"query": "durable agents"})),
        2 => Reply::text("search result").cite("https://example.org/a", "A"),
        _ => Reply::text("done"),
    });
    let config = ClaudeCode.build_provider_config("acme", &provider) + "hosted_search = true\n";
    let env = ClaudeCode.create_environment(config, &[]).await;
    let mut task = Task::new("Go.");
    task.required_capabilities = vec![Capability::NetworkSearch];
    task.limits.max_turns = Some(2);

    let run = ClaudeCode.run_task(&env, Permissions::ReadOnly, task).await;

    assert_completed(&run);
    assert_eq!(run.summary, "done");
    assert_eq!(run.sources[0].uri, "https://example.org/a");
    assert_eq!(provider.received()[1].tools(), ["web_search"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn signed_reasoning_is_replayed_from_streamed_and_unstreamed_replies() {
    let unstreamed_body = json!({
        "content": [
            {"type": "thinking", "thinking": "second", "signature": "signed:second"},
            {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "echo 2"}},
        ],
        "stop_reason": "tool_use",
    });
    let (env, provider) = ClaudeCode
        .start_environment(move |request| match request.number {
            1 => ClaudeCode.build_shell_reply("echo 1").reasoning("first"),
            2 => Reply::raw(200, "application/json", unstreamed_body.to_string()),
            _ => Reply::text("done"),
        })
        .await;

    let run = ClaudeCode
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_completed(&run);
    let last_request = &provider.received()[2];
    assert!(last_request.contains("signed:first"));
    assert!(last_request.contains("signed:second"));
    assert_eq!(last_request.tool_results(), ["1", "2"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn text_in_content_block_start_is_accepted_without_second_request() {
    let events = [
        json!({
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": "whole"},
        }),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        json!({"type": "message_stop"}),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n")).concat();
    let (env, provider) = ClaudeCode
        .start_environment(move |_| Reply::raw(200, "text/event-stream", stream.clone()))
        .await;

    let task = Task {
        require_outcome: Some(false),
        ..Task::new("Go.")
    };

    let run = ClaudeCode.run_task(&env, Permissions::Ask, task).await;

    assert_eq!(run.summary, "whole");
    assert_eq!(provider.count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn overwrite_request_shows_diff_and_never_replaces_key_with_placeholder() {
    const API_KEY: &str = "sk-fake-key-0123456789abcdef";
    let provider = start_provider(|request| {
        let replies = [
            ClaudeCode.build_read_reply("with_key.txt"),
            ClaudeCode.build_write_reply("with_key.txt", "[provider key hidden] 2"),
            ClaudeCode.build_read_reply("plain.txt"),
            ClaudeCode.build_write_reply("plain.txt", "new"),
        ];
        reply_in_sequence(request, replies)
    });
    let config = ClaudeCode.build_provider_config("acme", &provider) + "api_key_env = 'ACME_KEY'\n";
    let env = ClaudeCode
        .create_environment(config, &[("ACME_KEY", API_KEY)])
        .await;
    let original_content = format!("{API_KEY} 1\n");
    env.write_file("with_key.txt", &original_content);
    env.write_file("plain.txt", "old\n");
    let session = ClaudeCode
        .create_session(&env, |spec| spec.attended = true)
        .await;

    let run_id = session.spawn_task(Task::new("Go.")).await;
    let request = session.wait_for_approval_request(run_id).await;

    assert_eq!(request.summary, "plain.txt");
    assert_contains(&request.detail, "-old\n+new");
    assert_contains(
        &provider.received()[2].tool_results()[1],
        "contains a redacted key",
    );
    assert_eq!(env.read_file("with_key.txt").unwrap(), original_content);
    run_with_timeout(session.stop()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn writer_that_waits_for_workspace_counts_against_slots() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let (env, _provider) = ClaudeCode
        .start_environment(move |request| match request.turn() {
            1 => ClaudeCode.build_shell_reply("echo line >> log"),
            _ => Reply::text("done").hold(&provider_gate),
        })
        .await;
    let session = ClaudeCode
        .create_session(&env, |spec| {
            spec.permissions = Some(Permissions::Full);
            spec.slots = 2;
        })
        .await;
    let first_id = session.spawn_task(Task::new("Go.")).await;
    session
        .wait_until(first_id, |run| run.usage.requests == 2)
        .await;

    let second_id = session.spawn_task(Task::new("Go.")).await;
    session
        .wait_until(second_id, |run| {
            run.activity.as_deref() == Some("waiting for the workspace")
        })
        .await;
    let third_id = session.spawn_task(Task::new("Go.")).await;

    // The slot is yielded after the activity is committed.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    assert_eq!(
        session.load_run_view(third_id, Depth::Brief).await.phase,
        Phase::Queued
    );

    gate.open();
    for run in session
        .wait_for_runs(&[first_id, second_id, third_id])
        .await
    {
        assert_completed(&run);
    }
    assert_eq!(env.read_file("log").unwrap(), "line\n".repeat(3));
}
