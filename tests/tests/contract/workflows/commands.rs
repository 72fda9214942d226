//! `run` tasks, and the permissions of a task's commands.

use depute::adapters::scripted::Reply;
use depute::{
    Caller, Code, CommandApproval, Delegation, Evidence, Permissions, Retry, Task, TaskKind,
};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, get_error_message,
};
use depute_tests::fakes::RecordingApprover;
use depute_tests::fixtures::TestEnvironment;
use depute_tests::wait::{SessionExt, run_with_timeout};
use serde_json::json;

use crate::workflows::helpers::{
    list_prompts, reopen_and_resume_session, run_editing_workflow, start_editing_workflow,
    start_workflow_environment, start_workflow_with, wait_for_workflow,
};

#[tokio::test]
async fn command_needs_no_route_and_gets_values_only_as_data() {
    let env = TestEnvironment::new("").await;
    let yaml = r#"
inputs: { text: "$(touch injected); 'a'" }
tasks:
  echo:
    run: echo "$TEXT"; cat >&2
    env: { TEXT: "{{ inputs.text }}" }
    stdin: "{{ inputs.text | upper }}"
  json: { run: "echo noise >&2; echo '[1, 2]'", output_schema: { type: array } }
  each: { depends_on: json, for_each: tasks.json.output, run: echo $N, env: { N: "{{ item }}" } }
  invalid: { run: echo text, output_schema: { type: array } }
  exit: { run: echo reason; exit 3 }
  slow: { run: echo early; sleep 60, limits: { tool_timeout: 1s } }
  large: { depends_on: json, run: "true", env: { BODY: "{{ tasks.json.status * 25000 }}" } }
  unread: { depends_on: json, run: "true", stdin: "{{ tasks.json.status * 25000 }}" }
  outside: { run: touch ../outside }
  reader: { run: touch inside, permissions: read-only }"#;

    let runs = run_editing_workflow(&env, yaml).await;

    let expected_output = json!({
        "exit_code": 0,
        "stdout": "$(touch injected); 'a'\n",
        "stderr": "$(TOUCH INJECTED); 'A'",
    });
    assert_eq!(runs["echo"].output, Some(expected_output));
    assert_eq!(
        (runs["echo"].kind, runs["echo"].evidence),
        (TaskKind::Run, Some(Evidence::Check))
    );
    assert_eq!(
        (&*runs["each"].summary, runs["each"].evidence),
        ("1\n\n2", Some(Evidence::Check))
    );
    assert_failed(&runs["invalid"], Code::InvalidOutput);
    assert_completed(&runs["unread"]);

    for key in ["exit", "slow", "outside", "reader"] {
        assert_failed(&runs[key], Code::CommandFailed);
    }
    assert_eq!(runs["exit"].output.as_ref().unwrap()["exit_code"], 3);
    assert_eq!(
        (&*runs["exit"].summary, &*runs["slow"].summary),
        ("reason", "early")
    );
    for expected_text in ["BODY has 225000 bytes", "`stdin`"] {
        assert_contains(get_error_message(&runs["large"]), expected_text);
    }
    assert!(
        ["injected", "../outside", "inside"]
            .iter()
            .all(|path| !env.has_file(path))
    );
}

