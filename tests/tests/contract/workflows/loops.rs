//! The `repeat` key.

use depute::adapters::scripted::Reply;
use depute::{Code, Status};
use depute_tests::assertions::{
    assert_completed, assert_failed, assert_outcome, get_effective_model,
};
use depute_tests::wait::run_with_timeout;

use super::helpers::{
    list_prompts, reopen_and_resume_session, run_workflow, start_workflow,
    start_workflow_environment, wait_for_workflow,
};

#[tokio::test]
async fn loop_resumes_in_current_round() {
    let (mut env, provider) = start_workflow_environment(|request| match request.number {
        2 => Reply::text("interrupted").then_hang(),
        number => Reply::text(format!("draft {number}")),
    })
    .await;
    let yaml = "tasks:
      revise:
        prompt: round {{ round }} after {{ previous.summary if previous else 'nothing' }}
        repeat: { until: summary == 'draft 4', max: 3 }";
    let session = start_workflow(&env, yaml).await;
    run_with_timeout(provider.wait_for(2)).await;

    let session = reopen_and_resume_session(&mut env, session).await;
    let runs = wait_for_workflow(&session).await;

    assert_eq!(
        list_prompts(&provider),
        [
            "round 1 after nothing",
            "round 2 after draft 1",
            "round 2 after draft 1",
            "round 3 after draft 3"
        ]
    );
    runs.values().for_each(assert_completed);
    assert_eq!(runs.len(), 4);
    assert_eq!(runs["revise"].summary, "draft 4");
}

#[tokio::test]
async fn loop_reaching_max_rounds_is_partial_with_last_summary() {
    let (env, provider) =
        start_workflow_environment(|request| Reply::text(format!("draft {}", request.number)))
            .await;
    let yaml = "tasks:
      a: { prompt: go, repeat: { until: false, max: 2 } }
      b: { prompt: go, depends_on: a }";

    let runs = run_workflow(&env, yaml).await;

    assert_outcome(&runs["a"], Status::Partial, Some(Code::MaxRounds));
    assert_failed(&runs["b"], Code::DependencyFailed);
    assert_eq!(runs["a"].summary, "draft 2");
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn loop_has_no_effective_model_when_round_used_fallback() {
    let (env, _provider) = start_workflow_environment(|request| match request.model.as_str() {
        "m" => Reply::error(404, "no model"),
        _ => Reply::text("done"),
    })
    .await;
    let yaml =
        "tasks: { a: { prompt: go, fallback: acme/other, repeat: { until: true, max: 1 } } }";

    let runs = run_workflow(&env, yaml).await;

    assert_eq!(get_effective_model(&runs["a:0"]), Some("other"));
    assert_eq!(runs["a"].status, Status::Completed);
    assert_eq!(get_effective_model(&runs["a"]), None);
}
