//! `check`, `protected_paths`, `fail_if` and `require_outcome`.

use depute::adapters::scripted::Reply;
use depute::{Code, Evidence, Permissions, Retry, SessionSpec, Status, Task};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, assert_not_contains, assert_outcome,
    get_error_message,
};
use depute_tests::fakes::get_last_request;
use depute_tests::fixtures::tools::run_shell_in;
use depute_tests::wait::SessionExt;
use serde_json::json;

use crate::workflows::helpers::{
    create_repository, reopen_and_resume_session, reply_by_running_prompt, run_editing_workflow,
    run_workflow, start_editing_workflow, start_workflow_environment, wait_for_workflow,
};

#[tokio::test]
async fn unstated_outcome_is_partial_unless_task_requires_none() {
    let (env, provider) =
        start_workflow_environment(|_| Reply::text("Which file do you mean?").unmarked()).await;
    let yaml = "tasks: { a: { prompt: p }, b: { prompt: p, require_outcome: false } }";

    let runs = run_workflow(&env, yaml).await;

    assert_outcome(&runs["a"], Status::Partial, Some(Code::OutcomeUnstated));
    assert_eq!(
        (&*runs["a"].summary, runs["a"].evidence),
        ("Which file do you mean?", None)
    );
    assert_completed(&runs["b"]);
    assert_eq!(runs["b"].evidence, Some(Evidence::None));
    assert_eq!(provider.count(), 3);
}

#[tokio::test]
async fn failure_count_survives_restart_and_resume_runs_check_again() {
    let (mut env, provider) = start_workflow_environment(|request| match request.number {
        3 => Reply::text("Hanging.").then_hang(),
        _ => Reply::text("Done."),
    })
    .await;
    let yaml = "tasks: { a: { prompt: p, check: ['true', 'echo missing; test -f ok'] } }";
    let session = start_editing_workflow(&env, yaml).await;
    provider.wait_for(3).await;

    let session = reopen_and_resume_session(&mut env, session).await;
    let run = &wait_for_workflow(&session).await["a"];
    assert_failed(run, Code::CheckFailed);
    assert_contains(get_error_message(run), "ends with:\nmissing");
    assert_eq!((&*run.summary, provider.count()), ("Done.", 4));

    let run = session
        .resume_run_and_wait(run.logical_run_id, Retry::default())
        .await;
    assert_failed(&run, Code::CheckFailed);
    assert_eq!(provider.count(), 5);

    env.write_file("ok", "");
    let run = session
        .resume_run_and_wait(run.logical_run_id, Retry::default())
        .await;
    assert_completed(&run);
    assert_eq!((run.evidence, provider.count()), (Some(Evidence::Check), 5));
}

#[tokio::test]
async fn check_that_restart_interrupted_runs_again_without_request() {
    let (mut env, provider) = start_workflow_environment(|_| Reply::text("Done.")).await;
    let yaml = "tasks: { a: { prompt: p, check: 'test -f ok || sleep 60' } }";
    let session = start_editing_workflow(&env, yaml).await;
    let is_checking = |run: &depute::RunView| {
        run.activity
            .as_ref()
            .is_some_and(|text| text.starts_with("check "))
    };
    session
        .wait_until(session.id().to_run_id(1), is_checking)
        .await;
    env.reopen_store().await;
    env.write_file("ok", "");

    let session = reopen_and_resume_session(&mut env, session).await;

    assert_completed(&wait_for_workflow(&session).await["a"]);
    assert_eq!(provider.count(), 1);
}

#[tokio::test]
async fn child_reads_middle_of_long_check_output_by_handle() {
    let (env, provider) = start_workflow_environment(|request| match request.number {
        2 => Reply::call(
            "read_result",
            json!({"handle": "tool/0/1", "offset": 100_000}),
        ),
        _ => Reply::text("Done."),
    })
    .await;
    let yaml = "tasks:
      a:
        prompt: p
        limits: { max_checks: 2 }
        check: head -c 100000 <(yes); echo THE''CAUSE; head -c 100000 <(yes noise) >&2; false";

    assert_failed(
        &run_editing_workflow(&env, yaml).await["a"],
        Code::CheckFailed,
    );

    let follow_up = provider.received()[1].prompt();
    assert_contains(&follow_up, "handle \"tool/0/1\"");
    assert_not_contains(&follow_up, "THECAUSE");
    assert!(get_last_request(&provider).tool_results()[0].starts_with("THECAUSE\nnoise"));
}

