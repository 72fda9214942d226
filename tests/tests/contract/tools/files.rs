//! `read_file`, `write_file` and `edit_file`.

use std::fs;

use depute::adapters::scripted::Reply;
use depute::{Permissions, Retry, Status, Trust};
use depute_tests::fakes::RecordingApprover;
use depute_tests::fixtures::tools::{
    ToolFixture, ToolStep, assert_step_results, build_step_task, reply_with_next_step, run_shell_in,
};
use depute_tests::wait::SessionExt;
use serde_json::json;

#[tokio::test]
async fn sources_and_artifacts_record_only_successful_calls() {
    let fixture = ToolFixture::new().await;
    fixture.write_file("notes", "one\ntwo\nthree\n");
    let session = fixture.create_session(Permissions::Edit).await;
    let line_range = json!({"path": "notes", "offset": 2, "limit": 1});
    let cases = [
        (ToolStep::read_file("./notes"), "one\ntwo\nthree\n"),
        (
            ToolStep::new("read_file", line_range),
            "[Lines 2 to 2 of 3]\ntwo\n",
        ),
        (ToolStep::read_file("missing"), "does not exist"),
        (
            ToolStep::write_file("new/文.txt", "text"),
            "Wrote new/文.txt",
        ),
        (ToolStep::edit_file("notes", "four", "4"), "was not found"),
    ];

    let run = assert_step_results(&session, cases).await;

    assert_eq!(run.status, Status::Completed);
    let sources: Vec<_> = run
        .sources
        .iter()
        .map(|source| (&*source.uri, source.trust))
        .collect();
    assert_eq!(sources, [("notes", Trust::Workspace)]);
    let artifacts: Vec<_> = run
        .artifacts
        .iter()
        .map(|artifact| (&*artifact.path, artifact.persisted))
        .collect();
    assert_eq!(artifacts, [("new/文.txt", true)]);
    assert_eq!(fixture.run_shell("ls -A new; cat new/*"), "文.txt\ntext");
}

#[tokio::test]
async fn write_preserves_mode_line_endings_and_symlinks() {
    let fixture = ToolFixture::new().await;
    fixture.write_file("script", "\u{feff}a\r\nb\r\n");
    fixture.run_shell("chmod 751 script; ln -s script link");
    let session = fixture.create_session(Permissions::Edit).await;
    let cases = [
        (ToolStep::read_file("link"), "a\nb\n"),
        (ToolStep::write_file("link", "a\nc\n"), "Wrote script"),
        (ToolStep::edit_file("script", "a\nc", "x\ny"), "Wrote"),
    ];

    assert_step_results(&session, cases).await;

    assert_eq!(
        fixture.run_shell("test -L link; ls -l script | cut -c-10; cat script"),
        "-rwxr-x--x\n\u{feff}x\r\ny\r\n"
    );
}

#[tokio::test]
async fn file_modified_after_read_is_not_overwritten() {
    let fixture = ToolFixture::new().await;
    fixture.write_file("file", "old\n");
    let workspace = fixture.workspace.clone();
    let approver = RecordingApprover::new(move |request| {
        if request.detail.contains("-old\n+child") {
            // Modify the file while the first write is waiting for approval.
            run_shell_in(&workspace, "echo new > file");
            return true;
        }
        request.detail.contains("-new\n+merged")
    });
    let session = fixture
        .create_attended_session(Permissions::Ask, &approver)
        .await;
    let cases = [
        (ToolStep::read_file("file"), "old"),
        (
            ToolStep::write_file("file", "child\n"),
            "changed since you read it",
        ),
        (
            ToolStep::edit_file("file", "new", "child"),
            "changed since you read it",
        ),
        (ToolStep::read_file("file"), "new"),
        (ToolStep::edit_file("file", "new", "merged"), "Wrote"),
    ];

    assert_step_results(&session, cases).await;

    assert_eq!(fixture.read_file("file").unwrap(), "merged\n");
}