#[tokio::test]
async fn resume_repeats_only_idempotent_command_and_retry_repeats_any() {
    for (is_idempotent, is_interrupted) in
        [(false, false), (false, true), (true, false), (true, true)]
    {
        let mut env = TestEnvironment::new("").await;
        let failure = if is_interrupted { "sleep 60" } else { "false" };
        let yaml = format!(
            "tasks: {{ a: {{ run: 'echo x >> log; test -f ok || {failure}', idempotent: {is_idempotent} }} }}"
        );
        let session = start_editing_workflow(&env, &yaml).await;
        if is_interrupted {
            run_with_timeout(async {
                while env.read_file("log").is_none_or(|text| text.is_empty()) {
                    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
                }
            })
            .await;
        } else {
            wait_for_workflow(&session).await;
        }
        env.reopen_store().await;
        env.write_file("ok", "");

        let session = reopen_and_resume_session(&mut env, session).await;
        if !is_idempotent {
            let code = if is_interrupted {
                Code::Interrupted
            } else {
                Code::CommandFailed
            };
            assert_failed(&wait_for_workflow(&session).await["a"], code);
            assert_eq!(env.read_file("log").unwrap(), "x\n");
            session.retry_all(Retry::on("acme/ignored")).await.unwrap();
        }

        assert_completed(&wait_for_workflow(&session).await["a"]);
        assert_eq!(env.read_file("log").unwrap(), "x\nx\n");
    }
}

const GATED_WORKFLOW: &str = "tasks:
  a: { prompt: p, check: test -d . }
  b:
    depends_on: a
    join: settled
    tasks:
      c: { run: touch $NAME, env: { NAME: made } }";

#[tokio::test]
async fn file_is_refused_with_line_if_its_commands_cannot_be_approved() {
    let (env, provider) = start_workflow_environment(|_| Reply::text("Done.")).await;

    for (permissions, expected_flag) in [
        (Permissions::Ask, "--allow shell"),
        (Permissions::ReadOnly, "--permissions edit"),
    ] {
        let error = start_workflow_with(&env, permissions, GATED_WORKFLOW)
            .await
            .err()
            .unwrap();
        for expected_text in ["w.yaml:2: ", "w.yaml:7: ", expected_flag] {
            assert_contains(&error.message, expected_text);
        }
    }
    assert_eq!(provider.count(), 0);
    assert!(!env.has_stored_sessions().await);
}

#[tokio::test]
async fn commands_of_file_are_approved_once_before_anything_starts() {
    let (mut env, provider) = start_workflow_environment(|_| Reply::text("Done.")).await;
    env.set_approver(RecordingApprover::new(|_| false));
    let session = start_workflow_with(&env, Permissions::Ask, GATED_WORKFLOW)
        .await
        .unwrap();
    assert_failed(
        &wait_for_workflow(&session).await["b"],
        Code::DependencyFailed,
    );
    assert_eq!((provider.count(), env.has_file("made")), (0, false));

    env.reopen_store().await;
    let approver = RecordingApprover::new(|_| true);
    env.set_approver(approver.clone());
    let session = env.attach_session(session.id()).await;
    session.resume_all(Retry::default()).await.unwrap();

    assert_completed(&wait_for_workflow(&session).await["b"]);
    assert!(env.has_file("made"));
    assert_eq!(provider.received()[0].prompt(), "p");
    let details: Vec<_> = approver
        .requests()
        .into_iter()
        .map(|request| request.detail)
        .collect();
    assert_eq!(
        details,
        [
            "Allow this workflow's commands?\ncheck: test -d .\nrun: touch $NAME\n    # with NAME=\"made\""
        ]
    );
}

