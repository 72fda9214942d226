//! Declared and written artifacts.

use depute::adapters::scripted::Reply;
use depute::{Permissions, Retry, Status, Task};
use depute_tests::fixtures::tools::{ToolFixture, ToolStep, build_step_task, run_step_task};
use depute_tests::wait::SessionExt;

#[tokio::test]
async fn resume_clears_warning_once_missing_artifact_exists() {
    let fixture = ToolFixture::with_script(|_| Reply::text("Done.")).await;
    let session = fixture.create_session(Permissions::Edit).await;
    let task = Task {
        artifacts: vec!["report".into()],
        ..Task::new("Go.")
    };
    let run = session.run_task(task).await;
    assert_eq!(run.status, Status::Partial);
    assert_eq!(run.warnings.len(), 1);

    fixture.write_file("report", "content");
    session.resume_all(Retry::default()).await.unwrap();

    let resumed_run = session.wait_for_all_runs().await.runs.remove(0);
    assert_eq!(resumed_run.status, Status::Completed);
    assert_eq!(resumed_run.warnings, []);
}

#[tokio::test]
async fn deleting_written_file_makes_run_partial_only_if_declared() {
    let fixture = ToolFixture::new().await;
    let session = fixture.create_session(Permissions::Full).await;

    for (declared_artifacts, expected_status, artifact_count) in [
        (vec![], Status::Completed, 1),
        (vec!["temporary".to_owned()], Status::Partial, 2),
    ] {
        let steps = [
            ToolStep::write_file("temporary", "x"),
            ToolStep::write_file("permanent", "x"),
            ToolStep::run_command("rm temporary"),
        ];
        let task = Task {
            artifacts: declared_artifacts,
            ..build_step_task(steps)
        };

        let (run, _) = run_step_task(&session, task).await;

        assert_eq!(run.status, expected_status, "{run:#?}");
        assert_eq!(run.artifacts.len(), artifact_count, "{run:#?}");
    }
}
