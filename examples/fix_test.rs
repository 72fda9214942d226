//! A child fixes a failing test: it runs the test, reads and edits the code, and reruns the test.
//!
//! `cargo run --example fix_test`. The model is scripted, so no key is needed. The tools and the
//! sandbox are real.

use std::error::Error;
use std::fs;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Received, Reply, ScriptedProvider};
use depute::{Config, Permissions, SessionSpec, Status, Task};
use serde_json::json;

const LIBRARY_SCRIPT: &str = "add() {\n    echo $(($1 - $2))\n}\n";
const TEST_SCRIPT: &str = r#". ./sum.sh
[ "$(add 2 3)" = 5 ] || { echo "FAIL: add 2 3 returned $(add 2 3)"; exit 1; }
echo PASS
"#;

/// Simulates a model, which chooses its next step from the latest tool result.
fn build_reply(request: &Received) -> Reply {
    match request.tool_results().last().map_or("", String::as_str) {
        "PASS\n" => Reply::text("`add` subtracted. It adds now, and the test passes."),
        result if result.contains("FAIL") => Reply::call("read_file", json!({"path": "sum.sh"})),
        result if result.contains("$1 - $2") => Reply::call(
            "edit_file",
            json!({"path": "sum.sh", "old_string": "$1 - $2", "new_string": "$1 + $2"}),
        ),
        _ => Reply::call("shell", json!({"command": "sh test.sh"})),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let repository = tempfile::tempdir()?;
    let state_directory = tempfile::tempdir()?;
    fs::write(repository.path().join("sum.sh"), LIBRARY_SCRIPT)?;
    fs::write(repository.path().join("test.sh"), TEST_SCRIPT)?;

    let provider = ScriptedProvider::start(build_reply)?;
    let handle = depute::open(
        state_directory.path(),
        Config::from_toml(&provider.config("acme", Wire::Chat))?,
    )
    .await?;
    let spec = SessionSpec {
        workspace: repository.path().to_owned(),
        permissions: Some(Permissions::Edit),
        // On a machine with no sandbox, each command would otherwise need approval.
        allow: vec!["shell".to_owned()],
        model: Some("acme/coder".into()),
        ..SessionSpec::default()
    };
    let run = handle
        .session(spec)
        .await?
        .run([Task::new("Make `sh test.sh` pass.")])
        .await?
        .remove(0);
    handle.shut_down().await?;

    println!(
        "{} after {} tool calls: {}",
        run.status, run.usage.tool_calls, run.summary
    );
    for artifact in &run.artifacts {
        println!(
            "changed {} (on disk: {})",
            artifact.path, artifact.persisted
        );
    }
    let artifacts: Vec<_> = run
        .artifacts
        .iter()
        .map(|artifact| (artifact.path.as_str(), artifact.persisted))
        .collect();
    assert_eq!(
        (run.status, artifacts),
        (Status::Completed, vec![("sum.sh", true)])
    );
    assert_eq!(
        fs::read_to_string(repository.path().join("sum.sh"))?,
        LIBRARY_SCRIPT.replace('-', "+")
    );
    Ok(())
}

#[test]
fn child_fixes_failing_test() {
    main().unwrap();
}
