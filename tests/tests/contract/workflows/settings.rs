//! Inputs, per-task settings, route overrides, and workflow keys set through the library.

use depute::adapters::scripted::{Reply, ScriptedProvider};
use depute::{Code, Items, Join, Repeat, Retry, SessionSpec, Status, Task};
use depute_tests::assertions::{assert_completed, assert_contains, assert_failed, assert_outcome};
use depute_tests::wait::{SessionExt, run_with_timeout};
use serde_json::json;

use super::helpers::{
    list_optional_tools, list_prompts, parse_workflow, run_workflow, start_workflow,
    start_workflow_environment, try_start_workflow, wait_for_workflow,
};

#[tokio::test]
async fn workflow_keys_work_through_handle_and_plain_prompt_is_not_rendered() {
    let (env, provider) =
        start_workflow_environment(|request| Reply::text(request.number.to_string())).await;
    let session = env.create_session().await;
    let build_node = |key: &str, dependencies: &[&str]| {
        let prompt = key.to_owned() + " {{ x }}";
        Task::new(prompt).key("w", key).after(dependencies.to_vec())
    };
    let tasks = [
        Task {
            approval: Some("{{ Go }}?".into()),
            ..build_node("gate", &[])
        },
        Task {
            when: Some("tasks.gate.summary != '1'".into()),
            ..build_node("skip", &["gate"])
        },
        Task {
            join: Join::Any,
            output_schema: Some(json!({"type": "integer"})),
            repeat: Some(Repeat {
                until: "output >= 3".into(),
                max: 5,
            }),
            ..build_node("loop", &["gate", "skip"])
        },
        Task {
            for_each: Some(Items::List(vec![json!({"name": "a"})])),
            ..Task::from_template("{{ item.name }} {{ tasks.loop.output }}")
                .key("w", "each")
                .after(["loop"])
        },
    ];
    let run_ids = session.spawn(tasks).await.unwrap();

    let request = session.wait_for_approval_request(run_ids[0]).await;
    assert_eq!(request.summary, "{{ Go }}?");
    session.answer(request.id, true).await.unwrap();

    let runs = wait_for_workflow(&session).await;
    assert_eq!(runs["skip"].status, Status::Skipped);
    assert_eq!(
        list_prompts(&provider),
        ["gate {{ x }}", "loop {{ x }}", "loop {{ x }}", "a 3"]
    );
}

#[tokio::test]
async fn budget_fallback_limits_and_tool_restrictions_apply_to_runs() {
    let (env, provider) = start_workflow_environment(|request| match request.model.as_str() {
        "unavailable" => Reply::error(404, "no such model"),
        "looping" => Reply::call("glob", json!({"pattern": request.number.to_string()})),
        _ => Reply::text("done"),
    })
    .await;
    let yaml = "budget: { max_requests: 4 }\ndefaults: { prompt: go, join: settled }\ntasks:
      a:
        model: acme/unavailable
        fallback: acme/available
        system: Be terse.
        tools: [grep, shell]
        permissions: read-only
      b: { depends_on: a, model: acme/looping, limits: { max_turns: 1 } }
      c: { depends_on: b, artifacts: out.md, agent_name: Writer }
      d: { depends_on: c }";

    let runs = run_workflow(&env, yaml).await;

    assert_eq!(runs["a"].status, Status::Completed);
    assert_eq!(runs["a"].provenance.requested.model, "available");
    let fallback_request = &provider.received()[1];
    assert_contains(&fallback_request.system(), "Be terse.");
    assert_eq!(list_optional_tools(fallback_request), ["grep"]);
    assert_outcome(&runs["b"], Status::Partial, Some(Code::MaxTurns));
    assert_eq!(runs["c"].status, Status::Partial);
    assert_eq!(runs["c"].agent_name, "Writer");
    assert_failed(&runs["d"], Code::MaxBudget);
}

