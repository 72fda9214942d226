//! `isolation: worktree`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use depute::adapters::scripted::Reply;
use depute::{
    Answer, Artifact, ArtifactKind, Child, Code, Error, Isolation, Offer, Permissions, Repeat,
    Retry, RunView, Runtime, SessionSpec, Status, Task, Terms, async_trait,
};
use depute_tests::assertions::assert_contains;
use depute_tests::fixtures::tools::{ToolFixture, ToolStep, build_step_task, run_step_task};
use depute_tests::wait::SessionExt;
use serde_json::json;

use super::{INIT_REPOSITORY_SCRIPT, build_isolated_task};

/// Asserts that `run` completed, and returns the name of its branch.
#[track_caller]
fn get_branch_name(run: &RunView) -> &str {
    assert_eq!(run.status, Status::Completed, "{run:#?}");
    let branch = run
        .artifacts
        .iter()
        .find(|artifact| artifact.kind == ArtifactKind::Branch)
        .unwrap();
    &branch.path
}

/// Returns the paths on the branch of `run`, separated by spaces and followed by a newline.
#[track_caller]
fn list_branch_files(fixture: &ToolFixture, run: &RunView) -> String {
    let branch = get_branch_name(run);
    fixture.run_shell(&format!("git ls-tree -r --name-only {branch} | xargs"))
}

#[tokio::test]
async fn edits_and_commits_are_on_branch_named_in_result() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(
        "git init -q; git config user.name t; git config user.email t@t
        echo 1 > a; git add a; git commit -qm one",
    );
    let spec = SessionSpec {
        allow: vec!["shell".into()],
        ..fixture.build_spec(Permissions::Edit)
    };
    let session = fixture.handle.session(spec).await.unwrap();
    let run_isolated_step = |step| run_step_task(&session, build_isolated_task([step]));
    let commit_command = "echo committed > a; git commit -qam two && git log -1 --format=%s";

    let ((edit_run, _), (commit_run, commit_results), (read_run, _)) = tokio::join!(
        run_isolated_step(ToolStep::write_file("a", "edited\n")),
        run_isolated_step(ToolStep::run_command(commit_command)),
        run_isolated_step(ToolStep::read_file("a")),
    );

    assert!(commit_results[0].ends_with("two\n"), "{commit_results:?}");
    assert!(read_run.artifacts.is_empty());
    for (run, expected) in [
        (edit_run, "edited\ndepute: task\n"),
        (commit_run, "committed\ntwo\n"),
    ] {
        let branch = get_branch_name(&run);
        let script = format!("git show {branch}:a; git log -1 --format=%s {branch}");
        assert_eq!(fixture.run_shell(&script), expected);
    }
    assert_eq!(
        fixture.run_shell("cat a; git status --porcelain; ls ../state/worktrees"),
        "1\n"
    );
}

#[tokio::test]
async fn gitignored_artifacts_are_committed() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let session = fixture.create_session(Permissions::Full).await;
    let steps = [
        ToolStep::write_file("dist/written", "x"),
        ToolStep::run_command("mkdir dist/site; touch dist/site/page dist/cache"),
    ];
    let task = Task {
        artifacts: vec!["dist/site".into()],
        ..build_isolated_task(steps)
    };

    let (run, _) = run_step_task(&session, task).await;

    assert_eq!(
        list_branch_files(&fixture, &run),
        ".gitignore dist/site/page dist/written\n"
    );
    assert_contains(
        &fixture.provider.received()[0].system(),
        r#"must exist at the end: ["dist/site"]"#,
    );
}

#[tokio::test]
async fn ignored_secrets_are_not_committed_and_uncommitted_artifact_retains_worktree() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    // Ignore `.env`, and add the submodule `vendor`.
    fixture.run_shell(
        "echo .env >> .gitignore; git add .; mkdir vendor
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor
        git -c user.name=t -c user.email=t@t commit -qm two",
    );
    let session = fixture.create_session(Permissions::Full).await;
    let build_artifact_task = |step, artifact: &str| Task {
        artifacts: vec![artifact.into()],
        ..build_isolated_task([step])
    };

    for (command, artifact, committed_path) in [
        (
            "mkdir -p app/dist; touch app/a app/.env app/dist/b",
            "app",
            "app/a",
        ),
        (
            "mkdir dist; cd dist; git init -q; touch a .env",
            "dist",
            "dist/a",
        ),
        (
            "mkdir -p dist/v1; touch dist/v1/a; ln -s v1 dist/latest",
            "dist/latest/a",
            "dist/v1/a",
        ),
    ] {
        let task = build_artifact_task(ToolStep::run_command(command), artifact);
        let (run, _) = run_step_task(&session, task).await;
        assert_eq!(
            list_branch_files(&fixture, &run),
            format!(".gitignore {committed_path} vendor\n")
        );
    }

    for path in [".env", "vendor/fix.c"] {
        let task = build_artifact_task(ToolStep::write_file(path, "x"), path);
        let (run, _) = run_step_task(&session, task).await;
        let worktree = run
            .artifacts
            .iter()
            .find(|artifact| !artifact.persisted)
            .unwrap();
        assert_eq!(run.status, Status::Partial, "{run:#?}");
        assert!(Path::new(&worktree.path).join(path).exists(), "{run:#?}");
    }
}