#[tokio::test]
async fn command_of_parent_model_is_asked_about_and_granted_one_is_not() {
    let (mut env, _provider) = start_workflow_environment(|_| Reply::text("Done.")).await;
    let approver = RecordingApprover::new(|request| request.summary != "touch denied");
    env.set_approver(approver.clone());
    let session = env.create_session().await;
    let delegation = Delegation::new(session.clone());
    let spawn_task = async |task| {
        run_with_timeout(delegation.call("spawn_subagents", json!({"tasks": [task]})))
            .await
            .text
    };

    let reply = spawn_task(json!({"prompt": "p", "check": "true"})).await;
    assert_contains(&reply, r#""evidence":"check""#);
    assert_contains(
        &spawn_task(json!({"run": "touch denied"})).await,
        "APPROVAL_DENIED",
    );
    let reply = spawn_task(json!({"run": "true", "command_approval": "granted"})).await;
    assert_contains(&reply, "no task key");

    let task = Task {
        command_approval: CommandApproval::Granted,
        ..Task::from_command("touch granted")
    };
    assert_completed(&session.run_task(task).await);

    let tools: Vec<_> = approver
        .requests()
        .into_iter()
        .map(|request| request.tool.unwrap())
        .collect();
    assert_eq!(tools, ["shell", "shell"]);
    assert_eq!(
        (env.has_file("denied"), env.has_file("granted")),
        (false, true)
    );
}

#[tokio::test]
async fn parent_model_gets_no_command_in_session_without_shell() {
    let env = TestEnvironment::new("").await;
    let session = env
        .create_session_with(|spec| {
            spec.permissions = Some(Permissions::Edit);
            spec.tools = Some(vec!["read_file".into()]);
        })
        .await;

    let reply = Delegation::new(session)
        .call("spawn_subagents", json!({"run": "touch made"}))
        .await;

    assert_contains(&reply.text, "CAPABILITY_UNAVAILABLE");
}

#[tokio::test]
async fn parent_model_cannot_repeat_command_that_user_approved() {
    let (mut env, _provider) = start_workflow_environment(|_| Reply::text("Done.")).await;
    env.set_approver(RecordingApprover::new(|_| true));
    let yaml =
        "tasks: { a: { run: 'echo x >> log; false' }, g: { tasks: { b: { run: 'false' } } } }";
    let session = start_workflow_with(&env, Permissions::Ask, yaml)
        .await
        .unwrap();
    let runs = wait_for_workflow(&session).await;
    let delegation = Delegation::new(session);

    for key in ["a", "g", "g:b"] {
        let arguments = json!({"logical_run_id": runs[key].logical_run_id});
        let reply = run_with_timeout(delegation.call("spawn_subagents", arguments)).await;
        assert_contains(&reply.text, "only the user may repeat it");
    }
    assert_eq!(env.read_file("log").unwrap(), "x\n");
}

#[tokio::test]
async fn parent_model_runs_group_and_report_and_each_command_is_asked_about() {
    let (mut env, provider) = start_workflow_environment(|_| Reply::text("Fixed.")).await;
    let approver = RecordingApprover::new(|_| true);
    env.set_approver(approver.clone());
    let delegation = Delegation::new(env.create_session().await);
    let arguments = json!({"workflow_id": "w", "tasks": [
        {
            "task_key": "polish",
            "repeat": {"until": "tasks.count.summary | int == 2", "max": 3},
            "tasks": [
                {"task_key": "fix", "prompt": "Fix {{ round }}"},
                {"task_key": "count", "depends_on": "fix", "run": "echo >> log; wc -l < log"},
            ],
        },
        {"depends_on": ["polish"], "template": "{{ tasks.polish.summary | trim }} rounds"},
    ]});

    let reply = run_with_timeout(delegation.call("spawn_subagents", arguments)).await;

    assert_contains(&reply.text, r#""summary":"2 rounds""#);
    assert_eq!(list_prompts(&provider), ["Fix {{ round }}"; 2]);
    let tools: Vec<_> = approver
        .requests()
        .into_iter()
        .map(|request| request.tool)
        .collect();
    assert_eq!(tools, vec![Some("shell".to_owned()); 2]);
}

#[tokio::test]
async fn members_of_read_only_parent_are_read_only() {
    let env = TestEnvironment::new("").await;
    let session = env.create_session_with_permissions(Permissions::Edit).await;
    let delegation = Delegation::new(session).for_caller(Caller {
        read_only: true,
        ..Caller::default()
    });
    let group = json!({"tasks": [
        {"task_key": "write", "run": "touch made"},
        {"task_key": "note", "template": "text"},
    ]});

    let reply =
        run_with_timeout(delegation.call("spawn_subagents", json!({"tasks": [group]}))).await;

    assert_contains(&reply.text, "task:write (failed)");
    assert!(!env.has_file("made"));
}
