//! The `approval` key.

use std::time::Duration;

use depute::adapters::scripted::Reply;
use depute::{Approver, Code, Phase, Request, Retry, Status, Task, async_trait};
use depute_tests::assertions::{assert_completed, assert_failed, assert_outcome, get_error_code};
use depute_tests::fakes::RecordingApprover;
use depute_tests::fixtures::build_task;
use depute_tests::wait::SessionExt;

use super::helpers::{
    list_prompts, reopen_and_resume_session, start_workflow, start_workflow_environment,
    wait_for_workflow,
};

#[tokio::test]
async fn approval_gate_survives_restart_and_blocks_run_until_approved() {
    let (mut env, provider) = start_workflow_environment(|_| Reply::text("the plan")).await;
    let yaml = "tasks:
      plan: { prompt: plan }
      spend: { depends_on: plan, prompt: spend, approval: 'Execute {{ tasks.plan.summary }}?' }";
    let session = start_workflow(&env, yaml).await;
    let run_id = session.id().to_run_id(2);
    let original_request = session.wait_for_approval_request(run_id).await;

    let session = reopen_and_resume_session(&mut env, session).await;
    let run = session
        .wait_until(run_id, |run| !run.pending_requests.is_empty())
        .await;
    let request = &run.pending_requests[0];
    assert_eq!(run.phase, Phase::Queued);
    assert_eq!(request.summary, "Execute the plan?");
    assert_eq!(request.summary, original_request.summary);
    assert_eq!(provider.count(), 1);

    session.answer(request.id, false).await.unwrap();
    let runs = wait_for_workflow(&session).await;
    assert_eq!(get_error_code(&runs["spend"]), Some(Code::ApprovalDenied));

    session.resume_all(Retry::default()).await.unwrap();
    let reissued_request = session.wait_for_approval_request(run_id).await;
    session.answer(reissued_request.id, true).await.unwrap();
    assert_completed(&wait_for_workflow(&session).await["spend"]);
    assert_eq!(list_prompts(&provider), ["plan", "spend"]);
}

/// Approves the request `Approve?`, never resolves `Hang?`, and denies all others.
struct ScriptedApprover;

#[async_trait]
impl Approver for ScriptedApprover {
    async fn approve(&self, request: &Request) -> bool {
        match request.summary.as_str() {
            "Approve?" => true,
            "Hang?" => std::future::pending().await,
            _ => false,
        }
    }
}

#[tokio::test]
async fn host_approver_resolves_gates_unless_resolved_by_id_first() {
    let (mut env, _provider) = start_workflow_environment(|_| Reply::text("done")).await;
    env.set_approver(ScriptedApprover);
    let yaml = "defaults: { prompt: go }\ntasks:
      a: { approval: Hang? }
      b: { approval: Approve? }
      c: { approval: Deny? }";
    let session = start_workflow(&env, yaml).await;

    let request = session
        .wait_for_approval_request(session.id().to_run_id(1))
        .await;
    session.answer(request.id, true).await.unwrap();
    let runs = wait_for_workflow(&session).await;

    assert_eq!(runs["a"].status, Status::Completed);
    assert_eq!(runs["b"].status, Status::Completed);
    assert_outcome(&runs["c"], Status::Cancelled, Some(Code::ApprovalDenied));
}

#[tokio::test]
async fn approver_receives_gates_that_were_pending_before_it_was_set() {
    for should_reopen in [true, false] {
        let (mut env, _provider) = start_workflow_environment(|_| Reply::text("done")).await;
        let session = env.create_session().await;
        let standalone_task = Task {
            approval: Some("Continue?".into()),
            ..build_task("Go.")
        };
        let workflow_task = standalone_task.clone().key("w", "a");
        session
            .spawn([standalone_task, workflow_task])
            .await
            .unwrap();
        if should_reopen {
            env.reopen_store().await;
        }
        let approver = RecordingApprover::new(|_| true);
        env.set_approver(approver.clone());

        let session = env.attach_session(session.id()).await;

        assert_eq!(session.wait_for_all_runs().await.status, Status::Completed);
        assert_eq!(approver.requests().len(), 2);
    }
}

#[tokio::test]
async fn dependency_deadlines_behind_gate_survive_restart() {
    let (mut env, _provider) = start_workflow_environment(|_| Reply::text("done")).await;
    let session = env.create_session().await;
    let gated_task = Task {
        approval: Some("Continue?".into()),
        ..build_task("Go.").key("w", "gate")
    };
    let mut dependent = build_task("Go.").key("w", "next").after(["gate"]);
    dependent.limits.dependency_timeout = Some(Duration::from_secs(1).into());
    let run_ids = session.spawn([gated_task, dependent]).await.unwrap();

    env.reopen_store().await;
    let session = env.attach_session(session.id()).await;

    let run = session.wait_for_run(run_ids[1]).await;
    assert_failed(&run, Code::DependencyTimeout);
}
