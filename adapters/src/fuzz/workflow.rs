//! The fuzz target for the workflow loader.

use std::fs;
use std::sync::LazyLock;

use depute_actors::{Code, Task};
use tempfile::TempDir;

use super::redaction::{SECRET, check_message};
use crate::document::{ErrorReport, Node};
use crate::workflow::Workflow;

const FILE_NAME: &str = "w.yaml";

/// Contains the workflow's directory, `flow`, and the files that a workflow must not read: a hidden
/// file, a file outside `flow`, and a symlink to the latter.
static FIXTURE_ROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("flow/sub")).unwrap();
    fs::write(root.path().join("flow/sub/prompt"), "Go.").unwrap();
    fs::write(root.path().join("flow/.hidden"), &*SECRET).unwrap();
    fs::write(root.path().join("outside"), &*SECRET).unwrap();
    std::os::unix::fs::symlink("../outside", root.path().join("flow/link")).unwrap();
    root
});

/// Asserts that `text` yields either a safe error message or an acyclic, storable workflow.
pub(super) fn check_workflow(text: &str) {
    let document = ErrorReport::new("", Code::InvalidSubagentSpec).parse_yaml(text);
    if document.is_ok_and(|root| may_escape_fixture(&root.value)) {
        return;
    }

    let workflow = match Workflow::parse(FILE_NAME, text, FIXTURE_ROOT.path().join("flow")) {
        Ok(workflow) => workflow.with_placeholder_inputs(),
        Err(error) => return check_message(&error.message, FILE_NAME),
    };
    let tasks = match workflow.tasks() {
        Ok(tasks) => tasks,
        Err(error) => return check_message(&error.message, FILE_NAME),
    };

    let json = serde_json::to_string(&tasks).unwrap();
    assert!(
        !json.contains(&*SECRET),
        "a hidden or external file was read"
    );

    let restored_tasks: Vec<Task> = serde_json::from_str(&json).unwrap();
    assert_eq!(restored_tasks, tasks, "tasks must round-trip through JSON");
    assert_eq!(workflow.render_text().lines().count(), tasks.len());
    assert!(
        !workflow.list_final_keys().is_empty(),
        "the graph has a cycle"
    );
}

/// True if a `prompt_file` below `node` may resolve outside [`FIXTURE_ROOT`]. Such input is
/// skipped, because a bug in the path check would make the fuzzer open an arbitrary file.
fn may_escape_fixture(node: &Node) -> bool {
    let is_escaping_path =
        |path: &str| path.trim().starts_with('/') || path.matches("..").count() > 1;

    node.as_entries().iter().any(|member| {
        let is_prompt_file = &*member.key == "prompt_file";
        (is_prompt_file && member.value.as_str().is_some_and(is_escaping_path))
            || may_escape_fixture(&member.value)
    })
}