#[tokio::test]
async fn protected_path_may_not_be_renamed_or_changed_by_check_but_ignored_files_may_appear() {
    let (env, provider) = start_workflow_environment(reply_by_running_prompt).await;
    env.write_file("tests/a.py", "a\n");
    env.write_file(".gitignore", "__pycache__\n");
    create_repository(&env);
    let yaml = r#"
defaults: { isolation: worktree, protected_paths: tests/**, limits: { max_checks: 2 } }
tasks:
  cache: { prompt: echo ok, check: mkdir tests/__pycache__ && touch tests/__pycache__/a.pyc }
  rename: { prompt: git mv tests/a.py a.py && git -c user.name=t -c user.email=t@t commit -qm x }
  restore: { prompt: "echo b > tests/a.py\necho a > tests/a.py" }
  indirect: { prompt: echo 'rm -f tests/a.py' > run.sh, check: sh run.sh }"#;

    let runs = run_editing_workflow(&env, yaml).await;

    assert_completed(&runs["cache"]);
    assert_completed(&runs["restore"]);
    for key in ["rename", "indirect"] {
        assert_failed(&runs[key], Code::CheckFailed);
        assert_contains(get_error_message(&runs[key]), "tests/a.py");
    }
    assert_contains(&provider.received()[0].system(), "tests/**");

    let branch = &runs["indirect"].artifacts[0].path;
    let script = run_shell_in(&env.workspace, &format!("git show {branch}:run.sh"));
    assert_contains(&script, "rm -f");
}

#[tokio::test]
async fn retry_in_workspace_keeps_baseline_of_first_attempt() {
    let (env, _provider) = start_workflow_environment(reply_by_running_prompt).await;
    env.write_file("spec.txt", "strict\n");
    let yaml = "tasks:
      a: { prompt: echo lax > spec.txt, protected_paths: spec.txt, limits: { max_checks: 1 } }";
    let session = start_editing_workflow(&env, yaml).await;
    assert_failed(&wait_for_workflow(&session).await["a"], Code::CheckFailed);

    session.retry_all(Retry::default()).await.unwrap();

    assert_failed(&wait_for_workflow(&session).await["a"], Code::CheckFailed);
}

#[tokio::test]
async fn true_fail_if_fails_run_and_keeps_its_result() {
    let (env, provider) = start_workflow_environment(|_| Reply::text(r#"{"bugs": 2}"#)).await;
    let yaml = "
inputs: { limit: 1 }
tasks:
  strict: { prompt: p, output_schema: { type: object }, fail_if: output.bugs > inputs.limit }
  plain: { prompt: p, fail_if: \"'none' in output\" }
  verdict:
    depends_on: [strict, plain]
    join: settled
    template: '{{ tasks.strict.output.bugs }} bugs in {{ tasks.plain.output }}'
    fail_if: tasks.strict.status != 'completed'";
    let session = start_editing_workflow(&env, yaml).await;
    wait_for_workflow(&session).await;

    session.resume_all(Retry::default()).await.unwrap();
    let runs = wait_for_workflow(&session).await;

    assert_failed(&runs["strict"], Code::AssertionFailed);
    assert_eq!(runs["strict"].output, Some(json!({"bugs": 2})));
    assert_completed(&runs["plain"]);
    assert_failed(&runs["verdict"], Code::AssertionFailed);
    assert_eq!(runs["verdict"].summary, r#"2 bugs in {"bugs": 2}"#);
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn report_in_last_tool_turn_survives_restart() {
    let (mut env, provider) = start_workflow_environment(|request| match request.number {
        1 => Reply::call("glob", json!({"pattern": "*"})).saying("Three findings."),
        2 => Reply::text("").then_hang(),
        _ => Reply::text(request.format_marker("completed").unwrap()),
    })
    .await;
    let session = start_editing_workflow(&env, "tasks: { a: { prompt: p } }").await;
    provider.wait_for(2).await;

    let session = reopen_and_resume_session(&mut env, session).await;

    let run = &wait_for_workflow(&session).await["a"];
    assert_completed(run);
    assert_eq!(run.summary, "Three findings.");
}

#[tokio::test]
async fn denied_write_is_partial_until_file_is_written_by_any_means() {
    let (env, _provider) = start_workflow_environment(|request| {
        let path = request.user_texts().remove(0);
        match request.turn() {
            1 => Reply::call("write_file", json!({"path": path, "content": "x"})),
            4 if path == "by-resume" => {
                Reply::call("write_file", json!({"path": path, "content": "x"}))
            }
            2 if path == "by-shell" => Reply::call("shell", json!({"command": "touch by-shell"})),
            _ => Reply::text("Written."),
        }
    })
    .await;
    let session = env
        .create_session_with(|spec| spec.allow = vec!["shell".into()])
        .await;
    assert_completed(&session.run_task(Task::new("by-shell")).await);

    let run = session.run_task(Task::new("by-resume")).await;
    assert_outcome(&run, Status::Partial, None);

    let allow_edits = |spec: &mut SessionSpec| spec.permissions = Some(Permissions::Edit);
    let session = env.handle.attach(session.id(), allow_edits).await.unwrap();
    assert_completed(
        &session
            .resume_run_and_wait(run.logical_run_id, Retry::default())
            .await,
    );
    assert!(env.has_file("by-resume"));
}

#[tokio::test]
async fn later_success_hides_no_failure_of_command() {
    let (env, _provider) = start_workflow_environment(reply_by_running_prompt).await;
    create_repository(&env);
    let yaml = r#"
defaults: { limits: { max_checks: 1 } }
tasks:
  lines: { prompt: echo ok, check: "false\ntrue" }
  pipeline: { prompt: echo ok, check: false | tail -1 }
  command: { run: false; true }
  setup: { isolation: worktree, setup: false | cat, run: "true" }
  tolerated: { prompt: false; echo ok, check: false || true }"#;

    let runs = run_editing_workflow(&env, yaml).await;

    assert_failed(&runs["lines"], Code::CheckFailed);
    assert_failed(&runs["pipeline"], Code::CheckFailed);
    assert_failed(&runs["command"], Code::CommandFailed);
    assert_failed(&runs["setup"], Code::CommandFailed);
    assert_completed(&runs["tolerated"]);
    assert_eq!(runs["tolerated"].summary, "ok");
}
