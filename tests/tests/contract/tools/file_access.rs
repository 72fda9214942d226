//! Access to secret files, API keys and paths outside the workspace.

use depute::{Permissions, SessionSpec, Trust};
use depute_tests::assertions::{assert_contains, assert_not_contains};
use depute_tests::fakes::RecordingApprover;
use depute_tests::fixtures::tools::{
    API_KEY, ToolFixture, ToolStep, assert_step_results, build_step_task, run_shell_in,
    run_step_task,
};
use serde_json::json;

#[tokio::test]
async fn outside_paths_and_secrets_require_approval_and_are_denied_when_unattended() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell(
        "echo secret-value | tee ../outside/x .env
        ln -s ../outside out; ln -s .env alias; ln -s ../outside/y dangling",
    );
    let steps = [
        ToolStep::read_file("../outside/x"),
        ToolStep::read_file(fixture.root.join("outside/x").to_str().unwrap()),
        ToolStep::read_file("out/x"),
        ToolStep::read_file(".env"),
        ToolStep::read_file("alias"),
        ToolStep::new("grep", json!({"pattern": "s", "path": "out"})),
        ToolStep::new("grep", json!({"pattern": "s", "path": ".env"})),
        ToolStep::new("glob", json!({"pattern": "*", "path": "../outside"})),
        ToolStep::edit_file(".env", "guess", "x"),
        ToolStep::write_file("dangling", "x"),
        ToolStep::write_file(".git/hooks/pre-commit", "x"),
    ];

    let spec = SessionSpec {
        allow: vec!["*".into()],
        ..fixture.build_spec(Permissions::Edit)
    };
    let session = fixture.handle.session(spec).await.unwrap();
    let run = assert_step_results(&session, steps.clone().map(|step| (step, "Denied"))).await;
    assert!(
        run.warnings
            .iter()
            .any(|warning| warning.message.contains("outside the workspace"))
    );
    assert!(run.sources.is_empty());
    assert!(run.artifacts.is_empty());
    assert_eq!(fixture.run_shell("test ! -e .git; ls ../outside"), "x\n");

    let approver = RecordingApprover::new(|_| true);
    let session = fixture
        .create_attended_session(Permissions::Edit, &approver)
        .await;
    let (run, results) = run_step_task(&session, build_step_task(steps.clone())).await;
    assert_eq!(approver.requests().len(), steps.len());
    for result in &results[..7] {
        assert_contains(result, "secret-value");
    }
    assert_eq!(run.sources[0].trust, Trust::External);
    assert_eq!(
        fixture.run_shell("cat ../outside/y .git/hooks/pre-commit"),
        "xx"
    );
}

#[tokio::test]
async fn symlink_created_during_approval_is_not_followed() {
    let fixture = ToolFixture::new().await;
    let workspace = fixture.workspace.clone();
    let approver = RecordingApprover::new(move |_| {
        run_shell_in(&workspace, "ln -s ../outside directory");
        true
    });
    let session = fixture
        .create_attended_session(Permissions::Ask, &approver)
        .await;

    let cases = [(ToolStep::write_file("directory/x", "x"), "was not executed")];
    assert_step_results(&session, cases).await;

    assert_eq!(fixture.run_shell("ls ../outside"), "");
}

#[tokio::test]
async fn file_edited_during_approval_is_overwritten_only_as_shown() {
    // The user's edit during each request, the result, the request count and the final text.
    for (script, expected_result, expected_count, expected_text) in [
        ("echo user > file", "Wrote", 2, "child\n"),
        (
            "echo user >> file",
            "was not executed",
            5,
            "old\nuser\nuser\nuser\nuser\nuser\n",
        ),
    ] {
        let fixture = ToolFixture::new().await;
        fixture.write_file("file", "old\n");
        let workspace = fixture.workspace.clone();
        let approver = RecordingApprover::new(move |_| {
            run_shell_in(&workspace, script);
            true
        });
        let session = fixture
            .create_attended_session(Permissions::Ask, &approver)
            .await;

        assert_step_results(
            &session,
            [(ToolStep::write_file("file", "child\n"), expected_result)],
        )
        .await;

        let requests = approver.requests();
        assert_eq!(requests.len(), expected_count);
        assert_contains(&requests[1].detail, "-user");
        assert_eq!(fixture.read_file("file").unwrap(), expected_text);
    }
}

#[tokio::test]
async fn state_directory_inside_workspace_is_inaccessible() {
    let fixture = ToolFixture::new().await;
    fixture.run_shell("echo needle | tee file ../state/file");
    let spec = SessionSpec {
        workspace: fixture.root.clone(),
        ..fixture.build_spec(Permissions::ReadOnly)
    };
    let session = fixture.handle.session(spec).await.unwrap();
    let steps = [
        ToolStep::new("grep", json!({"pattern": "needle"})),
        ToolStep::read_file("state/file"),
    ];

    let (_, results) = run_step_task(&session, build_step_task(steps)).await;

    assert_eq!(results[0], "workspace/file:1:needle");
    assert_contains(&results[1], "Denied");
}

#[tokio::test]
async fn key_in_file_is_redacted_and_never_overwritten_by_placeholder() {
    let fixture = ToolFixture::new().await;
    fixture.write_file("settings", format!("port=1 key={API_KEY}\n"));
    let approver = RecordingApprover::new(|_| true);
    let session = fixture
        .create_attended_session(Permissions::Ask, &approver)
        .await;
    let cases = [
        (ToolStep::read_file("settings"), "key=[provider key hidden]"),
        (
            ToolStep::new("grep", json!({"pattern": "key"})),
            "key=[provider key hidden]",
        ),
        (
            ToolStep::run_command("cat settings"),
            "key=[provider key hidden]",
        ),
        (
            ToolStep::write_file("settings", "port=2 key=[provider key hidden]"),
            "was not changed",
        ),
        (ToolStep::edit_file("settings", "port=1", "port=2"), "Wrote"),
    ];

    assert_step_results(&session, cases).await;

    assert_eq!(
        fixture.read_file("settings").unwrap(),
        format!("port=2 key={API_KEY}\n")
    );
    for request in fixture.provider.received() {
        assert!(!request.contains(API_KEY));
    }
    for request in approver.requests() {
        assert_not_contains(&request.detail, API_KEY);
    }
}
