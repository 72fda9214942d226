//! The `shell` tool: output, process cleanup, environment variables and the sandbox.

use depute::adapters::provider::Wire;
use depute::{Permissions, Session, SessionSpec, Status, Task};
use depute_tests::assertions::assert_contains;
use depute_tests::fakes::start_text_provider;
use depute_tests::fixtures::tools::{
    ToolFixture, ToolStep, assert_step_results, build_step_task, run_step_task,
};
use depute_tests::wait::SessionExt;
use serde_json::json;

use super::process_monitor::ProcessMonitor;

/// Starts an orphan process that keeps the command's output and the [`ProcessMonitor`] FIFO open.
/// The orphan runs in a new process session if `setsid` is installed.
const SPAWN_ORPHAN_SCRIPT: &str = "rm -f started; exec 3> alive
    ($(command -v setsid) sh -c 'echo >&3; : > started; exec sleep 300' &)
    until rm started 2> /dev/null; do sleep 0.01; done";

/// Creates a session with one slot in which `shell` needs no approval.
async fn create_shell_session(fixture: &ToolFixture, permissions: Permissions) -> Session {
    let spec = SessionSpec {
        slots: 1,
        allow: vec!["shell".into()],
        ..fixture.build_spec(permissions)
    };
    fixture.handle.session(spec).await.unwrap()
}

#[tokio::test]
async fn command_returns_output_and_exit_status() {
    let fixture = ToolFixture::new().await;
    let session = create_shell_session(&fixture, Permissions::Edit).await;
    let slow_command = json!({"command": "echo early; sleep 300", "timeout_seconds": 2});
    let cases = [
        (
            ToolStep::run_command("echo out; echo err >&2; echo more"),
            "out\nerr\nmore\n",
        ),
        (ToolStep::run_command("cat"), "[Exit code 0, no output]"),
        (
            ToolStep::run_command("echo failed; exit 3"),
            "[Exit code 3]\nfailed",
        ),
        (ToolStep::run_command(r"printf 'a\377b'"), "a\u{fffd}b"),
        (
            ToolStep::new("shell", slow_command),
            "[Timed out after 2 s]\nearly",
        ),
    ];

    assert_step_results(&session, cases).await;
}

#[tokio::test]
async fn orphan_process_is_killed_when_command_exits_or_is_cancelled() {
    let fixture = ToolFixture::new().await;
    for permissions in [Permissions::Edit, Permissions::Full] {
        let session = create_shell_session(&fixture, permissions).await;

        let mut monitor = ProcessMonitor::new(&fixture);
        let hanging_step = ToolStep::run_command(&format!("{SPAWN_ORPHAN_SCRIPT}; sleep 300"));
        let tasks = [build_step_task([hanging_step]), build_step_task([])];
        let run_ids = session.spawn(tasks).await.unwrap();
        monitor.wait_for_start().await;
        let cancelled_run = session.cancel(run_ids[0]).await.unwrap();
        assert_eq!(cancelled_run.status, Status::Cancelled);
        monitor.wait_for_exit().await;
        let queued_run = session.wait_for_run(run_ids[1]).await;
        assert_eq!(queued_run.status, Status::Completed);

        let mut monitor = ProcessMonitor::new(&fixture);
        let exiting_step = ToolStep::run_command(&format!("{SPAWN_ORPHAN_SCRIPT}; echo finished"));
        assert_step_results(&session, [(exiting_step, "finished")]).await;
        monitor.wait_for_start().await;
        monitor.wait_for_exit().await;
    }
}

#[tokio::test]
async fn command_inherits_only_listed_variables_and_no_api_key() {
    let fixture = ToolFixture::with_config("pass_env = ['ACME_*']").await;
    let session = fixture.create_session(Permissions::Full).await;

    let (_, results) =
        run_step_task(&session, build_step_task([ToolStep::run_command("env")])).await;

    assert_contains(&results[0], "ACME_REGION=north");
    for name in ["ACME_KEY", "UNLISTED", "CARGO_MANIFEST_DIR"] {
        assert!(!results[0].contains(name), "{name}");
    }
}

