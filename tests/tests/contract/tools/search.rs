//! `grep` and `glob`.

use depute::Permissions;
use depute_tests::fixtures::tools::{
    ToolFixture, ToolStep, assert_step_results, build_step_task, run_step_task,
};
use serde_json::json;

#[tokio::test]
async fn search_skips_secret_ignored_binary_and_outside_files() {
    let fixture = ToolFixture::new().await;
    fixture.write_file(".gitignore", "target\n");
    fixture.write_file("../.gitignore", "*\n");
    fixture.write_file("binary", "needle\0");
    fixture.write_file("src/deep/b.rs", "other\r\nNeedle\r\n");
    fixture.write_file("large", "filler\n".repeat(5000));
    fixture.run_shell(
        "mkdir target .git; ln -s ../outside out
        echo needle | tee src/a.rs .hidden .env src/tls.key target/x .git/x ../outside/x",
    );
    let session = fixture.create_session(Permissions::ReadOnly).await;
    let steps = [
        ToolStep::new("grep", json!({"pattern": "needle"})),
        ToolStep::new(
            "grep",
            json!({"pattern": "^needle$", "ignore_case": true, "glob": "*.rs"}),
        ),
        ToolStep::new("glob", json!({"pattern": "*.rs"})),
        ToolStep::new("glob", json!({"pattern": "./src/*.rs"})),
        ToolStep::new("glob", json!({"pattern": "deep/*", "path": "src"})),
        ToolStep::new("grep", json!({"pattern": "filler"})),
    ];

    let (_, results) = run_step_task(&session, build_step_task(steps)).await;

    let expected = [
        ".hidden:1:needle\nsrc/a.rs:1:needle",
        "src/a.rs:1:needle\nsrc/deep/b.rs:2:Needle",
        "src/a.rs\nsrc/deep/b.rs",
        "src/a.rs",
        "src/deep/b.rs",
    ];
    assert_eq!(results[..5], expected);
    assert!(results[5].starts_with("[Stopped at 1000 matches"));
    assert!(results[5].ends_with("large:1000:filler"));
}

#[tokio::test]
async fn search_matches_bracketed_directory_and_shows_match_in_long_line() {
    let fixture = ToolFixture::new().await;
    let long_line = format!("{}needle{}", "界".repeat(500), "x".repeat(900));
    fixture.write_file("app/[id]/page.js", long_line);
    let session = fixture.create_session(Permissions::Edit).await;
    let cases = [
        (
            ToolStep::new("glob", json!({"pattern": "app/[id]/*.js"})),
            "page.js",
        ),
        (
            ToolStep::new("grep", json!({"pattern": "needle"})),
            "界needlex",
        ),
    ];

    assert_step_results(&session, cases).await;
}

#[tokio::test]
async fn search_names_directory_that_it_cannot_read() {
    let fixture = ToolFixture::new().await;
    // Permissions do not stop root, but no one can open a path that exceeds `PATH_MAX`.
    fixture.run_shell("mkdir -p deep/$(seq -f %0200g -s / 21)");
    let session = fixture.create_session(Permissions::ReadOnly).await;

    let cases = ["grep", "glob"].map(|tool| {
        (
            ToolStep::new(tool, json!({"pattern": "needle"})),
            " was not searched: ",
        )
    });
    assert_step_results(&session, cases).await;
}
