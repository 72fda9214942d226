//! The work that flows along dependencies, and `setup`.

use depute::adapters::provider::Wire;
use depute::{Code, Evidence, Isolation, Permissions, Task};
use depute_tests::assertions::{
    assert_completed, assert_contains, assert_failed, get_error_message,
};
use depute_tests::fakes::start_provider;
use depute_tests::fixtures::TestEnvironment;
use depute_tests::fixtures::tools::run_shell_in;
use depute_tests::wait::SessionExt;

use crate::workflows::helpers::{
    create_repository, reply_by_running_prompt, run_editing_workflow, start_workflow_environment,
};

#[tokio::test]
async fn work_reaches_dependants_through_tasks_of_every_kind() {
    let (env, provider) = start_workflow_environment(reply_by_running_prompt).await;
    create_repository(&env);
    env.write_file("draft.txt", "uncommitted\n");
    let yaml = "
tasks:
  a: { isolation: worktree, for_each: [a0, a1], run: echo $N > $N.txt, env: { N: '{{ item }}' } }
  b: { isolation: worktree, run: echo b > b.txt }
  broken: { isolation: worktree, run: touch broken.txt; false }
  note: { depends_on: a, template: '{{ tasks.a.files | join(\" \") }}' }
  outside: { depends_on: b, isolation: none, run: echo *.txt }
  review: { depends_on: [note, outside, b], permissions: read-only, prompt: echo *.txt }
  any: { depends_on: [b, broken], join: any, run: echo *.txt }
  settled: { depends_on: broken, join: settled, run: echo *.txt }
  diff: { depends_on: b, template: '{{ tasks.b.branch }} {{ tasks.b.diff }}' }
  loop:
    depends_on: b
    repeat: { until: round == 2, max: 2 }
    tasks:
      append: { run: echo more >> b.txt }
      count: { depends_on: append, run: wc -l < b.txt }
  last: { depends_on: loop, template: '{{ tasks.loop.summary }} in {{ tasks.loop.files[0] }}' }";

    let runs = run_editing_workflow(&env, yaml).await;

    for (key, expected_summary) in [
        ("note", "a0.txt a1.txt"),
        ("outside", "base.txt draft.txt"),
        ("review", "a0.txt a1.txt b.txt base.txt draft.txt"),
        ("any", "b.txt base.txt draft.txt"),
        ("settled", "base.txt broken.txt draft.txt"),
        ("last", "3 in b.txt"),
    ] {
        assert_eq!(runs[key].summary, expected_summary, "{:#?}", runs[key]);
    }
    assert!(runs["diff"].summary.starts_with("depute/") && runs["diff"].summary.ends_with("+b"));
    assert_contains(&provider.received()[0].prompt(), "Changed files: b.txt");
    assert_eq!(
        run_shell_in(&env.workspace, "git status --short").trim(),
        "?? draft.txt"
    );
}

#[tokio::test]
async fn work_of_separate_submissions_is_merged() {
    let env = TestEnvironment::new("").await;
    create_repository(&env);
    let session = env.create_session_with_permissions(Permissions::Edit).await;
    for key in ["a", "b"] {
        env.write_file("base.txt", key);
        let task = Task {
            isolation: Some(Isolation::Worktree),
            ..Task::from_command(format!("touch {key}.txt")).key("w", key)
        };
        assert_completed(&session.run_task(task).await);
    }
    let report = Task {
        result_template: Some("Both.".into()),
        ..Task::default().key("w", "report").after(["a", "b"])
    };
    let listing = Task::from_command("echo *.txt")
        .key("w", "list")
        .after(["report"]);

    let runs = session.run_tasks([report, listing]).await;

    assert_eq!(runs[1].summary, "a.txt b.txt base.txt", "{:#?}", runs[1]);
}

#[tokio::test]
async fn only_writing_agent_gets_conflict_and_must_resolve_it() {
    let (env, provider) = start_workflow_environment(reply_by_running_prompt).await;
    create_repository(&env);
    let yaml = r#"
tasks:
  a: { isolation: worktree, for_each: [x, y], run: echo $N > base.txt, env: { N: '{{ item }}' } }
  command: { depends_on: a, run: "true" }
  reader: { depends_on: a, permissions: read-only, prompt: "true" }
  idle: { depends_on: a, prompt: echo Merged., limits: { max_checks: 1 } }
  resolver: { depends_on: a, prompt: "echo Merged.\necho xy > base.txt", setup: "! grep '<<<' base.txt" }
  result: { depends_on: resolver, run: cat base.txt }"#;

    let runs = run_editing_workflow(&env, yaml).await;

    for key in ["command", "reader", "idle"] {
        assert_failed(&runs[key], Code::MergeConflict);
        assert_contains(get_error_message(&runs[key]), "base.txt");
    }
    assert_eq!(runs["result"].summary, "xy", "{:#?}", runs["resolver"]);
    for request in provider.received() {
        assert_contains(&request.user_texts()[0], "unresolved conflicts");
    }
}

