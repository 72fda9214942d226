//! The `when` and `join` keys.

use depute::adapters::scripted::{Gate, Reply};
use depute::{Code, Retry, Status};
use depute_tests::assertions::{assert_completed, assert_failed};
use depute_tests::wait::{SessionExt, run_with_timeout};

use super::helpers::{
    RunsByKey, list_prompts, reopen_and_resume_session, run_workflow, start_workflow,
    start_workflow_environment, wait_for_workflow,
};

fn list_keys_with_status(runs: &RunsByKey, status: Status) -> Vec<&str> {
    runs.iter()
        .filter(|(_, run)| run.status == status)
        .map(|(key, _)| key.as_str())
        .collect()
}

#[tokio::test]
async fn join_rules_apply_to_skipped_branch_with_or_without_restart() {
    let yaml = "defaults: { prompt: go }\ntasks:
      root:
      left: { depends_on: root, when: tasks.root.summary == 'left' }
      right: { depends_on: root, when: tasks.root.summary == 'right', model: acme/slow }
      after_left: { depends_on: left, join: any }
      all: { depends_on: [left, right] }
      any: { depends_on: [left, right], join: any }
      settled: { depends_on: left, join: settled, prompt: 'left was {{ tasks.left.status }}' }";

    for should_restart in [false, true] {
        let gate = Gate::new();
        let provider_gate = gate.clone();
        let (mut env, provider) =
            start_workflow_environment(move |request| match request.model.as_str() {
                "slow" => Reply::text("slow").hold(&provider_gate),
                _ => Reply::text("right"),
            })
            .await;
        let mut session = start_workflow(&env, yaml).await;
        run_with_timeout(provider.wait_for(3)).await;
        if should_restart {
            session = reopen_and_resume_session(&mut env, session).await;
        }

        gate.open();
        let runs = wait_for_workflow(&session).await;

        assert_eq!(
            list_keys_with_status(&runs, Status::Skipped),
            ["after_left", "all", "left"]
        );
        assert_eq!(
            list_keys_with_status(&runs, Status::Completed),
            ["any", "right", "root", "settled"]
        );
        assert!(list_prompts(&provider).contains(&"left was skipped".to_owned()));
        let summary = env.handle.get_summary(session.id()).await.unwrap();
        assert_eq!(summary.status, Status::Completed);
    }
}

#[tokio::test]
async fn join_rules_apply_to_failed_branch() {
    let (env, _provider) = start_workflow_environment(|request| match request.model.as_str() {
        "bad" => Reply::error(400, "no"),
        _ => Reply::text("ok"),
    })
    .await;
    let yaml = "defaults: { prompt: go }\ntasks:
      good:
      bad: { model: acme/bad }
      all: { depends_on: [good, bad] }
      any: { depends_on: [good, bad], join: any }
      none: { depends_on: bad, join: any }
      settled: { depends_on: bad, join: settled }";

    let runs = run_workflow(&env, yaml).await;

    assert_completed(&runs["any"]);
    assert_completed(&runs["settled"]);
    assert_failed(&runs["all"], Code::DependencyFailed);
    assert_failed(&runs["none"], Code::DependencyFailed);
}

#[tokio::test]
async fn join_does_not_proceed_without_interrupted_dependency() {
    let (mut env, provider) = start_workflow_environment(|request| match request.number {
        1 => Reply::text("interrupted").then_hang(),
        _ => Reply::text("done"),
    })
    .await;
    let yaml = "tasks:
      slow: { prompt: slow }
      gate: { prompt: gate, approval: Go? }
      any: { depends_on: [slow, gate], join: any, prompt: 'any {{ tasks.slow.status }}' }
      settled: { depends_on: any, join: settled, prompt: 'settled {{ tasks.any.status }}' }";
    let session_id = start_workflow(&env, yaml).await.id();
    run_with_timeout(provider.wait_for(1)).await;
    env.reopen_store().await;

    let session = env.handle.find(session_id).await.unwrap();
    let request = session
        .wait_for_approval_request(session_id.to_run_id(2))
        .await;
    session.answer(request.id, true).await.unwrap();
    let runs = wait_for_workflow(&session).await;
    assert_failed(&runs["settled"], Code::DependencyFailed);

    session.resume_all(Retry::default()).await.unwrap();
    let runs = wait_for_workflow(&session).await;
    runs.values().for_each(assert_completed);
    assert_eq!(
        list_prompts(&provider),
        ["slow", "gate", "slow", "any completed", "settled completed"]
    );
}

#[tokio::test]
async fn result_arriving_after_dependant_completed_has_warning() {
    let (env, _provider) = start_workflow_environment(|request| match request.number {
        1 => Reply::error(400, "Not now."),
        _ => Reply::text("Done."),
    })
    .await;
    let yaml = "defaults: { prompt: go }\ntasks:
      search: {}
      report: { depends_on: search, join: settled }";
    let session = start_workflow(&env, yaml).await;
    assert_eq!(wait_for_workflow(&session).await["search"].warnings, []);

    session.resume_all(Retry::default()).await.unwrap();
    let runs = wait_for_workflow(&session).await;

    let warning = &runs["search"].warnings[0];
    assert_eq!(warning.code, "RESULT_CAME_LATE");
    assert!(warning.message.starts_with("report had"), "{warning:?}");
}