/// Returns the model of each request that `provider` received, starting at `start_index`.
fn list_requested_models(provider: &ScriptedProvider, start_index: usize) -> Vec<String> {
    provider.received()[start_index..]
        .iter()
        .map(|request| request.model.clone())
        .collect()
}

#[tokio::test]
async fn route_override_applies_to_remaining_rounds_and_items() {
    let (mut env, provider) = start_workflow_environment(|request| match request.model.as_str() {
        "bad" => Reply::error(400, "no"),
        "hangs" => Reply::text("interrupted").then_hang(),
        _ => Reply::text("done"),
    })
    .await;

    let loop_yaml = "defaults: { prompt: go, model: acme/bad }\ntasks:
      loop: { repeat: { until: round == 3, max: 3 } }
      after: { depends_on: loop, model: acme/explicit }";
    for retry_whole_session in [true, false] {
        let start_index = provider.count();
        let session = start_workflow(&env, loop_yaml).await;
        let round_id = wait_for_workflow(&session).await["loop:0"].logical_run_id;

        if retry_whole_session {
            session.retry_all(Retry::on("acme/new")).await.unwrap();
        } else {
            session
                .retry(round_id, Retry::on("acme/new"))
                .await
                .unwrap();
        }

        let runs = wait_for_workflow(&session).await;
        runs.values().for_each(assert_completed);
        assert_eq!(
            list_requested_models(&provider, start_index),
            ["bad", "new", "new", "new", "explicit"]
        );
    }

    let fan_out_yaml = "tasks: { each: { prompt: go, model: acme/hangs, for_each: range(10) } }";
    let spec = SessionSpec {
        slots: 2,
        ..env.build_spec()
    };
    let request_count_at_restart = provider.count() + spec.slots;
    let (session, _) = parse_workflow(fan_out_yaml)
        .start_with(&env.handle, spec)
        .await
        .unwrap();
    let session_id = session.id();
    drop(session);
    run_with_timeout(provider.wait_for(request_count_at_restart)).await;
    env.reopen_store().await;

    let session = env.handle.find(session_id).await.unwrap();
    session.resume_all(Retry::on("acme/new")).await.unwrap();
    let runs = wait_for_workflow(&session).await;
    runs.values().for_each(assert_completed);
    assert_eq!(
        list_requested_models(&provider, request_count_at_restart),
        ["new"; 10]
    );
}

#[tokio::test]
async fn inputs_keep_source_text_and_ambiguous_uses_are_rejected() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("Done.")).await;
    let yaml = "inputs: { enabled: , python: 3.10, old: [3.9, 3.10] }\ntasks:
      a: { when: inputs.enabled, prompt: '{{ inputs.python }} {{ inputs.old | last }}' }";
    for (value, expected_status) in [
        ("False", Status::Skipped),
        ("no", Status::Skipped),
        ("0", Status::Skipped),
        ("false\n", Status::Skipped),
        ("yes", Status::Completed),
    ] {
        let workflow = parse_workflow(yaml).input("enabled", value);
        let session = try_start_workflow(&env, workflow).await.unwrap();
        let runs = wait_for_workflow(&session).await;
        assert_eq!(runs["a"].status, expected_status, "{value}");
    }
    assert_eq!(provider.received()[0].prompt(), "3.10 3.10");

    for (yaml, expected) in [
        (
            "inputs: { v: 1.2 }\ntasks: { a: { prompt: go } }",
            "put the default in quotes",
        ),
        (
            "inputs: { v: }\ntasks: { a: { prompt: go, artifacts: ['{{ inputs.v }}.md'] } }",
            "not rendered as a template",
        ),
        (
            "inputs: { v: }\ntasks:
              a: { prompt: go }
              b: { prompt: go, depends_on: a, when: tasks.a.status == 'complete' }",
            "unknown run status",
        ),
    ] {
        let error = parse_workflow(yaml).input("v", "1.10").tasks().unwrap_err();
        assert_contains(&error.message, expected);
    }
}