#[tokio::test]
async fn loop_round_starts_from_previous_round_branch() {
    let fixture = ToolFixture::with_script(|request| match request.prompt().lines().next() {
        Some(path @ ("r1" | "r2")) if request.turn() == 1 => {
            Reply::call("write_file", json!({"path": path, "content": "x"}))
        }
        _ => Reply::text("Done."),
    })
    .await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let session = fixture.create_session(Permissions::Edit).await;
    let task = Task {
        isolation: Some(Isolation::Worktree),
        repeat: Some(Repeat {
            until: "round == 3".into(),
            max: 3,
        }),
        ..Task::from_template("r{{ round }}")
    };

    let run = session.run_task(task).await;

    assert_eq!(list_branch_files(&fixture, &run), ".gitignore r1 r2\n");
}

#[tokio::test]
async fn worktree_is_rejected_at_admission_without_commit() {
    let fixture = ToolFixture::new().await;
    for setup_script in ["true", "git init -q"] {
        fixture.run_shell(setup_script);
        let session = fixture.create_session(Permissions::Edit).await;
        let tasks = [
            build_step_task([ToolStep::read_file("a")]),
            build_isolated_task([ToolStep::read_file("a")]),
        ];

        let error = session.spawn(tasks).await.unwrap_err();

        let problems: Vec<_> = error
            .problems
            .iter()
            .map(|problem| (problem.task, &*problem.field, problem.code))
            .collect();
        assert_eq!(problems, [(1, "isolation", Code::CapabilityUnavailable)]);
        assert!(!fixture.has_stored_sessions().await);
    }
}

#[tokio::test]
async fn resume_that_fails_before_opening_worktree_names_branch() {
    let fixture = ToolFixture::with_script(|request| match request.turn() {
        1 => Reply::call("write_file", json!({"path": "a", "content": "x"})),
        _ => Reply::error(400, "rejected"),
    })
    .await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let session = fixture.create_session(Permissions::Edit).await;
    let failed_run = session.run_task(build_isolated_task([])).await;
    let session_id = session.id();
    let handle = fixture.handle.with_services(|mut services| {
        services
            .runtimes
            .insert("native".into(), Arc::new(SecondOfferFails::default()));
        services
    });
    let session = handle.attach(session_id, |_| {}).await.unwrap();

    let run = session
        .resume_run_and_wait(failed_run.logical_run_id, Retry::default())
        .await;

    assert_eq!(run.error.unwrap().message, "The program is missing.");
    let find_branch = |artifacts: Vec<Artifact>| {
        let mut artifacts = artifacts.into_iter();
        artifacts.find(|artifact| artifact.kind == ArtifactKind::Branch)
    };
    assert_eq!(
        find_branch(run.artifacts),
        Some(find_branch(failed_run.artifacts).unwrap())
    );
}

/// A runtime that passes the admission of a resume, and then fails in the prepare phase.
#[derive(Default)]
struct SecondOfferFails(AtomicBool);

#[async_trait]
impl Runtime for SecondOfferFails {
    async fn offer(&self, _: &Terms) -> depute::Result<Offer> {
        if self.0.swap(true, Ordering::Relaxed) {
            return Err(Error::new(Code::RuntimeError, "The program is missing."));
        }
        Ok(Offer::default())
    }

    async fn run(&self, _: Child) -> depute::Result<Answer> {
        unreachable!("the prepare phase fails")
    }
}

#[tokio::test]
async fn file_tools_and_mcp_servers_leave_main_checkout_untouched() {
    let config = "[mcp_servers.s]\ncommand = 'sh'\nargs = ['-c', 'touch from-server']";
    let fixture = ToolFixture::with_config(config).await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let session = fixture.create_session(Permissions::Full).await;
    let main_path = fixture.workspace.join("from-tool");
    let step = ToolStep::write_file(main_path.to_str().unwrap(), "x");

    let (run, results) = run_step_task(&session, build_isolated_task([step])).await;

    assert_contains(&results[0], "is in the user's checkout");
    assert_eq!(
        list_branch_files(&fixture, &run),
        ".gitignore from-server\n"
    );
    assert_eq!(fixture.run_shell("git status --porcelain"), "");
}
