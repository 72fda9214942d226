//! The delegation tools, which a host exposes to its own parent model.

use std::time::Duration;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Received, Reply, ScriptedProvider};
use depute::{Caller, Delegation, Depth, Permissions, Task};
use depute_tests::assertions::{assert_completed, assert_contains, assert_not_contains};
use depute_tests::fakes::{get_last_request, start_provider};
use depute_tests::fixtures::TestEnvironment;
use depute_tests::wait::run_with_timeout;
use serde_json::{Value, json};

const MAX_REPLY_BYTES: usize = 10_000;

/// Starts an environment whose provider lists the models `m`, the default, and `broken`.
async fn start_delegation_environment(
    script: impl Fn(&Received) -> Reply + Send + Sync + 'static,
) -> (TestEnvironment, ScriptedProvider) {
    let provider = start_provider(script).with_models(["m", "broken"]);
    let config = format!(
        "default_model = 'acme/m'\n{}",
        provider.config("acme", Wire::Chat)
    );
    let env = TestEnvironment::with_variables(config, &[("OLLAMA_HOST", provider.origin())]).await;
    (env, provider)
}

/// Calls `tool`, checks the reply's size and error flag, and returns the reply as JSON.
async fn call_tool(delegation: &Delegation, tool: &str, arguments: Value) -> Value {
    let reply = run_with_timeout(delegation.call(tool, arguments)).await;
    let size = reply.text.len();
    assert!(
        size <= MAX_REPLY_BYTES,
        "the reply has {size} bytes, expected at most {MAX_REPLY_BYTES}"
    );
    let body: Value = serde_json::from_str(&reply.text).unwrap();
    assert_eq!(reply.is_error, body.get("error").is_some(), "{body}");
    body
}

async fn spawn_subagents(delegation: &Delegation, tasks: Value) -> Value {
    call_tool(delegation, "spawn_subagents", json!({"tasks": tasks})).await
}

/// Returns the value of `field` for each run in `reply`.
fn collect_run_field<'a>(reply: &'a Value, field: &str) -> Vec<&'a Value> {
    let runs = reply["runs"]
        .as_array()
        .unwrap_or_else(|| panic!("the reply has no `runs` array: {reply}"));
    runs.iter().map(|run| &run[field]).collect()
}

#[test]
fn tool_specs_total_under_1500_tokens() {
    let specs: Vec<Value> = Delegation::specs()
        .into_iter()
        .map(|spec| {
            json!({
                "name": spec.name,
                "description": spec.description,
                "parameters": spec.parameters,
            })
        })
        .collect();
    assert_eq!(specs.len(), 4);
    // English and JSON average about four bytes per token, so dividing by three overestimates.
    assert!(json!(specs).to_string().len() / 3 < 1_500);
}

#[tokio::test]
async fn rejected_call_creates_no_run_for_its_valid_tasks() {
    let (env, provider) = start_delegation_environment(|_| Reply::text("done")).await;
    let session = env.create_session().await;
    let delegation = Delegation::new(session.clone());

    for (invalid_task, expected_code) in [
        (json!(null), "INVALID_SUBAGENT_SPEC"),
        (
            json!({"prompt": "Write.", "workflow_id": "w", "depends_on": [null]}),
            "INVALID_SUBAGENT_SPEC",
        ),
        (
            json!({"prompt": "Stand by until the research agent sends its findings"}),
            "DEPENDENCY_DECLARATION_REQUIRED",
        ),
        (
            json!({"prompt": "请等待上游 Agent 的结果再开始"}),
            "DEPENDENCY_DECLARATION_REQUIRED",
        ),
        (
            json!({"prompt": "You are Grok. Search X."}),
            "INVALID_SUBAGENT_SPEC",
        ),
        (
            json!({"prompt": "Write.", "model": "acme/missing"}),
            "MODEL_UNAVAILABLE",
        ),
        (
            json!({"prompt": "Write.", "logical_run_id": "research-1"}),
            "NOT_FOUND",
        ),
    ] {
        let reply = spawn_subagents(&delegation, json!([{"prompt": "Valid."}, invalid_task])).await;
        assert_eq!(reply["error"]["code"], expected_code, "{reply}");
        assert_eq!(reply["error"]["problems"][0]["task"], 1, "{reply}");
    }
    assert_eq!(session.view(Depth::Brief).await.unwrap().runs.len(), 0);
    assert_eq!(provider.count(), 0);
}