#[tokio::test]
async fn read_tracking_survives_resume() {
    let fixture = ToolFixture::with_script(|request| match request.number {
        3 => Reply::error(400, "not now"),
        _ => reply_with_next_step(request),
    })
    .await;
    fixture.run_shell("echo old | tee modified unmodified");
    let session = fixture.create_session(Permissions::Edit).await;
    let task = build_step_task([
        ToolStep::read_file("modified"),
        ToolStep::read_file("unmodified"),
        ToolStep::write_file("modified", "child\n"),
        ToolStep::write_file("unmodified", "child\n"),
    ]);
    let run = session.run_task(task).await;
    assert_eq!(run.status, Status::Failed);

    fixture.write_file("modified", "external\n");
    session
        .resume(run.logical_run_id, Retry::default())
        .await
        .unwrap();

    assert_eq!(session.wait_for_all_runs().await.status, Status::Completed);
    assert_eq!(
        fixture.run_shell("cat modified unmodified"),
        "external\nchild\n"
    );
}

#[tokio::test]
async fn invalid_input_returns_specific_error_and_run_continues() {
    let fixture = ToolFixture::new().await;
    fixture.write_file("binary", "a\0b");
    fixture.write_file("latin", b"caf\xe9");
    fixture.write_file("empty", "");
    fixture.write_file("locked", "x\n");
    fixture.run_shell("chmod 444 locked; mkfifo pipe; mkdir directory; ln -s loop loop");
    let sparse_file = fs::File::create(fixture.workspace.join("huge")).unwrap();
    sparse_file.set_len(1 << 32).unwrap();
    let session = fixture.create_session(Permissions::Full).await;
    let cases = [
        (
            ToolStep::new("read_file", json!({})),
            "missing field `path`",
        ),
        (
            ToolStep::new("read_file", json!({"path": 7})),
            "expected a string",
        ),
        (
            ToolStep::new("read_file", json!({"path": "locked", "offset": 9})),
            "has 1 lines",
        ),
        (ToolStep::read_file(""), "Invalid arguments"),
        (ToolStep::read_file("a\0b"), "Invalid arguments"),
        (ToolStep::read_file("binary"), "is binary"),
        (ToolStep::read_file("pipe"), "not a file"),
        (ToolStep::read_file("directory"), "is a directory"),
        (ToolStep::read_file("loop"), "Cannot resolve"),
        (ToolStep::read_file("huge"), "over 32 MiB"),
        (ToolStep::read_file("empty"), "is empty"),
        (ToolStep::read_file("/proc/version"), "never read"),
        (ToolStep::write_file("pipe", "x"), "not a file"),
        (ToolStep::write_file("locked", "y"), "read-only"),
        (
            ToolStep::write_file("locked/nested", "y"),
            "was not changed",
        ),
        (ToolStep::edit_file("latin", "caf", "tea"), "not UTF-8"),
        (ToolStep::edit_file("missing", "a", "b"), "does not exist"),
        (
            ToolStep::new("grep", json!({"pattern": "("})),
            "regular expression",
        ),
        (
            ToolStep::new("grep", json!({"pattern": "x", "path": "pipe"})),
            "No matches",
        ),
        (
            ToolStep::new("grep", json!({"pattern": "x", "path": "missing"})),
            "Cannot search missing",
        ),
        (
            ToolStep::new("glob", json!({"pattern": "["})),
            "Invalid arguments",
        ),
        (
            ToolStep::new("glob", json!({"pattern": "../*"})),
            "Pass that directory as `path`",
        ),
        (ToolStep::run_command(" "), "is empty"),
        (ToolStep::run_command("a\0b"), "did not start"),
        (ToolStep::fetch_url("file:///x"), "Only http and https"),
        (ToolStep::fetch_url("invalid"), "not a URL"),
        (ToolStep::new("unknown_tool", json!({})), "unknown_tool"),
    ];

    let run = assert_step_results(&session, cases).await;

    assert_eq!(run.status, Status::Completed);
}

#[tokio::test]
async fn write_rejects_tilde_path_and_lossy_overwrite_of_non_utf8_file() {
    let fixture = ToolFixture::new().await;
    fixture.write_file("latin", b"caf\xe9");
    let session = fixture.create_session(Permissions::Edit).await;
    let cases = [
        (ToolStep::write_file("~/x", "x"), "`~` is not expanded"),
        (
            ToolStep::write_file("latin", "caf\u{fffd}!"),
            "would be lost",
        ),
    ];

    assert_step_results(&session, cases).await;

    assert_eq!(
        fs::read(fixture.workspace.join("latin")).unwrap(),
        b"caf\xe9"
    );
}
