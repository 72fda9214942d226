//! Account routes, which use a program's own credentials. The tests use a scripted provider.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Reply, ScriptedProvider};
use depute::{Code, EventKind, MeasurementSource, Permissions, RunView, Status, Task, Usage};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, assert_not_contains, assert_outcome,
};
use depute_tests::fakes::{FakeProgram, start_provider};
use depute_tests::fixtures::{TestEnvironment, find_external_program};
use depute_tests::wait::SessionExt;
use serde_json::{Value, json};

use crate::runtimes::kind::RuntimeKind::{self, ClaudeCode, Codex};

const API_KEY: &str = "sk-fake-key-0123456789abcdef";

fn start_account_provider(runtime: RuntimeKind) -> ScriptedProvider {
    start_provider(move |request| {
        if request.contains("exceed-quota") {
            Reply::error(403, "quota exhausted")
        } else if request.contains("report-other") {
            Reply::text("ok").model("m-mini")
        } else if request.contains("exceed-turns") {
            runtime.build_shell_reply(&format!("echo {}", request.turn()))
        } else {
            runtime.run_command_and_report(request, "touch ran; env")
        }
    })
}

/// Asserts the behaviour common to both account routes, and returns the last, completed run.
/// In `env`, `API_KEY` must be the key of a provider.
async fn assert_account_behaviour(
    runtime: RuntimeKind,
    env: &TestEnvironment,
    route: &str,
) -> RunView {
    let build_account_task = |prompt| Task::new(prompt).model(route);

    let task = build_account_task("exceed-quota");
    let run = runtime.run_task(env, Permissions::Ask, task).await;
    assert_failed(&run, Code::AuthForbidden);
    let error = run.error.unwrap();
    assert_eq!(error.http_status, Some(403), "{error:?}");
    assert_contains(&error.message, "quota exhausted");

    let mut task = build_account_task("exceed-turns");
    task.limits.max_turns = Some(2);
    let run = runtime.run_task(env, Permissions::Full, task).await;
    assert_outcome(&run, Status::Partial, Some(Code::MaxTurns));

    let task = build_account_task("Go.");
    assert_completed(&runtime.run_task(env, Permissions::Ask, task.clone()).await);
    assert!(!env.has_file("ran"));

    let run = runtime.run_task(env, Permissions::Full, task).await;
    assert!(env.has_file("ran"), "{run:#?}");
    assert_contains(&run.summary, "PATH=");
    assert_not_contains(&run.summary, API_KEY);
    let expected_usage = Usage {
        requests: 2,
        tool_calls: 1,
        input_tokens: Some(20),
        output_tokens: Some(10),
        cached_input_tokens: run.usage.cached_input_tokens,
        measurement_source: MeasurementSource::Runtime,
        ..Usage::default()
    };
    assert_eq!(run.usage, expected_usage);
    run
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs claude"]
async fn claude_account_outcome_follows_is_error_and_omits_cost() {
    let provider = start_account_provider(ClaudeCode);
    let url = provider.origin();
    let executable = find_external_program("claude");
    let wrapper = FakeProgram::new(&format!(
        "ANTHROPIC_BASE_URL={url} ANTHROPIC_AUTH_TOKEN=login exec {executable:?} \"$@\""
    ));
    let config = ClaudeCode.build_command_config(&wrapper.path);
    let env = TestEnvironment::with_variables(config, &[("ANTHROPIC_API_KEY", API_KEY)]).await;

    let run = assert_account_behaviour(ClaudeCode, &env, "claude-account/m").await;
    assert_eq!(run.provenance.effective, "claude-account/m".parse().ok());

    let task = Task::new("report-other").model("claude-account/m");
    let run = ClaudeCode.run_task(&env, Permissions::Ask, task).await;
    assert_failed(&run, Code::RouteMismatch);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs codex"]
async fn codex_account_has_no_effective_model() {
    let provider = start_account_provider(Codex);
    let env = Codex
        .create_environment(String::new(), &[("OPENAI_API_KEY", API_KEY)])
        .await;
    let url = provider.url(Wire::Responses);
    let codex_config_path = env.root.join("user/.codex/config.toml");
    let codex_config = format!(
        "model_provider = 'custom'\n\
        [model_providers.custom]\nname = 'custom'\nstream_max_retries = 0\nbase_url = '{url}'\n"
    );
    env.write_file(&codex_config_path, codex_config);

    let run = assert_account_behaviour(Codex, &env, "codex-account/m").await;

    assert_eq!(run.provenance.effective, None);
    assert!(codex_config_path.exists());
}

#[tokio::test]
async fn limits_unenforceable_on_account_route_are_rejected() {
    let unused_program = FakeProgram::new("exit 1");
    let config = ClaudeCode.build_command_config(&unused_program.path)
        + &Codex.build_command_config(&unused_program.path);
    let env = TestEnvironment::new(config).await;
    let rejection_code = Some(Code::CapabilityUnavailable);

    for (runtime, route, mut task_json, expected_code) in [
        (
            ClaudeCode,
            "claude-account/m",
            json!({"limits": {"max_cost_usd": 1}}),
            rejection_code,
        ),
        (
            ClaudeCode,
            "claude-account/m",
            json!({"limits": {"max_requests": 1}}),
            rejection_code,
        ),
        (
            ClaudeCode,
            "claude-account/m",
            json!({"limits": {"max_tool_calls": 1}, "tools": []}),
            None,
        ),
        (
            Codex,
            "codex-account/m",
            json!({"limits": {"max_tool_calls": 1}}),
            rejection_code,
        ),
        (
            Codex,
            "codex-account/m",
            json!({"tools": ["shell"]}),
            rejection_code,
        ),
        (Codex, "codex-account/m", json!({}), None),
    ] {
        task_json["prompt"] = json!("Go.");
        task_json["model"] = json!(route);
        task_json["runtime"] = json!(runtime.as_str());
        let task = serde_json::from_value(task_json.clone()).unwrap();

        let result = env
            .handle
            .services()
            .check_tasks(env.build_spec(), vec![task])
            .await;

        let code = result.err().map(|error| error.code);
        assert_eq!(code, expected_code, "{task_json}");
    }
}

/// Builds Codex's notification that `item` has completed in the thread `T`.
fn build_item_notification(item: Value) -> Value {
    json!({"method": "item/completed", "params": {"threadId": "T", "item": item}})
}

/// Builds the notification for a completed `wait` call. `worker_states` is keyed by thread id.
fn build_wait_notification(worker_states: Value) -> Value {
    let thread_ids: Vec<_> = worker_states.as_object().unwrap().keys().collect();
    build_item_notification(json!({
        "type": "collabAgentToolCall",
        "id": "w",
        "tool": "wait",
        "status": "completed",
        "receiverThreadIds": thread_ids,
        "agentsStates": worker_states,
    }))
}

#[tokio::test(flavor = "multi_thread")]
async fn codex_worker_is_reported_only_if_named_and_with_its_own_status() {
    let mut notifications = vec![build_wait_notification(json!({})); 15];
    notifications.extend([
        build_wait_notification(json!({"T2": {"status": "errored"}})),
        build_item_notification(json!({"type": "agentMessage", "text": "done"})),
        json!({
            "method": "turn/completed",
            "params": {"threadId": "T", "turn": {"id": "U", "status": "completed"}},
        }),
    ]);
    let notification_script: String = notifications
        .iter()
        .map(|notification| format!("echo '{notification}'\n"))
        .collect();
    let program = FakeProgram::new(&format!(
        r#"result='{{"thread":{{"id":"T"}},"turn":{{"id":"U"}}}}'
        while read -r line; do
            echo "$line" >> "$script_directory/stdin.log"
            id=${{line#'{{"id":'}}
            [ "$id" = "$line" ] || echo '{{"id":'"${{id%%,*}}"',"result":'"$result"'}}'
            case $line in *turn/start*) {notification_script} esac
        done"#
    ));
    let env = TestEnvironment::new(Codex.build_command_config(&program.path)).await;
    let session = Codex
        .create_session(&env, |spec| spec.model = Some("codex-account/m".into()))
        .await;

    let task = Task {
        require_outcome: Some(false),
        ..Task::new("Plan.")
    };
    let parent_id = session.spawn_parent(task).await.unwrap();
    assert_completed(&session.wait_for_run(parent_id).await);

    let mut activities = Vec::new();
    for event in session.collect_events().await {
        if let EventKind::Activity { text } = event.kind {
            activities.push(text);
        }
    }
    assert_eq!(activities, ["Codex worker T2: errored"]);
    assert_eq!(session.wait_for_all_runs().await.runs, []);
    let stdin_log = std::fs::read_to_string(program.directory.path().join("stdin.log")).unwrap();
    assert_contains(&stdin_log, r#""agents.enabled":true"#);
}