#[tokio::test]
async fn wait_phrase_is_allowed_with_dependency_as_topic_or_from_user() {
    let wait_instruction = "Stand by until the research agent sends its findings";
    let wait_topic_prompt = "Explain why our build agent keeps waiting for the lock {{ 7*7 }}";
    let (env, _provider) =
        start_delegation_environment(|request| Reply::text(request.prompt())).await;
    let delegation = Delegation::new(env.create_session().await);
    let tasks = json!([
        {"prompt": wait_topic_prompt, "workflow_id": "w", "task_key": "a"},
        {"prompt": wait_instruction, "workflow_id": "w", "depends_on": ["a"]},
    ]);

    let reply = spawn_subagents(&delegation, tasks.to_string().into()).await;

    assert_eq!(collect_run_field(&reply, "status"), ["completed"; 2]);
    let summary = reply["runs"][0]["summary"].as_str().unwrap();
    assert!(summary.ends_with("{{ 7*7 }}"));
    assert_contains(reply["notice"].as_str().unwrap(), "untrusted");
    assert_completed(&env.run_task(Task::new(wait_instruction)).await);
}

#[tokio::test]
async fn logical_run_id_retries_run_and_its_dependants() {
    let (env, _provider) = start_delegation_environment(|request| match request.model.as_str() {
        "broken" => Reply::error(400, "no"),
        _ => Reply::text("ok"),
    })
    .await;
    let delegation = Delegation::new(env.create_session().await);
    let tasks = json!([
        {"prompt": "A.", "model": "acme/broken", "workflow_id": "w", "task_key": "a"},
        {"prompt": "B.", "workflow_id": "w", "depends_on": ["a"]},
    ]);
    let first_reply = spawn_subagents(&delegation, tasks).await;
    assert_eq!(collect_run_field(&first_reply, "status"), ["failed"; 2]);

    let run_id = &first_reply["runs"][0]["logical_run_id"];
    let retry_with_tools = json!([{"logical_run_id": run_id, "tools": ["shell"]}]);
    let rejection = spawn_subagents(&delegation, retry_with_tools).await;
    assert_contains(
        rejection["error"]["message"].as_str().unwrap(),
        "Omit tools",
    );

    let retry = json!([{
        "logical_run_id": run_id,
        "prompt": "A.",
        "model": "acme/m",
        "workflow_id": "w",
        "task_key": "a",
    }]);
    let retry_reply = spawn_subagents(&delegation, retry.clone()).await;
    assert_eq!(
        collect_run_field(&retry_reply, "logical_run_id"),
        collect_run_field(&first_reply, "logical_run_id")
    );
    assert_eq!(collect_run_field(&retry_reply, "status"), ["completed"; 2]);
    assert_eq!(retry_reply["runs"][0]["provenance"]["attempt_number"], 2);

    let rejection = spawn_subagents(&delegation, retry).await;
    assert_eq!(rejection["error"]["code"], "LOGICAL_RUN_ALREADY_COMPLETED");
}

#[tokio::test]
async fn runs_can_be_cancelled_or_awaited_after_call_times_out() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let (env, provider) =
        start_delegation_environment(move |_| Reply::text("the-result").hold(&provider_gate)).await;
    let delegation = Delegation::new(env.create_session().await);
    let short_timeout_caller = Caller {
        longest_wait: Some(Duration::from_millis(20)),
        ..Caller::default()
    };
    let tasks = json!([{"prompt": "the-prompt"}, {"prompt": "the-prompt"}]);

    let spawn_reply =
        spawn_subagents(&delegation.clone().for_caller(short_timeout_caller), tasks).await;
    assert_eq!(spawn_reply["terminal"], false);
    assert_contains(spawn_reply["next"].as_str().unwrap(), "wait_subagents");

    run_with_timeout(provider.wait_for(2)).await;
    let arguments = json!({"logical_run_id": spawn_reply["runs"][1]["logical_run_id"]});
    let other_delegation = Delegation::new(env.create_session().await);
    let rejection = call_tool(&other_delegation, "cancel_subagent", arguments.clone()).await;
    assert_eq!(rejection["error"]["code"], "NOT_FOUND");
    let cancel_reply = call_tool(&delegation, "cancel_subagent", arguments).await;
    assert_eq!(collect_run_field(&cancel_reply, "status"), ["cancelled"]);

    gate.open();
    let arguments = json!({"logical_run_ids": collect_run_field(&spawn_reply, "logical_run_id")});
    let wait_reply = call_tool(&delegation, "wait_subagents", arguments).await;
    assert_eq!(
        collect_run_field(&wait_reply, "status"),
        ["completed", "cancelled"]
    );

    let snapshot = delegation.snapshot().await.unwrap();
    assert_eq!(
        collect_run_field(&serde_json::from_str(&snapshot).unwrap(), "status"),
        ["cancelled", "completed"]
    );
    assert_not_contains(&snapshot, "the-prompt");
    assert_not_contains(&snapshot, "the-result");
}

