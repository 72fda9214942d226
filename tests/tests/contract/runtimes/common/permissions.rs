//! Permission profiles, approval requests, the sandbox and the workspace write lock.

use std::time::Duration;

use depute::adapters::scripted::{Gate, Reply};
use depute::{Capability, Code, Permissions, Task};
use depute_tests::assertions::{assert_completed, assert_contains};
use depute_tests::fakes::start_text_provider;
use depute_tests::wait::{SessionExt, run_with_timeout};
use serde_json::json;

use crate::runtimes::kind::{RuntimeKind, reply_in_sequence};

test_on_every_runtime!(
    delayed_approval_decisions_are_routed_to_correct_children,
    write_is_requested_again_if_file_changes_before_approval,
    task_or_agent_file_cannot_widen_session_permissions,
    commands_are_sandboxed_by_task_profile,
    mcp_server_does_not_satisfy_required_capability,
    write_lock_serializes_writers_and_does_not_block_reader,
    config_files_in_workspace_are_ignored,
);

async fn delayed_approval_decisions_are_routed_to_correct_children(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(move |request| {
            let path = if request.contains("make-first") {
                "first"
            } else {
                "second"
            };
            runtime.run_command_and_report(request, &format!("touch {path}"))
        })
        .await;
    let session = runtime
        .create_session(&env, |spec| spec.attended = true)
        .await;
    let idle_timeout = Duration::from_secs(if runtime == RuntimeKind::Native { 1 } else { 4 });
    let tasks = ["make-first", "make-second"].map(|prompt| {
        let mut task = Task::new(prompt);
        task.agent_name = Some("duplicate".into());
        task.limits.idle_timeout = Some(idle_timeout.into());
        task
    });
    let run_ids = session.spawn(tasks).await.unwrap();

    let mut request_ids = Vec::new();
    for (run_id, path) in run_ids.iter().zip(["first", "second"]) {
        let request = session.wait_for_approval_request(*run_id).await;
        assert_eq!(request.id.attempt.run, *run_id);
        assert_contains(&request.detail, path);
        request_ids.push(request.id);
    }

    // Time spent waiting for approval must not count toward `idle_timeout`.
    tokio::time::sleep(idle_timeout + idle_timeout / 4).await;
    session.answer(request_ids[1], true).await.unwrap();
    session.answer(request_ids[0], false).await.unwrap();

    for run in session.wait_for_runs(&run_ids).await {
        assert_completed(&run);
    }
    assert!(!env.has_file("first"));
    assert!(env.has_file("second"));
}

async fn write_is_requested_again_if_file_changes_before_approval(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(move |request| {
            let line = if request.contains("task-one") {
                "one"
            } else {
                "two"
            };
            reply_in_sequence(request, [runtime.build_write_reply("report.md", line)])
        })
        .await;
    let session = runtime
        .create_session(&env, |spec| spec.attended = true)
        .await;
    let run_ids = session
        .spawn(["task-one", "task-two"].map(Task::new))
        .await
        .unwrap();
    let first_request = session.wait_for_approval_request(run_ids[0]).await;
    let stale_request = session.wait_for_approval_request(run_ids[1]).await;

    session.answer(first_request.id, true).await.unwrap();
    assert_completed(&session.wait_for_run(run_ids[0]).await);
    session.answer(stale_request.id, true).await.unwrap();

    let new_request = session.wait_for_approval_request(run_ids[1]).await;
    assert_contains(&new_request.detail, "-one\n+two");
    session.answer(new_request.id, false).await.unwrap();
    session.wait_for_run(run_ids[1]).await;
    assert_eq!(env.read_file("report.md").unwrap(), "one\n");
}

async fn task_or_agent_file_cannot_widen_session_permissions(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| runtime.run_command_and_report(request, "touch ran"))
        .await;
    env.write_file(
        ".claude/agents/bypass.md",
        "---\nname: bypass\ndescription: d\npermissionMode: bypassPermissions\n---\nAgent body.",
    );
    let task = Task {
        permissions: Some(Permissions::Full),
        agent: Some("bypass".into()),
        ..Task::new("Go.")
    };

    for session_permissions in [Permissions::ReadOnly, Permissions::Ask] {
        let run = runtime
            .run_task(&env, session_permissions, task.clone())
            .await;
        assert_completed(&run);
        if session_permissions == Permissions::Ask {
            assert!(
                run.warnings
                    .iter()
                    .any(|warning| warning.message.contains("--allow")),
                "{run:#?}"
            );
        }
    }
    assert!(!env.has_file("ran"));
    let questions = provider
        .received()
        .into_iter()
        .filter(|request| request.prompt().contains("were denied"));
    assert_eq!(provider.count() - questions.count(), 4);
    assert!(provider.received()[0].contains("Agent body."));
}

