//! `best_of`.

use depute::adapters::scripted::{Received, Reply};
use depute::{Code, Evidence, Retry, Status};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, assert_not_contains,
};
use depute_tests::fakes::get_last_request;
use depute_tests::wait::SessionExt;
use serde_json::json;

use crate::workflows::helpers::{
    create_repository, reply_by_running_prompt, run_editing_workflow, start_editing_workflow,
    start_workflow_environment, wait_for_workflow,
};

/// Builds a workflow in which each of `routes` writes its model's name, reversed, to one file.
/// The check fails for the model `bad`.
fn build_workflow(routes: &str) -> String {
    format!(
        "tasks:
  build:
    model: acme/broken-judge
    best_of: [{routes}]
    prompt: echo MODEL | rev > out.txt; echo written
    check: '! grep dab out.txt'
    limits: {{ max_checks: 1 }}
  result: {{ depends_on: build, run: cat out.txt }}"
    )
}

fn reply_as_candidate_or_judge(request: &Received) -> Reply {
    match &*request.model {
        "broken-judge" => Reply::error(400, "broken"),
        "judge" => Reply::text(r#"{"winner": 3, "reason": "Shorter."}"#),
        _ => reply_by_running_prompt(request),
    }
}

#[tokio::test]
async fn resume_repeats_only_judging_and_only_winner_flows_on() {
    let (env, provider) = start_workflow_environment(reply_as_candidate_or_judge).await;
    create_repository(&env);
    let yaml = build_workflow("acme/first, acme/bad, acme/third");
    let session = start_editing_workflow(&env, &yaml).await;
    assert_failed(
        &wait_for_workflow(&session).await["build"],
        Code::DependencyFailed,
    );
    let request_count = provider.count();

    session.resume_all(Retry::on("acme/judge")).await.unwrap();
    let runs = wait_for_workflow(&session).await;

    assert_eq!(provider.count(), request_count + 1);
    let request = get_last_request(&provider);
    assert!(request.tools().is_empty());
    for diff_line in ["+tsrif", "+driht"] {
        assert_contains(&request.prompt(), diff_line);
    }
    for hidden_text in ["acme", "third", "+dab"] {
        assert_not_contains(&request.prompt(), hidden_text);
    }

    let expected_output = json!({"winner": "acme/third", "value": "written", "reason": "Shorter."});
    assert_eq!(runs["build"].output, Some(expected_output));
    assert_eq!(runs["build"].evidence, Some(Evidence::Check));
    assert_eq!(runs["result"].summary, "driht");
    assert_contains(&runs["build:1"].warnings[0].message, "CHECK_FAILED");
    assert_eq!(session.wait_for_all_runs().await.status, Status::Completed);
}

#[tokio::test]
async fn lone_survivor_wins_without_judge_and_no_survivor_fails() {
    let (env, provider) = start_workflow_environment(reply_as_candidate_or_judge).await;
    create_repository(&env);

    let runs = run_editing_workflow(&env, &build_workflow("acme/bad, acme/second")).await;
    assert_completed(&runs["build"]);
    assert_eq!((&*runs["result"].summary, provider.count()), ("dnoces", 4));

    let runs = run_editing_workflow(&env, &build_workflow("acme/bad, acme/bad")).await;
    assert_failed(&runs["build"], Code::DependencyFailed);
    assert_failed(&runs["build:0"], Code::CheckFailed);
}
