//! Cancellation and timeouts of a run while git creates or commits its worktree.

use std::time::Duration;

use depute::{Code, Permissions, Phase, Retry, RunView, Status, Task};
use depute_tests::assertions::assert_contains;
use depute_tests::fixtures::tools::{ToolFixture, ToolStep};
use depute_tests::wait::{SessionExt, run_with_timeout};

use super::{INIT_REPOSITORY_SCRIPT, build_isolated_task};

/// Writes the file `work`, and makes every later git command that reads ignore rules block.
const BLOCK_GIT_COMMAND: &str = "echo kept > work; cd $(git rev-parse --git-common-dir)
    mkdir -p info; rm -f info/exclude; mkfifo info/exclude";

#[track_caller]
fn assert_checkout_is_retained(run: &RunView) {
    assert_eq!(run.status, Status::Partial, "{run:#?}");
    assert_contains(&run.warnings[0].message, "timed out");

    let path = format!("{}/work", run.artifacts[0].path);
    assert_eq!(std::fs::read_to_string(path).unwrap(), "kept\n");
}

#[tokio::test]
async fn cancel_during_worktree_creation_leaves_nothing() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let leftovers_script = "git for-each-ref refs/heads/depute; ls -A ../state/worktrees || true
        find .git -name '*.lock' -o -name worktrees";

    for delay_millis in [0, 20, 50, 100, 150, 250, 400, 800] {
        let session = fixture.create_session(Permissions::Full).await;
        let tasks = (0..8).map(|_| build_isolated_task([ToolStep::run_command("sleep 60")]));
        let run_ids = session.spawn(tasks).await.unwrap();
        tokio::time::sleep(Duration::from_millis(delay_millis)).await;

        run_with_timeout(session.stop()).await.unwrap();

        for run in session.wait_for_runs(&run_ids).await {
            assert_eq!(run.status, Status::Cancelled);
            assert!(
                run.artifacts.is_empty() && run.warnings.is_empty(),
                "{run:#?}"
            );
        }
        assert_eq!(
            fixture.run_shell(leftovers_script),
            "",
            "after {delay_millis} ms"
        );
    }
}

#[tokio::test]
async fn cancel_ends_blocked_git_and_resume_commits_checkout() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let session = fixture.create_session(Permissions::Full).await;
    let task = build_isolated_task([ToolStep::run_command(BLOCK_GIT_COMMAND)]);
    let run_id = session.spawn_task(task).await;
    session
        .wait_until(run_id, |run| run.phase == Phase::Settling)
        .await;

    let run = run_with_timeout(session.cancel(run_id)).await.unwrap();
    assert_checkout_is_retained(&run);

    fixture.run_shell("rm .git/info/exclude");
    let run = session.resume_run_and_wait(run_id, Retry::default()).await;
    assert_eq!(run.status, Status::Completed, "{run:#?}");

    let script = format!("git show {}:work", run.artifacts[0].path);
    assert_eq!(fixture.run_shell(&script), "kept\n");
}

#[tokio::test]
async fn hard_timeout_ends_blocked_git() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let session = fixture.create_session(Permissions::Full).await;
    let mut task = build_isolated_task([ToolStep::run_command(BLOCK_GIT_COMMAND)]);
    task.limits.hard_timeout = Some(Duration::from_secs(10).into());

    assert_checkout_is_retained(&session.run_task(task).await);
}

#[tokio::test]
async fn timeout_during_blocked_checkout_leaves_nothing() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(INIT_REPOSITORY_SCRIPT);
    let session = fixture.create_session(Permissions::Full).await;
    let blocking_task = Task {
        run: Some("mkdir -p .git/info; mkfifo .git/info/attributes".into()),
        ..Task::default().key("w", "block")
    };
    let mut task = build_isolated_task([ToolStep::run_command("true")]);
    task.limits.hard_timeout = Some(Duration::from_secs(3).into());
    let tasks = [blocking_task, task.key("w", "blocked").after(["block"])];

    let run = session.run(tasks).await.unwrap().remove(1);

    assert_eq!(run.error.unwrap().code, Code::Timeout);
    let leftovers_script = "git for-each-ref refs/heads/depute; ls -A ../state/worktrees";
    assert_eq!(fixture.run_shell(leftovers_script), "");
    assert!(!fixture.has_file(".git/worktrees"));
}
