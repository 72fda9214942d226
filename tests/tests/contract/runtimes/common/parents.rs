//! A parent model that depute runs, and the children to which it delegates.

use depute::adapters::scripted::Reply;
use depute::{Permissions, Task};
use depute_tests::assertions::{assert_completed, assert_contains, assert_not_contains};
use depute_tests::fakes::start_provider;
use depute_tests::wait::SessionExt;
use serde_json::{Value, json};

use crate::runtimes::kind::RuntimeKind;

test_on_every_runtime!(
    parent_delegates_chain_across_three_models,
    child_has_no_delegation_or_approval_tool,
    child_call_to_spawn_subagents_creates_no_run,
    parent_cannot_wait_for_or_cancel_itself,
);

/// Builds a reply that calls the delegation tool `tool`.
fn build_delegation_reply(runtime: RuntimeKind, tool: &str, arguments: Value) -> Reply {
    Reply::call(runtime.format_host_tool_name(tool), arguments)
}

async fn parent_delegates_chain_across_three_models(runtime: RuntimeKind) {
    let chain = json!({"tasks": [
        {"prompt": "Research.", "model": "a/x", "workflow_id": "launch", "task_key": "research"},
        {
            "prompt": "Write.", "model": "b/y", "workflow_id": "launch", "task_key": "copy",
            "depends_on": ["research"],
        },
        {
            "prompt": "Build.", "model": "c/z", "workflow_id": "launch", "task_key": "site",
            "depends_on": ["copy"],
        },
    ]});
    let parent_provider = start_provider(move |request| match request.tool_results().last() {
        None => build_delegation_reply(runtime, "spawn_subagents", chain.clone()),
        Some(result) => Reply::text(format!("Received site: {}", result.contains("made-by-z"))),
    });
    let child_provider =
        start_provider(|request| Reply::text(format!("made-by-{}", request.model)));
    let mut config = runtime.build_provider_config("acme", &parent_provider);
    for name in ["a", "b", "c"] {
        config += &runtime.build_provider_config(name, &child_provider);
    }
    let env = runtime.create_environment(config, &[]).await;
    // The children need the only slot and the write lock, so the parent must hold neither.
    let session = runtime
        .create_session(&env, |spec| {
            spec.slots = 1;
            spec.permissions = Some(Permissions::Full);
        })
        .await;

    session.spawn_parent(Task::new("Launch it.")).await.unwrap();
    let view = session.wait_for_all_runs().await;

    let parent = view.parent.unwrap();
    assert_completed(&parent);
    assert_eq!(parent.summary, "Received site: true");
    assert_eq!(parent.usage.tool_calls, 1);
    assert_eq!(parent.provenance.effective, "acme/m".parse().ok());

    assert_eq!(view.runs.len(), 3);
    for (run, route) in view.runs.iter().zip(["a/x", "b/y", "c/z"]) {
        assert_completed(run);
        assert_eq!(run.provenance.effective, route.parse().ok());
        assert_eq!(run.provenance.runtime, runtime.as_str());
    }

    assert_eq!(parent_provider.count(), 2);
    assert_eq!(child_provider.count(), 3);
    for request in parent_provider.received() {
        assert_eq!(request.model, "m");
    }
    assert!(child_provider.received()[2].contains("made-by-y"));
}

async fn child_has_no_delegation_or_approval_tool(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| match request.tool_results().len() {
            0 => {
                let arguments = json!({"tasks": [{"prompt": "Nested."}]});
                build_delegation_reply(runtime, "spawn_subagents", arguments)
            }
            _ => Reply::text("I did it myself."),
        })
        .await;
    let session = runtime
        .create_session_with_permissions(&env, Permissions::Full)
        .await;

    session.spawn_task(Task::new("Delegate this.")).await;

    assert_eq!(session.wait_for_all_runs().await.runs.len(), 1);
    assert_eq!(provider.count(), 2);
    let tool_names = provider.received()[0].tools().join(" ").to_lowercase();
    assert!(!tool_names.is_empty());
    assert_not_contains(&tool_names, "agent");
    assert_not_contains(&tool_names, "approve");
}

async fn child_call_to_spawn_subagents_creates_no_run(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(|request| match request.turn() {
            1 => Reply::call(
                "spawn_subagents",
                json!({"tasks": [{"prompt": "Help.", "model": "acme/m"}]}),
            ),
            _ => Reply::text("Did it myself."),
        })
        .await;
    let session = runtime
        .create_session_with_permissions(&env, Permissions::Full)
        .await;

    assert_completed(&session.run_task(Task::new("Go.")).await);

    let tool_names = provider.received()[0].tools().join(" ").to_lowercase();
    for word in ["agent", "task", "spawn", "approve", "workflow"] {
        assert_not_contains(&tool_names, word);
    }
    assert_eq!(session.wait_for_all_runs().await.runs.len(), 1);
    assert_eq!(provider.count(), 2);
}

async fn parent_cannot_wait_for_or_cancel_itself(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| {
            let prompts = request.user_texts().concat();
            let parent_id = prompts.split(['«', '»']).nth(1).unwrap();
            let (tool, arguments) = match request.tool_results().len() {
                0 => ("wait_subagents", json!({"logical_run_ids": [parent_id]})),
                1 => ("cancel_subagent", json!({"logical_run_id": parent_id})),
                2 => (
                    "spawn_subagents",
                    json!({"tasks": [{"prompt": "Go.", "runtime": "other"}]}),
                ),
                3 => ("wait_subagents", json!({})),
                _ => return Reply::text("Still running."),
            };
            build_delegation_reply(runtime, tool, arguments)
        })
        .await;
    let session = runtime.create_session(&env, |_| {}).await;
    let parent_id = session.id().to_run_id(1);
    let task = Task::new(format!("Your id is «{parent_id}»."));

    assert_eq!(session.spawn_parent(task).await.unwrap(), parent_id);
    assert_completed(&session.wait_for_run(parent_id).await);

    let results = provider.received()[4].tool_results();
    let expected_results = ["NOT_FOUND", "NOT_FOUND", "Omit runtime", "\"runs\":[]"];
    for (result, expected) in results.iter().zip(expected_results) {
        assert_contains(result, expected);
    }
}
