//! Groups of `tasks`.

use std::sync::atomic::{AtomicBool, Ordering};

use depute::adapters::scripted::Reply;
use depute::{Code, Evidence, Retry, Status, Task};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, assert_not_contains, assert_outcome,
};
use depute_tests::fakes::RecordingApprover;
use depute_tests::wait::SessionExt;
use serde_json::json;

use crate::workflows::helpers::{
    list_prompts, reopen_and_resume_session, run_editing_workflow, run_workflow, start_workflow,
    start_workflow_environment, wait_for_workflow,
};

const POLISH_WORKFLOW: &str = "
tasks:
  plan: { template: the plan }
  polish:
    depends_on: plan
    repeat: { until: tasks.review.output.ok and tasks.fix.status == 'completed', max: 3 }
    tasks:
      review:
        model: acme/reviewer
        depends_on: fix
        prompt: Review {{ round }} of {{ tasks.fix.summary }} for {{ tasks.plan.summary }}
        output_schema: { type: object }
      fix: { prompt: 'Fix {{ round }}' }
  report: { depends_on: polish, template: '{{ tasks.polish.output | tojson }}' }";

fn reply_to_polish(prompt: &str) -> Reply {
    match prompt.strip_prefix("Fix ") {
        Some(remainder) => Reply::text(format!("patch-{}", &remainder[..1])),
        None => Reply::text(json!({"ok": prompt.starts_with("Review 2")}).to_string()),
    }
}

#[tokio::test]
async fn rounds_of_group_follow_each_other_and_resume_in_place() {
    let (mut env, provider) = start_workflow_environment(|request| match request.number {
        3 => Reply::text("Hanging.").then_hang(),
        _ => reply_to_polish(&request.prompt()),
    })
    .await;
    let session = start_workflow(&env, POLISH_WORKFLOW).await;
    provider.wait_for(3).await;

    let session = reopen_and_resume_session(&mut env, session).await;
    let runs = wait_for_workflow(&session).await;

    assert_eq!(
        list_prompts(&provider),
        [
            "Fix 1",
            "Review 1 of patch-1 for the plan",
            "Fix 2",
            "Fix 2",
            "Review 2 of patch-2 for the plan"
        ]
    );
    let requests = provider.received();
    assert_contains(&requests[3].prompt(), r#"{"ok":false}"#);
    assert_contains(&requests[3].prompt(), "the plan");
    assert_not_contains(&requests[4].prompt(), r#"{"ok":false}"#);
    assert_eq!(requests[4].model, "reviewer");

    assert_eq!(runs["polish:1:review"].depends_on, ["polish:1:fix"]);
    assert_eq!(runs["polish"].evidence, Some(Evidence::Schema));
    assert_eq!(runs["report"].summary, r#"{"ok":true}"#);
    assert!(runs.values().all(|run| run.status == Status::Completed));
}

#[tokio::test]
async fn nested_groups_see_innermost_item_and_merge_their_final_tasks() {
    let (env, _provider) = start_workflow_environment(|_| Reply::text("unused")).await;
    let yaml = "
tasks:
  outer:
    for_each: [[a, b], [c]]
    tasks:
      first: { template: 'n{{ index }}' }
      skipped: { when: 'false', template: x }
      inner:
        depends_on: first
        for_each: item
        tasks:
          leaf: { template: '{{ tasks.first.summary }}{{ item }}' }";

    let runs = run_workflow(&env, yaml).await;

    let expected_output = json!([
        {"skipped": null, "inner": ["n0a", "n0b"]},
        {"skipped": null, "inner": ["n1c"]},
    ]);
    assert_eq!(runs["outer"].output, Some(expected_output));
    assert_eq!(runs["outer:0:inner:1:leaf"].summary, "n0b");
}

#[tokio::test]
async fn retry_of_failed_member_continues_its_group_and_changes_no_other_route() {
    let is_broken = AtomicBool::new(true);
    let (env, provider) = start_workflow_environment(move |request| {
        if is_broken.swap(false, Ordering::SeqCst) {
            Reply::error(400, "broken")
        } else {
            Reply::text(&request.model)
        }
    })
    .await;
    let session = env.create_session().await;
    let group = Task::from_members([
        ("a", Task::new("A")),
        ("b", Task::new("B").model("acme/own").after(["a"])),
    ]);
    session
        .run_tasks([
            group.key("w", "g"),
            Task::new("C").key("w", "c").after(["g"]),
        ])
        .await;
    assert_failed(
        &wait_for_workflow(&session).await["g"],
        Code::DependencyFailed,
    );

    session.retry_all(Retry::on("acme/new")).await.unwrap();
    let runs = wait_for_workflow(&session).await;

    assert_eq!(
        ["g:a", "g:b", "g", "c"].map(|key| &*runs[key].summary),
        ["new", "own", "own", "m"]
    );
    assert_eq!(provider.count(), 4);
}

#[tokio::test]
async fn cancelled_group_ends_its_members() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("Hanging.").then_hang()).await;
    let session = start_workflow(&env, POLISH_WORKFLOW).await;
    provider.wait_for(1).await;

    session.cancel(session.id().to_run_id(2)).await.unwrap();

    let runs = wait_for_workflow(&session).await;
    for key in ["polish", "polish:0", "polish:0:fix", "polish:0:review"] {
        assert_outcome(&runs[key], Status::Cancelled, Some(Code::Cancelled));
    }
}

#[tokio::test]
async fn gate_of_member_survives_restart() {
    let (mut env, _provider) = start_workflow_environment(|_| Reply::text("Done.")).await;
    let yaml = "tasks:
      g: { tasks: { a: { prompt: p, approval: Go? } } }
      after: { depends_on: g, template: '{{ tasks.g.summary }}' }";
    let session = start_workflow(&env, yaml).await;
    session
        .wait_for_approval_request(session.id().to_run_id(3))
        .await;

    env.reopen_store().await;
    env.set_approver(RecordingApprover::new(|_| true));
    let runs = wait_for_workflow(&env.attach_session(session.id()).await).await;

    assert_completed(&runs["g"]);
    assert_eq!(runs["after"].summary, "Done.");
}

#[tokio::test]
async fn skipped_final_task_hides_neither_failure_nor_unverified_work() {
    let (env, _provider) = start_workflow_environment(|_| Reply::text("Done.")).await;
    let yaml = "
tasks:
  unhandled:
    tasks:
      test: { run: 'false' }
      fix: { depends_on: test, join: settled, when: tasks.test.status == 'timed_out', prompt: p }
  handled:
    tasks:
      test: { run: 'false' }
      fix: { depends_on: test, join: settled, prompt: p }
  unchecked:
    tasks:
      build: { prompt: p }
      test: { depends_on: build, when: 'false', run: 'true' }
      lint: { run: 'true' }
  checked:
    tasks:
      build: { prompt: p }
      test: { depends_on: build, run: 'true' }
      fix: { depends_on: [build, test], when: 'false', prompt: p }";

    let runs = run_editing_workflow(&env, yaml).await;

    assert_failed(&runs["unhandled"], Code::DependencyFailed);
    assert_eq!(
        ["handled", "unchecked", "checked"].map(|key| runs[key].evidence),
        [Evidence::Statement, Evidence::Statement, Evidence::Check].map(Some)
    );
}
