//! Truncation of large results, and `read_result`.

use depute::adapters::scripted::{Call, Reply};
use depute::{Permissions, Status, Task};
use depute_tests::assertions::{assert_contains, assert_not_contains};
use depute_tests::fakes::get_last_request;
use depute_tests::fixtures::tools::{
    ToolFixture, build_step_task, reply_with_tool_results, run_step_task,
};
use depute_tests::wait::SessionExt;
use serde_json::json;

/// Returns the handle and the next offset from the last truncation notice in `text`.
fn parse_truncation_notice(text: &str) -> Option<(String, usize)> {
    let (_, notice) = text.rsplit_once("read_result with handle \"")?;
    let (handle, suffix) = notice.split_once("\", offset ")?;
    let next_offset = suffix.split(' ').next()?.parse().ok()?;
    Some((handle.to_owned(), next_offset))
}

#[tokio::test]
async fn large_output_is_truncated_at_char_boundary_and_stored_in_full() {
    const BYTE_COUNT: usize = 13_500_000;
    let fixture = ToolFixture::with_script(|request| match &request.tool_results()[..] {
        [] => {
            let command = format!("yes 文 | tr -d '\\n' | head -c {BYTE_COUNT}; printf end");
            Reply::call("shell", json!({"command": command}))
        }
        [shell_result] => {
            let (handle, next_offset) = parse_truncation_notice(shell_result).unwrap();
            let build_call =
                |offset| Call::new("read_result", json!({"handle": handle, "offset": offset}));
            Reply::calls([next_offset, BYTE_COUNT / 2 + 1, BYTE_COUNT - 6].map(build_call))
        }
        _ => reply_with_tool_results(request),
    })
    .await;
    let session = fixture.create_session(Permissions::Full).await;

    let (_, results) = run_step_task(&session, build_step_task([])).await;

    for result in &results {
        assert!(result.len() < 40_000);
        assert!(result.starts_with('文'));
        assert_not_contains(result, "\u{fffd}");
    }
    for result in &results[..3] {
        assert_contains(result, &format!("of {} bytes", BYTE_COUNT + 3));
    }
    assert_eq!(results[3], "文文end");
}

#[tokio::test]
async fn join_prompt_is_bounded_and_full_results_are_readable_by_handle() {
    let build_long_result = |key: &str| format!("{}{key}", "文".repeat(10_000));
    let fixture = ToolFixture::with_script(move |request| {
        let Some((handle, _)) = parse_truncation_notice(&request.prompt()) else {
            return Reply::text(build_long_result(&request.prompt()));
        };
        match request.tool_results().pop() {
            None => Reply::call("read_result", json!({"handle": handle})),
            Some(full_result) => Reply::text(full_result),
        }
    })
    .await;
    let session = fixture.create_session(Permissions::ReadOnly).await;
    let keys = ["a", "b", "c", "d", "e", "f", "g"];
    let mut tasks = Vec::from(keys.map(|key| Task::new(key).key("flow", key)));
    tasks.push(Task::new("join").key("flow", "join").after(keys));

    let join_run = session.run_tasks(tasks).await.pop().unwrap();

    assert_eq!(join_run.status, Status::Completed);
    assert_eq!(join_run.summary, build_long_result("g"));
    let prompt = get_last_request(&fixture.provider).prompt();
    assert!(prompt.len() < 70_000);
    assert_not_contains(&prompt, "\u{fffd}");
    assert_eq!(prompt.matches("[Truncated at").count(), 7);
}
