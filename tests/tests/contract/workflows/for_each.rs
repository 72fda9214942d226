//! The `for_each` key.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use depute::adapters::scripted::Reply;
use depute::{Code, Depth, Isolation, Items, Permissions, Retry, Status, Task};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, get_error_message,
};
use depute_tests::fixtures::build_task;
use depute_tests::wait::{SessionExt, run_with_timeout};
use serde_json::json;

use super::helpers::{
    list_prompts, parse_workflow, reopen_and_resume_session, run_workflow, start_workflow,
    start_workflow_environment, try_start_workflow, wait_for_workflow,
};

#[tokio::test]
async fn resume_reruns_only_failed_items() {
    let should_fail = Arc::new(AtomicBool::new(true));
    let provider_should_fail = should_fail.clone();
    let (mut env, provider) =
        start_workflow_environment(move |request| match request.user_texts()[0].as_str() {
            "item 7" | "item 101" if provider_should_fail.load(SeqCst) => Reply::error(400, "no"),
            prompt => Reply::text(format!("did {}.", prompt.lines().next().unwrap())),
        })
        .await;
    let yaml = "tasks:
      each: { for_each: range(102), prompt: 'item {{ item }}' }
      merge: { depends_on: each, prompt: 'merge {{ tasks.each.output | length }}' }";

    let session = start_workflow(&env, yaml).await;
    let runs = wait_for_workflow(&session).await;
    assert_eq!(runs["each"].status, Status::Partial);
    assert_eq!(provider.count(), 102);
    assert_failed(&runs["merge"], Code::DependencyFailed);

    should_fail.store(false, SeqCst);
    let session = reopen_and_resume_session(&mut env, session).await;
    let runs = wait_for_workflow(&session).await;
    runs.values().for_each(assert_completed);

    let mut resumed_prompts = list_prompts(&provider).split_off(102);
    resumed_prompts.sort();
    assert_eq!(resumed_prompts, ["item 101", "item 7", "merge 102"]);
    let merge_request = &provider.received()[104];
    for item in 0..102 {
        assert!(merge_request.contains(&format!("did item {item}.")));
    }
}

#[tokio::test]
async fn cancel_waits_for_worktree_members_and_resume_restarts_them() {
    let (env, provider) = start_workflow_environment(|request| match request.number {
        1..=3 => Reply::text("working").then_hang(),
        _ => Reply::text("done"),
    })
    .await;
    let git_status = Command::new("sh")
        .arg("-c")
        .arg("git init -q && git -c user.name=t -c user.email=t@t commit -qm one --allow-empty")
        .current_dir(&env.workspace)
        .status()
        .unwrap();
    assert!(git_status.success());
    let session = env.create_session_with_permissions(Permissions::Edit).await;
    let task = Task {
        for_each: Some(Items::Expression("range(3)".into())),
        isolation: Some(Isolation::Worktree),
        ..build_task("Go.")
    };
    let group_id = session.spawn_task(task).await;
    run_with_timeout(provider.wait_for(3)).await;

    run_with_timeout(session.cancel(group_id)).await.unwrap();

    let runs = session.view(Depth::Brief).await.unwrap().runs;
    let statuses: Vec<Status> = runs.iter().map(|run| run.status).collect();
    assert_eq!(statuses, [Status::Cancelled; 4]);
    assert_completed(
        &session
            .resume_run_and_wait(group_id, Retry::default())
            .await,
    );
    assert_eq!(provider.count(), 6);
}

#[tokio::test]
async fn items_from_model_output_are_not_rendered_as_templates() {
    let (env, provider) = start_workflow_environment(|request| match request.model.as_str() {
        "planner" => Reply::text(r#"{"items": ["{{ 7 * 7 }}", "b"], "empty": []}"#),
        _ => Reply::text("done"),
    })
    .await;
    let yaml = "inputs: { note: }\ntasks:
      plan: { model: acme/planner, prompt: plan, output_schema: { type: object } }
      each:
        depends_on: plan
        for_each: tasks.plan.output.items
        prompt: '{{ index }} {{ item }} {{ inputs.note }}'
      empty: { depends_on: plan, for_each: tasks.plan.output.empty, prompt: unused }
      invalid: { depends_on: plan, for_each: tasks.plan.output.missing, prompt: unused }";
    let workflow = parse_workflow(yaml).input("note", "{% if");

    let session = try_start_workflow(&env, workflow).await.unwrap();
    let runs = wait_for_workflow(&session).await;

    let mut prompts = list_prompts(&provider);
    prompts.sort();
    assert_eq!(prompts, ["0 {{ 7 * 7 }} {% if", "1 b {% if", "plan"]);
    assert_eq!(runs["each"].output, Some(json!(["done", "done"])));
    assert_eq!(runs["empty"].output, Some(json!([])));
    assert_failed(&runs["invalid"], Code::InvalidSubagentSpec);
}

#[tokio::test]
async fn dependent_of_large_fan_out_records_only_results_in_its_prompt() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("done")).await;
    let yaml = "tasks:
      wide: { prompt: go, for_each: range(300) }
      next: { prompt: next, depends_on: wide }";

    let runs = run_workflow(&env, yaml).await;

    let detail = env
        .handle
        .detail(runs["next"].logical_run_id)
        .await
        .unwrap();
    assert_eq!(detail.upstream.len(), 258);
    assert_eq!(detail.prompt, provider.received()[300].user_texts()[0]);
    assert_contains(&detail.prompt, r#""wide:256" to "wide:299" are omitted"#);
}

#[tokio::test]
async fn render_limits_apply_to_total_of_all_items() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("done")).await;
    let expensive_prompt = "{{ item }} {{ 'x' * 99999999 ~ 'x' * 99999999 }}";
    let long_prompt = "x".repeat(100_000);
    let yaml = format!(
        "tasks:
      expensive: {{ for_each: range(50), prompt: \"{expensive_prompt}\" }}
      long: {{ for_each: range(20000), prompt: {long_prompt} }}"
    );

    let runs = run_workflow(&env, &yaml).await;

    assert_contains(
        get_error_message(&runs["expensive:49"]),
        "together exceed the limit of 10000000 steps",
    );
    assert_contains(get_error_message(&runs["long"]), "limit of 512 MiB");
    assert_eq!(provider.count(), 0);
}

#[tokio::test]
async fn numeric_items_keep_their_source_text() {
    let (env, _provider) =
        start_workflow_environment(|request| Reply::text(&request.user_texts()[0])).await;
    let yaml = "tasks: { a: { prompt: '{{ item }}', for_each: [3.9, 3.10, 007] } }";

    let runs = run_workflow(&env, yaml).await;

    assert_eq!(runs["a"].output, Some(json!(["3.9", "3.10", "007"])));
}