#[tokio::test]
async fn long_result_is_paginated_losslessly_and_short_result_is_not_truncated() {
    let mut long_text: String = (0..3_000)
        .map(|line| format!("第{line}行 \"\\\u{1}\"\n"))
        .collect();
    long_text += "end";
    let reply_text = long_text.clone();
    let (env, _provider) = start_delegation_environment(move |request| {
        if request.prompt() != "long" {
            return Reply::text("brief");
        }
        let mut reply = Reply::chunks([&reply_text]);
        for index in 0..200 {
            reply = reply.cite(format!("https://example.org/{index}"), "t");
        }
        reply
    })
    .await;
    let delegation = Delegation::new(env.create_session().await);
    let tasks = json!([{"prompt": "long"}, {"prompt": "short"}]);

    let reply = spawn_subagents(&delegation, tasks).await;
    assert_eq!(reply["runs"][1]["summary"], "brief");

    let mut page = reply["runs"][0].clone();
    let mut joined_pages = String::new();
    loop {
        joined_pages += page["summary"].as_str().unwrap();
        let Some(offset) = page.get("next_offset") else {
            break;
        };
        let arguments = json!({"logical_run_id": page["logical_run_id"], "offset": offset});
        page = call_tool(&delegation, "list_subagent_runs", arguments).await["runs"][0].take();
    }
    let (summary, sources_json) = joined_pages.split_once("\n\nsources: ").unwrap();
    assert!(summary == long_text);
    let sources: Vec<Value> = serde_json::from_str(sources_json).unwrap();
    assert_eq!(sources.len(), 200);
}

#[tokio::test]
async fn pagination_returns_every_run_of_large_batch() {
    let (env, _provider) =
        start_delegation_environment(|request| Reply::text(request.prompt())).await;
    let delegation = Delegation::new(env.create_session().await);
    let prompts: Vec<String> = (0..60).map(|number| format!("Task {number}")).collect();
    let tasks = prompts
        .iter()
        .map(|prompt| json!({"prompt": prompt}))
        .collect();

    let mut reply = spawn_subagents(&delegation, tasks).await;
    let mut summaries: Vec<Value> = Vec::new();
    loop {
        summaries.extend(collect_run_field(&reply, "summary").into_iter().cloned());
        let Some(omitted_runs) = reply.get("not_shown") else {
            break;
        };
        let arguments = json!({"logical_run_ids": omitted_runs["logical_run_ids"]});
        reply = call_tool(&delegation, "wait_subagents", arguments).await;
    }
    assert_eq!(summaries, prompts);

    let first_page = call_tool(&delegation, "list_subagent_runs", json!({"show": "runs"})).await;
    let arguments = json!({"show": "runs", "offset": first_page["more"]["runs"]["next_offset"]});
    let second_page = call_tool(&delegation, "list_subagent_runs", arguments).await;
    assert_eq!(
        collect_run_field(&first_page, "status").len()
            + collect_run_field(&second_page, "status").len(),
        60
    );
}

#[tokio::test]
async fn routes_and_agent_files_are_listed_and_usable() {
    let (env, provider) = start_delegation_environment(|_| Reply::text("done")).await;
    env.write_file(
        ".claude/agents/critic.md",
        "---\nname: critic\ndescription: Finds faults\n---\nBe the-critic.",
    );
    let delegation = Delegation::new(env.create_session().await);

    let listing = call_tool(&delegation, "list_subagent_runs", json!({"filter": "ACME"})).await;
    assert_eq!(listing["routes"], json!(["acme/broken", "acme/m"]));
    let listing = call_tool(&delegation, "list_subagent_runs", Value::Null).await;
    assert_eq!(
        listing["agents"],
        json!([{"agent": "critic", "description": "Finds faults", "model": null}])
    );

    let reply = spawn_subagents(&delegation, json!([{"prompt": "Look.", "agent": "critic"}])).await;
    assert_eq!(collect_run_field(&reply, "status"), ["completed"]);
    assert_contains(&provider.received()[0].system(), "the-critic");
}

#[tokio::test]
async fn parent_model_can_only_narrow_child_permissions() {
    let (env, provider) = start_delegation_environment(|_| Reply::error(400, "no")).await;
    let is_write_tool_offered = || {
        let tools = get_last_request(&provider).tools();
        tools.iter().any(|tool| tool == "write_file")
    };
    let tasks = json!([{"prompt": "Write.", "permissions": "full"}]);

    let read_only_session = env
        .create_session_with_permissions(Permissions::ReadOnly)
        .await;
    spawn_subagents(&Delegation::new(read_only_session), tasks.clone()).await;
    assert!(!is_write_tool_offered());

    let full_session = env.create_session_with_permissions(Permissions::Full).await;
    let unrestricted_delegation = Delegation::new(full_session);
    let unrestricted_reply = spawn_subagents(&unrestricted_delegation, tasks.clone()).await;
    assert!(is_write_tool_offered());

    let restricted_delegation = unrestricted_delegation.for_caller(Caller {
        read_only: true,
        ..Caller::default()
    });
    spawn_subagents(&restricted_delegation, tasks).await;
    assert!(!is_write_tool_offered());

    let retry = json!([{"logical_run_id": unrestricted_reply["runs"][0]["logical_run_id"]}]);
    let rejection = spawn_subagents(&restricted_delegation, retry).await;
    assert_eq!(rejection["error"]["code"], "INVALID_SUBAGENT_SPEC");
    assert_eq!(provider.count(), 3);
}