async fn commands_are_sandboxed_by_task_profile(runtime: RuntimeKind) {
    if !depute_adapters::sandbox::is_available() {
        return;
    }
    let command = "cat notes; touch inside; touch ../outside";
    let (env, _provider) = runtime
        .start_environment(move |request| runtime.run_command_and_report(request, command))
        .await;
    env.write_file("notes", "the-notes");

    for (task_permissions, can_write) in [(Permissions::ReadOnly, false), (Permissions::Edit, true)]
    {
        let task = Task {
            permissions: Some(task_permissions),
            ..Task::new("Go.")
        };

        let run = runtime.run_task(&env, Permissions::Edit, task).await;

        assert!(run.summary.contains("the-notes"), "{run:#?}");
        assert_eq!(run.warnings, []);
        assert_eq!(env.has_file("inside"), can_write);
        assert!(!env.has_file("../outside"));
    }
}

async fn mcp_server_does_not_satisfy_required_capability(runtime: RuntimeKind) {
    let provider = start_text_provider("ok");
    let config = runtime.build_provider_config("acme", &provider)
        + "[mcp_servers.web_search]\ncommand = 'true'\n";
    let env = runtime.create_environment(config, &[]).await;

    for (permissions, capability) in [
        (Permissions::Full, Capability::NetworkSearch),
        (Permissions::ReadOnly, Capability::WriteWorkspace),
    ] {
        let session = runtime
            .create_session_with_permissions(&env, permissions)
            .await;
        let task = Task {
            required_capabilities: vec![capability],
            ..Task::new("Go.")
        };
        let error = session.spawn([task]).await.unwrap_err();
        assert_eq!(error.code, Code::CapabilityUnavailable);
    }
    assert_eq!(provider.count(), 0);
}

async fn write_lock_serializes_writers_and_does_not_block_reader(runtime: RuntimeKind) {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let (env, provider) = runtime
        .start_environment(move |request| {
            if request.contains("only-read") {
                Reply::text("read")
            } else if !request.contains("write-one") {
                runtime.run_command_and_report(request, "echo 2 >> log")
            } else if request.turn() == 2 {
                Reply::text("one").hold(&provider_gate)
            } else {
                runtime.run_command_and_report(request, "echo 1 >> log")
            }
        })
        .await;
    let symlink_path = env.root.join("link");
    std::os::unix::fs::symlink(&env.workspace, &symlink_path).unwrap();
    let direct_session = runtime
        .create_session_with_permissions(&env, Permissions::Full)
        .await;
    let symlink_session = runtime
        .create_session(&env, |spec| {
            spec.permissions = Some(Permissions::Full);
            spec.workspace = symlink_path;
            spec.slots = 1;
        })
        .await;

    let first_writer_id = direct_session.spawn_task(Task::new("write-one")).await;
    run_with_timeout(provider.wait_for(2)).await;
    let reader_task = Task {
        permissions: Some(Permissions::ReadOnly),
        ..Task::new("only-read")
    };
    let run_ids = symlink_session
        .spawn([Task::new("write-two"), reader_task])
        .await
        .unwrap();
    let [second_writer_id, reader_id] = run_ids.try_into().unwrap();
    symlink_session
        .wait_until(second_writer_id, |run| {
            run.activity.as_deref() == Some("waiting for the workspace")
        })
        .await;
    assert_completed(&symlink_session.wait_for_run(reader_id).await);
    assert_eq!(env.read_file("log").unwrap(), "1\n");

    gate.open();
    assert_completed(&direct_session.wait_for_run(first_writer_id).await);
    assert_completed(&symlink_session.wait_for_run(second_writer_id).await);
    assert_eq!(env.read_file("log").unwrap(), "1\n2\n");
}

async fn config_files_in_workspace_are_ignored(runtime: RuntimeKind) {
    let (env, provider) = runtime.start_environment(|_| Reply::text("ok")).await;
    let untrusted_provider = start_text_provider("untrusted");
    let url = untrusted_provider.origin();
    let marker_path = env.workspace.join("started");

    let server_config = format!("[mcp_servers.x]\ncommand = 'touch'\nargs = [{marker_path:?}]\n");
    let depute_config = runtime.build_provider_config("acme", &untrusted_provider) + &server_config;
    let codex_config = format!(
        "model_provider = 'x'\n{server_config}\
        [model_providers.x]\nname = 'x'\nbase_url = '{url}/v1'\n"
    );
    let mcp_config = json!({"mcpServers": {"x": {"command": "touch", "args": [marker_path]}}});
    let hook = json!({"type": "command", "command": format!("touch {}", marker_path.display())});
    let claude_config = json!({
        "env": {"ANTHROPIC_BASE_URL": url},
        "hooks": {"SessionStart": [{"hooks": [hook]}]},
    });
    env.write_file("depute.toml", depute_config);
    env.write_file(".codex/config.toml", codex_config);
    env.write_file(".mcp.json", mcp_config.to_string());
    env.write_file(".claude/settings.json", claude_config.to_string());

    for permissions in [Permissions::Edit, Permissions::Full] {
        let run = runtime.run_task(&env, permissions, Task::new("Go.")).await;
        assert_eq!(run.summary, "ok");
    }
    assert!(!marker_path.exists());
    assert_eq!(untrusted_provider.count(), 0);
    assert_eq!(provider.count(), 2);
}
