//! The `codex` runtime.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Call, Gate, Received, Reply};
use depute::{Capability, Permissions, RunView, Task};
use depute_tests::assertions::{assert_completed, assert_contains};
use depute_tests::fakes::{get_last_request, start_provider, start_text_provider};
use depute_tests::wait::SessionExt;
use serde_json::json;

use super::build_mcp_server_config;
use crate::runtimes::kind::RuntimeKind::Codex;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs codex"]
async fn threads_on_shared_server_are_isolated() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let provider_a = start_provider(|request| match request.turn() {
        1 => Codex.build_shell_reply("echo > a"),
        _ => Reply::text("from-a"),
    });
    let provider_b = start_provider(move |request| match request.turn() {
        1 => Codex.build_shell_reply("echo > b"),
        _ => Reply::text("from-b").hold(&provider_gate),
    });
    let config = provider_a.config("a", Wire::Responses)
        + "api_key_env = 'KEY_A'\n"
        + &provider_b.config("b", Wire::Chat)
        + "api_key_env = 'KEY_B'\n";
    let variables = [
        ("KEY_A", "fake-api-key-of-a"),
        ("KEY_B", "fake-api-key-of-b"),
    ];
    let env = Codex.create_environment(config, &variables).await;
    let session = Codex
        .create_session(&env, |spec| spec.attended = true)
        .await;
    let tasks = [
        Task::new("for-a").model("a/m"),
        Task::new("for-b").model("b/m"),
    ];
    let run_ids = session.spawn(tasks).await.unwrap();

    let request_a = session.wait_for_approval_request(run_ids[0]).await;
    let request_b = session.wait_for_approval_request(run_ids[1]).await;
    assert_contains(&request_a.detail, "> a");
    assert_contains(&request_b.detail, "> b");

    session.answer(request_a.id, true).await.unwrap();
    assert_eq!(session.wait_for_run(run_ids[0]).await.summary, "from-a");
    assert!(!env.has_file("b"));

    session.answer(request_b.id, true).await.unwrap();
    gate.open();
    assert_eq!(session.wait_for_run(run_ids[1]).await.summary, "from-b");
    assert!(env.has_file("a"));
    assert!(env.has_file("b"));

    for (provider, name, other_name) in [(&provider_a, "a", "b"), (&provider_b, "b", "a")] {
        for request in provider.received() {
            assert_eq!(request.key(), Some(&*format!("fake-api-key-of-{name}")));
            assert!(request.contains(&format!("for-{name}")));
            assert!(!request.contains(&format!("for-{other_name}")));
        }
    }
    let conversations_directory = env.state_directory.join("conversations");
    assert_eq!(conversations_directory.read_dir().unwrap().count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs codex, curl and mcp-server-everything"]
async fn shell_mcp_and_patch_tools_work_in_every_api_format() {
    let http_server = start_text_provider("").with_models(["the-page"]);
    for api_format in Wire::ALL {
        let fetch_command = format!("curl -s {}/models", http_server.origin());
        let provider = start_provider(move |request| {
            let echo_arguments = json!({"message": "ping"});
            let reply = match request.tool_results().len() {
                0 => Codex.build_shell_reply(&fetch_command),
                1 if api_format == Wire::Responses => {
                    Reply::calls([Call::new("echo", echo_arguments).namespace("mcp_demo")])
                }
                1 => Reply::call("mcp_demo__echo", echo_arguments),
                2 => Codex.build_write_reply("note.txt", "hello"),
                _ => Reply::text("done"),
            };
            reply.reasoning(format!("thought-{}", request.number))
        });
        let config = provider.config("acme", api_format) + &build_mcp_server_config();
        let env = Codex.create_environment(config, &[]).await;
        let session = Codex
            .create_session(&env, |spec| {
                spec.permissions = Some(Permissions::Edit);
                spec.allow = vec!["mcp__demo__echo".to_owned()];
            })
            .await;

        let run = session.run_task(Task::new("Go.")).await;

        assert_completed(&run);
        let last_request = get_last_request(&provider);
        let results = last_request.tool_results();
        assert!(
            results[0].contains("the-page"),
            "{api_format:?} {results:?}"
        );
        assert!(
            results[1].contains("Echo: ping"),
            "{api_format:?} {results:?}"
        );
        assert_eq!(env.read_file("note.txt").unwrap(), "hello\n");
        assert_eq!(run.usage.tool_calls, 3);
        assert_eq!(run.artifacts[0].path, "note.txt");
        assert_eq!(run.sources[0].uri, "mcp://demo/echo");

        let signature_prefix = if api_format == Wire::Chat {
            ""
        } else {
            "signed:"
        };
        for turn in 1..=3 {
            let reasoning = format!("{signature_prefix}thought-{turn}");
            assert!(
                last_request.contains(&reasoning),
                "{:#}",
                last_request.body()
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs codex"]
async fn freeform_tools_work_on_provider_with_only_function_tools() {
    let patch = "*** Begin Patch\n*** Add File: note.txt\n+hello\n*** End Patch";
    let script = "await tools.exec_command({cmd: 'echo hello > note.txt'})";
    for (model, tool, input) in [
        ("gpt-5.5", "apply_patch", patch),
        ("gpt-6.3-astra", "exec", script),
    ] {
        let provider = start_provider(move |request| match request.turn() {
            1 => Reply::call(tool, json!({"input": input})),
            _ => Reply::text("done"),
        });
        let env = Codex
            .create_environment(provider.config("acme", Wire::Chat), &[])
            .await;
        let task = Task::new("Go.").model(format!("acme/{model}"));

        // The call must have no effect if `tools` excludes the shell, or if it is not approved.
        let task_without_tools = Task {
            tools: Some(vec![]),
            ..task.clone()
        };
        assert_completed(
            &Codex
                .run_task(&env, Permissions::Full, task_without_tools)
                .await,
        );
        let denied_run = Codex.run_task(&env, Permissions::Ask, task.clone()).await;
        assert_eq!(denied_run.warnings[0].code, "PERMISSION_DENIED");
        assert_eq!(denied_run.error, None);
        assert!(!env.has_file("note.txt"));

        assert_completed(&Codex.run_task(&env, Permissions::Edit, task).await);
        let last_request = get_last_request(&provider);
        assert_eq!(
            env.read_file("note.txt").as_deref(),
            Some("hello\n"),
            "{:?}",
            last_request.tool_results()
        );
        assert!(last_request.tools().contains(&tool.to_owned()));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs codex"]
async fn hosted_search_uses_provider_tool_and_citations_become_sources() {
    for (api_format, preset_setting, tool_type) in [
        (Wire::Responses, "", "web_search"),
        (Wire::Responses, "preset = 'xai'\n", "x_search"),
        (Wire::Messages, "", "web_search_20250305"),
        (
            Wire::Chat,
            "preset = 'openrouter'\n",
            "openrouter:web_search",
        ),
    ] {
        let provider =
            start_provider(|_| Reply::text("search result").cite("https://example.org/a", "A"));
        let config =
            provider.config("acme", api_format) + preset_setting + "hosted_search = true\n";
        let env = Codex.create_environment(config, &[]).await;
        let task = Task {
            required_capabilities: vec![Capability::NetworkSearch],
            ..Task::new("Go.")
        };

        let run = Codex.run_task(&env, Permissions::ReadOnly, task).await;

        assert_completed(&run);
        assert_eq!(
            json!(run.sources),
            json!([{"uri": "https://example.org/a", "title": "A", "trust": "external"}])
        );
        let request = &provider.received()[0];
        let tools = request.body()["tools"].as_array().unwrap();
        let match_count = tools
            .iter()
            .filter(|tool| tool["type"] == tool_type)
            .count();
        assert_eq!(match_count, 1, "{tools:?}");
    }
}

/// Provider script that writes outside the workspace in three ways, twice each. The prompt is the
/// path of the workspace's parent directory.
fn reply_with_escalation(request: &Received) -> Reply {
    let root = request.prompt();
    let build_write_access_reply = |directory| {
        let path = format!("{root}/{directory}");
        let arguments = json!({"permissions": {"file_system": {"write": [path]}}});
        Reply::calls([Call::new("request_permissions", arguments).namespace("permissions")])
    };
    let build_unsandboxed_touch_reply = |file_name| {
        let arguments = json!({
            "cmd": format!("touch {root}/{file_name}"),
            "sandbox_permissions": "require_escalated",
            "justification": "j",
        });
        Reply::call("exec_command", arguments)
    };

    match request.turn() {
        1 => build_write_access_reply("granted"),
        2 => build_write_access_reply("denied"),
        3 => Codex.build_shell_reply("touch ../granted/file ../denied/file ../file"),
        4 => build_unsandboxed_touch_reply("yes"),
        5 => build_unsandboxed_touch_reply("no"),
        6 => Codex.build_write_reply(&format!("{root}/patched"), "x"),
        7 => Codex.build_write_reply(&format!("{root}/unpatched"), "x"),
        _ => Reply::text("done"),
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs codex"]
async fn escalation_grants_only_approved_access() {
    let (env, provider) = Codex.start_environment(reply_with_escalation).await;
    env.write_file("../granted/.keep", "");
    env.write_file("../denied/.keep", "");
    let session = Codex
        .create_session(&env, |spec| {
            spec.permissions = Some(Permissions::Edit);
            spec.attended = true;
            spec.allow = vec!["*".to_owned()];
        })
        .await;
    let run_id = session
        .spawn_task(Task::new(env.root.to_str().unwrap()))
        .await;

    for (path_suffix, approved) in [
        ("/granted", true),
        ("/denied", false),
        ("/yes", true),
        ("/no", false),
        ("/patched", true),
        ("/unpatched", false),
    ] {
        let has_request = |run: &RunView| {
            run.pending_requests
                .iter()
                .any(|request| request.summary.contains(path_suffix))
        };
        let run = session.wait_until(run_id, has_request).await;
        session
            .answer(run.pending_requests[0].id, approved)
            .await
            .unwrap();
    }
    assert_completed(&session.wait_for_run(run_id).await);

    let attempted_paths = [
        "granted/file",
        "denied/file",
        "file",
        "yes",
        "no",
        "patched",
        "unpatched",
    ];
    let created_paths: Vec<_> = attempted_paths
        .into_iter()
        .filter(|path| env.root.join(path).exists())
        .collect();
    assert_eq!(
        created_paths,
        ["granted/file", "yes", "patched"],
        "{:#?}",
        get_last_request(&provider).tool_results()
    );
}