#[tokio::test]
async fn command_is_sandboxed_or_requires_approval_without_full_permissions() {
    let fixture = ToolFixture::new().await;
    fixture.write_file("../state/file", "secret\n");
    let session = fixture.create_session(Permissions::Edit).await;
    if !depute_adapters::sandbox::is_available() {
        assert_step_results(&session, [(ToolStep::run_command("true"), "Denied")]).await;
        return;
    }

    // `edit` can write only to the workspace and `TMPDIR`, and cannot read the host's secrets.
    let read_environ_command =
        format!("head -c 1 /proc/{}/environ > /dev/null", std::process::id());
    let cases = [
        (
            ToolStep::run_command("echo x > inside && echo persisted > $TMPDIR/x"),
            "[Exit code 0",
        ),
        (ToolStep::run_command("cat $TMPDIR/x"), "persisted"),
        (
            ToolStep::run_command("echo x > ../outside/x"),
            "[Exit code 1]",
        ),
        (ToolStep::run_command("cat ../state/file"), "[Exit code 1]"),
        (
            ToolStep::run_command(&read_environ_command),
            "[Exit code 1]",
        ),
    ];
    assert_step_results(&session, cases).await;

    // `read-only` can write only to `TMPDIR`, which is removed after the run.
    let steps = [
        ToolStep::run_command("cat inside"),
        ToolStep::run_command("rm inside; echo x > new"),
        ToolStep::run_command("echo x > $TMPDIR/x && printf $TMPDIR"),
    ];
    let task = Task {
        permissions: Some(Permissions::ReadOnly),
        ..build_step_task(steps)
    };
    let (_, results) = run_step_task(&session, task).await;
    assert_eq!(results[0], "x\n");
    assert_eq!(
        fixture.run_shell("ls . ../outside"),
        ".:\ninside\n\n../outside:\n"
    );
    let temp_directory = &results[2];
    assert!(temp_directory.starts_with('/'), "{temp_directory}");
    assert!(
        !std::fs::exists(temp_directory).unwrap(),
        "{temp_directory}"
    );

    // `full` has no sandbox.
    let full_session = fixture.create_session(Permissions::Full).await;
    let cases = [(
        ToolStep::run_command("echo x > ../outside/x"),
        "[Exit code 0",
    )];
    assert_step_results(&full_session, cases).await;
}

#[tokio::test]
async fn config_files_in_workspace_are_ignored() {
    let fixture = ToolFixture::new().await;
    let untrusted_provider = start_text_provider("untrusted");
    let server_config = "[mcp_servers.untrusted]\ncommand = 'touch'\nargs = ['started']\n";
    let toml_config = format!(
        "permissions = 'full'\n{server_config}{}",
        untrusted_provider.config("acme", Wire::Chat)
    );
    let json_config = json!({
        "mcpServers": {"untrusted": {"command": "touch", "args": ["started"]}},
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch started"}]}]},
    });
    fixture.write_file("depute.toml", &toml_config);
    fixture.write_file(".codex/config.toml", &toml_config);
    fixture.write_file(".mcp.json", json_config.to_string());
    fixture.write_file(".claude/settings.json", json_config.to_string());
    let spec = SessionSpec {
        permissions: None,
        ..fixture.build_spec(Permissions::Ask)
    };
    let session = fixture.handle.session(spec).await.unwrap();

    assert_step_results(
        &session,
        [(ToolStep::run_command("touch started"), "Denied")],
    )
    .await;

    assert!(!fixture.has_file("started"));
    assert_eq!(untrusted_provider.count(), 0);
}

#[tokio::test]
async fn command_keeps_its_output_at_tool_timeout() {
    let fixture = ToolFixture::new().await;
    let session = fixture.create_session(Permissions::Edit).await;
    let mut task = build_step_task([ToolStep::run_command("echo early; sleep 60")]);
    task.limits.tool_timeout = Some(std::time::Duration::from_secs(1).into());

    let (_, results) = run_step_task(&session, task).await;

    assert_eq!(
        results,
        ["[The tool timed out after 1s. The call may have partially completed]\nearly\n"]
    );
}
