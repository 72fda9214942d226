//! Rules that apply to all tools: the offered set and loop detection.

use depute::{Capability, Code, Permissions, Status, Task};
use depute_tests::assertions::assert_failed;
use depute_tests::fakes::get_last_request;
use depute_tests::fixtures::tools::{ToolFixture, ToolStep, build_step_task, run_step_task};
use depute_tests::wait::SessionExt;

#[tokio::test]
async fn read_only_child_has_only_read_tools_and_capabilities() {
    let fixture = ToolFixture::new().await;
    let session = fixture.create_session(Permissions::ReadOnly).await;

    run_step_task(&session, build_step_task([])).await;
    assert_eq!(
        fixture.provider.received()[0].tools(),
        ["read_file", "glob", "grep", "web_fetch", "read_result"]
    );

    let write_task = Task {
        required_capabilities: vec![Capability::WriteWorkspace],
        ..build_step_task([])
    };
    let error = session.spawn([write_task]).await.unwrap_err();
    assert_eq!(error.code, Code::CapabilityUnavailable);
}

#[tokio::test]
async fn loop_detection_stops_repeated_failure_but_not_polling_with_changing_output() {
    let fixture = ToolFixture::new().await;
    let session = fixture.create_session(Permissions::Full).await;

    let failing_task = build_step_task(vec![ToolStep::read_file("missing"); 20]);
    assert_failed(&session.run_task(failing_task).await, Code::ToolLoop);
    assert!(fixture.provider.count() < 20);
    assert!(get_last_request(&fixture.provider).contains("Warning"));

    let polling_task = build_step_task(vec![ToolStep::run_command("echo >> log; wc -l < log"); 12]);
    let (run, results) = run_step_task(&session, polling_task).await;
    assert_eq!(run.status, Status::Completed);
    assert_eq!(results[11].trim(), "12");
    assert_eq!(run.warnings, []);
}