#[tokio::test]
async fn setup_writes_checkout_of_read_only_task_and_is_not_part_of_its_work() {
    let (env, provider) = start_workflow_environment(reply_by_running_prompt).await;
    create_repository(&env);
    let yaml = "
defaults: { isolation: worktree, setup: echo ready >> deps }
tasks:
  build: { run: touch built }
  review: { depends_on: build, permissions: read-only, prompt: cat deps }
  files: { depends_on: build, template: '{{ tasks.build.files | join }}' }
  broken: { setup: echo no network; false, prompt: 'true' }
  outside: { isolation: none, run: test ! -e deps }";

    let runs = run_editing_workflow(&env, yaml).await;

    assert_eq!(
        (&*runs["review"].summary, &*runs["files"].summary),
        ("ready", "built")
    );
    assert_completed(&runs["outside"]);
    assert_failed(&runs["broken"], Code::CommandFailed);
    assert_contains(get_error_message(&runs["broken"]), "no network");
    assert_eq!(provider.count(), 2);
}

#[tokio::test]
async fn worktree_does_not_inherit_environment_with_editable_install_of_workspace() {
    let directory = tempfile::tempdir().unwrap();
    let prefix = directory.path().to_str().unwrap();
    let search_path = format!("{prefix}/bin:/usr/bin:/bin");
    let provider = start_provider(reply_by_running_prompt);
    let variables = [("VIRTUAL_ENV", prefix), ("PATH", &search_path)];
    let env =
        TestEnvironment::with_variables(provider.config("acme", Wire::Chat), &variables).await;
    create_repository(&env);
    run_shell_in(
        directory.path(),
        "touch pyvenv.cfg; mkdir -p lib/python3/site-packages",
    );
    let yaml = "
tasks:
  workspace: { run: echo $VIRTUAL_ENV $PATH }
  command: { isolation: worktree, run: echo $VIRTUAL_ENV $PATH }
  child: { isolation: worktree, model: acme/m, prompt: echo $VIRTUAL_ENV $PATH }";
    let inherited_values = format!("{prefix} {search_path}");

    for (installed_path, expected_values) in [
        (env.root.join("workspace-2"), &*inherited_values),
        (env.workspace.join("src"), "/usr/bin:/bin"),
    ] {
        let hook_path = directory.path().join("lib/python3/site-packages/_app.pth");
        std::fs::write(hook_path, installed_path.to_str().unwrap()).unwrap();

        let runs = run_editing_workflow(&env, yaml).await;

        assert_eq!(runs["workspace"].summary, inherited_values);
        assert_eq!(
            [&*runs["command"].summary, &*runs["child"].summary],
            [expected_values; 2]
        );
    }
}

#[tokio::test]
async fn warning_of_snapshot_is_on_each_task_that_requests_worktree() {
    let env = TestEnvironment::new("").await;
    create_repository(&env);
    run_shell_in(&env.workspace, "git init -q nested; touch nested/file");
    let yaml = "
tasks:
  single: { isolation: worktree, run: 'true' }
  group: { tasks: { a: { isolation: worktree, run: 'true' } } }
  plain: { run: 'true' }";

    let runs = run_editing_workflow(&env, yaml).await;

    for key in ["single", "group"] {
        assert_completed(&runs[key]);
        assert_eq!(runs[key].warnings[0].code, "SNAPSHOT_INCOMPLETE");
    }
    assert_eq!(runs["plain"].warnings, []);
}

#[tokio::test]
async fn group_is_not_verified_if_no_command_ran_on_its_merged_work() {
    let env = TestEnvironment::new("").await;
    create_repository(&env);
    let yaml = "
defaults: { isolation: worktree }
tasks:
  items: { for_each: [a, b], run: touch $NAME, env: { NAME: '{{ item }}' } }
  item: { for_each: [a], run: touch a }
  parallel: { tasks: { a: { run: touch a }, b: { run: touch b } } }
  joined:
    tasks: { a: { run: touch a }, b: { run: touch b }, c: { depends_on: [a, b], run: ls a b } }";

    let runs = run_editing_workflow(&env, yaml).await;

    assert_eq!(
        ["items", "item", "parallel", "joined"].map(|key| runs[key].evidence),
        [
            Evidence::None,
            Evidence::Check,
            Evidence::None,
            Evidence::Check
        ]
        .map(Some)
    );
}
