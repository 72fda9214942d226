//! Execution, accounting and limits of tool calls.

use depute::adapters::scripted::Reply;
use depute::{Access, Code, Permissions, Task, Tool, ToolCall, ToolSpec, async_trait};
use depute_tests::assertions::{assert_completed, assert_contains, assert_failed};
use depute_tests::wait::SessionExt;
use serde_json::json;

use crate::runtimes::kind::{RuntimeKind, reply_in_sequence};

test_on_every_runtime!(
    file_write_requires_approval_and_becomes_artifact,
    host_tool_runs_once_and_is_counted,
    empty_tool_list_disables_all_tools,
    retried_request_discards_partial_reply,
    calls_with_duplicate_ids_get_separate_results,
    repeated_call_fails_with_tool_loop,
    call_above_max_tool_calls_is_not_executed,
);

async fn file_write_requires_approval_and_becomes_artifact(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(move |request| {
            reply_in_sequence(request, [runtime.build_write_reply("note.txt", "hello")])
        })
        .await;
    let session = runtime
        .create_session(&env, |spec| spec.attended = true)
        .await;
    let run_id = session.spawn_task(Task::new("Go.")).await;

    let request = session.wait_for_approval_request(run_id).await;
    assert_eq!(request.tool.as_deref(), Some("write_file"));
    assert_eq!(request.summary, "note.txt");
    assert_contains(&request.detail, "hello");
    assert!(!env.has_file("note.txt"));

    session.answer(request.id, true).await.unwrap();
    let run = session.wait_for_run(run_id).await;
    assert_completed(&run);
    assert_eq!(
        json!(run.artifacts),
        json!([{"kind": "file", "path": "note.txt", "persisted": true}])
    );
    assert_eq!(env.read_file("note.txt").unwrap(), "hello\n");
    assert_eq!(run.usage.tool_calls, 1);
}

/// Returns its `text` argument in upper case, repeated `REPEAT_COUNT` times.
struct UppercaseTool;

const REPEAT_COUNT: usize = 6_000;

#[async_trait]
impl Tool for UppercaseTool {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        ToolSpec::new("uppercase", "Upper-cases text.", parameters, Access::Read)
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let text = call.arguments["text"].as_str().unwrap();
        Ok(text.to_uppercase().repeat(REPEAT_COUNT))
    }
}

async fn host_tool_runs_once_and_is_counted(runtime: RuntimeKind) {
    let (mut env, provider) = runtime
        .start_environment(move |request| {
            let tool_name = runtime.format_host_tool_name("uppercase");
            reply_in_sequence(request, [Reply::call(tool_name, json!({"text": "hello"}))])
        })
        .await;
    env.add_tool(UppercaseTool);

    let run = runtime
        .run_task(&env, Permissions::Ask, Task::new("Go."))
        .await;

    assert_completed(&run);
    assert!(provider.received()[1].tool_results()[0].contains(&"HELLO".repeat(REPEAT_COUNT)));
    assert_eq!(run.usage.tool_calls, 1);
    assert_eq!(run.usage.requests, 2);
}

async fn empty_tool_list_disables_all_tools(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| {
            let replies = [
                runtime.build_shell_reply("touch ran"),
                runtime.build_write_reply("ran", "x"),
            ];
            reply_in_sequence(request, replies)
        })
        .await;
    let task = Task {
        tools: Some(vec![]),
        ..Task::new("Go.")
    };

    assert_completed(&runtime.run_task(&env, Permissions::Full, task).await);

    assert_eq!(provider.received()[0].tools(), [""; 0]);
    assert!(!env.has_file("ran"));
    assert_eq!(provider.count(), 3);
}

async fn retried_request_discards_partial_reply(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| match request.number {
            1 => runtime
                .build_shell_reply("touch first")
                .saying("stale text")
                .reasoning("stale reasoning")
                .then_cut(),
            2 => runtime
                .build_shell_reply("touch second")
                .saying("retried text"),
            _ => Reply::text("done"),
        })
        .await;

    let run = runtime
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_eq!(run.summary, "done", "{run:#?}");
    assert_eq!(run.usage.requests, 3);
    assert!(!env.has_file("first"));
    assert!(env.has_file("second"));
    assert!(provider.received()[2].contains("retried text"));
    assert!(!provider.received()[2].contains("stale "));
}

async fn calls_with_duplicate_ids_get_separate_results(runtime: RuntimeKind) {
    let build_call = move |index: usize| {
        let command = format!("echo call-{index} | tee -a log");
        runtime.build_shell_call(&command).id("same")
    };
    let (env, provider) = runtime
        .start_environment(move |request| match request.tool_results().len() {
            index @ (0 | 2) => Reply::calls([build_call(index), build_call(index + 1)]),
            _ => Reply::text("done"),
        })
        .await;

    let run = runtime
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_eq!(run.usage.tool_calls, 4, "{run:#?}");
    assert_eq!(env.read_file("log").unwrap().lines().count(), 4);
    let results = provider.received()[2].tool_results();
    for (index, result) in results[..4].iter().enumerate() {
        assert_contains(result, &format!("call-{index}"));
    }
}

async fn repeated_call_fails_with_tool_loop(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(move |_| runtime.build_shell_reply("echo no; false"))
        .await;

    let run = runtime
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_failed(&run, Code::ToolLoop);
}

async fn call_above_max_tool_calls_is_not_executed(runtime: RuntimeKind) {
    let (env, _provider) = runtime
        .start_environment(move |request| {
            runtime.build_shell_reply(&format!("echo {} >> log", request.number))
        })
        .await;
    let mut task = Task::new("Go.");
    task.limits.max_tool_calls = Some(2);

    let run = runtime.run_task(&env, Permissions::Full, task).await;

    assert_failed(&run, Code::MaxBudget);
    assert_eq!(env.read_file("log").unwrap(), "1\n2\n");
}
