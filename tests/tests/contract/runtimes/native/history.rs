//! Tool calls, their results and reasoning in the conversation history.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Call, Reply};
use depute::{Access, Code, Permissions, Retry, Status, Tool, ToolCall, ToolSpec, async_trait};
use depute_tests::assertions::{assert_contains, get_error_code};
use depute_tests::fakes::get_last_request;
use depute_tests::fixtures::{SessionFixture, TestEnvironment, build_task};
use depute_tests::wait::SessionExt;
use serde_json::json;

use super::helpers::{
    build_read_call, build_task_with_max_turns, build_write_call, start_strict_provider,
};

#[tokio::test]
async fn calls_with_duplicate_ids_each_run_once_with_separate_results() {
    for api_format in Wire::ALL {
        let provider = start_strict_provider(|request| match request.turn() {
            1 => Reply::calls([
                build_write_call("a.txt").id("same"),
                build_write_call("b.txt").id("same"),
            ]),
            2 => Reply::calls([
                build_read_call("a.txt").id("same"),
                build_read_call("b.txt").id(""),
            ]),
            _ => Reply::text("Done."),
        });
        let fixture = SessionFixture::with_provider(&provider, api_format, "").await;

        let run = fixture.run_task(build_task("go")).await;

        assert_eq!(run.status, Status::Completed, "{api_format:?}: {run:#?}");
        assert_eq!(run.usage.tool_calls, 4, "{api_format:?}");
        let results = get_last_request(&provider).tool_results();
        for (result, path) in results.iter().zip(["a.txt", "b.txt", "a.txt", "b.txt"]) {
            assert_contains(result, path);
        }
    }
}

#[tokio::test]
async fn reasoning_is_replayed_unchanged_after_resume_only_to_same_model() {
    for api_format in Wire::ALL {
        let expected_reasoning = if api_format == Wire::Chat {
            "思考 first"
        } else {
            "signed:思考 first"
        };
        let provider = start_strict_provider(move |request| match request.turn() {
            1 => Reply::calls([build_write_call("a.txt")]).reasoning("思考 first"),
            _ if request.contains(expected_reasoning) != (request.model == "m") => {
                Reply::error(400, "Wrong reasoning")
            }
            2 => Reply::calls([build_read_call("a.txt")]),
            _ => Reply::text("Done."),
        });

        for route in ["acme/m", "acme/other"] {
            let fixture = SessionFixture::with_provider(&provider, api_format, "").await;
            let start_index = provider.count();
            let run = fixture.run_task(build_task_with_max_turns(2)).await;
            assert_eq!(
                get_error_code(&run),
                Some(Code::MaxTurns),
                "{api_format:?}: {run:#?}"
            );

            let run = fixture
                .session
                .resume_run_and_wait(run.logical_run_id, Retry::on(route))
                .await;
            assert_eq!(run.status, Status::Completed, "{api_format:?}: {run:#?}");
            assert_eq!(run.usage.tool_calls, 2, "{api_format:?}");

            let requests = &provider.received()[start_index..];
            let turns: Vec<_> = requests.iter().map(|request| request.turn()).collect();
            assert_eq!(turns, [1, 2, 3]);
            assert_eq!(requests[2].contains("思考"), route == "acme/m");
        }
    }
}

#[tokio::test]
async fn signed_reasoning_is_omitted_after_system_prompt_changes() {
    let provider = start_strict_provider(|request| match request.turn() {
        1 => Reply::calls([build_write_call("a.txt")]).reasoning("first"),
        _ => Reply::text("Done."),
    });

    for instructions in ["", "Use tabs."] {
        let fixture =
            SessionFixture::with_provider(&provider, Wire::Messages, "preset = 'anthropic'").await;
        let run = fixture.run_task(build_task_with_max_turns(1)).await;
        fixture.env.write_file("AGENTS.md", instructions);

        let run = fixture
            .session
            .resume_run_and_wait(run.logical_run_id, Retry::on("acme/m"))
            .await;

        assert_eq!(run.status, Status::Completed);
        let has_reasoning = get_last_request(&provider).contains("signed:first");
        assert_eq!(has_reasoning, instructions.is_empty());
    }
}

#[tokio::test]
async fn calls_in_truncated_turn_are_not_executed_and_return_errors() {
    for api_format in Wire::ALL {
        let provider = start_strict_provider(|request| match request.turn() {
            1 => {
                let truncated_call = Call::verbatim("write_file", r#"{"path":"half.txt","cont"#);
                Reply::calls([build_write_call("whole.txt"), truncated_call]).token_limit()
            }
            _ => Reply::text("Done."),
        });
        let fixture = SessionFixture::with_provider(&provider, api_format, "").await;

        let run = fixture.run_task(build_task("go")).await;

        assert_eq!(run.error, None, "{api_format:?}");
        assert!(!fixture.env.has_file("whole.txt"));
        assert!(!fixture.env.has_file("half.txt"));
        let results = get_last_request(&provider).tool_results();
        let error_count = results
            .iter()
            .filter(|result| result.contains("reply was truncated"))
            .count();
        assert_eq!(error_count, 2);
    }
}

#[tokio::test]
async fn invalid_calls_return_specific_errors() {
    for api_format in Wire::ALL {
        let provider = start_strict_provider(|request| match request.turn() {
            1 => Reply::call("unknown_tool", json!({}))
                .and(Call::verbatim("read_file", "{invalid"))
                .and_call("read_file", json!([1])),
            _ => Reply::text("<think>Never mind.</think>\nDone."),
        });
        let fixture = SessionFixture::with_provider(&provider, api_format, "").await;

        assert_eq!(fixture.run_task(build_task("go")).await.summary, "Done.");

        let results = get_last_request(&provider).tool_results();
        let expected_results = ["read_file", "not valid JSON", "JSON object"];
        for (result, expected) in results.iter().zip(expected_results) {
            assert_contains(result, expected);
        }
    }
}

/// A slow tool that returns the peak number of concurrent calls that it observed.
struct ConcurrencyProbe {
    name: &'static str,
    read_only: bool,
    active_call_count: Arc<AtomicUsize>,
}

#[async_trait]
impl Tool for ConcurrencyProbe {
    fn spec(&self) -> ToolSpec {
        let access = Access::External {
            read_only: self.read_only,
        };
        ToolSpec::new(self.name, "Sleeps for 300 ms.", json!({}), access)
    }

    async fn call(&self, _: &ToolCall) -> Result<String, String> {
        let count_at_start = self.active_call_count.fetch_add(1, SeqCst) + 1;
        tokio::time::sleep(Duration::from_millis(300)).await;
        let count_at_end = self.active_call_count.fetch_sub(1, SeqCst);
        Ok(count_at_start.max(count_at_end).to_string())
    }
}

#[tokio::test]
async fn read_only_calls_run_concurrently_and_side_effects_sequentially() {
    let provider = start_strict_provider(|request| match request.turn() {
        1 => Reply::calls([
            Call::new("query", json!({"index": 0})),
            Call::new("query", json!({"index": 1})),
            Call::new("mutate", json!({"index": 2})),
            Call::new("mutate", json!({"index": 3})),
        ]),
        _ => Reply::text("Done."),
    });
    let mut env = TestEnvironment::new(provider.config("acme", Wire::Chat)).await;
    let active_call_count = Arc::new(AtomicUsize::new(0));
    for (name, read_only) in [("query", true), ("mutate", false)] {
        env.add_tool(ConcurrencyProbe {
            name,
            read_only,
            active_call_count: active_call_count.clone(),
        });
    }
    let session = env.create_session_with_permissions(Permissions::Full).await;

    session.run_task(build_task("go")).await;

    assert_eq!(
        get_last_request(&provider).tool_results(),
        ["2", "2", "1", "1"]
    );
}

#[tokio::test]
async fn paused_turn_is_replayed_unchanged() {
    let provider = start_strict_provider(|request| match request.turn() {
        1 => Reply::text("Searching")
            .cite("https://example.com", "Example")
            .finish_reason("pause_turn"),
        _ => Reply::text("Found it."),
    });
    let fixture =
        SessionFixture::with_provider(&provider, Wire::Messages, "hosted_search = true").await;

    let run = fixture.run_task(build_task("go")).await;

    assert_eq!(run.summary, "Found it.");
    let request = get_last_request(&provider);
    let paused_message = request.messages().last().unwrap();
    assert_eq!(paused_message["role"], "assistant");
    assert_eq!(
        paused_message["content"][0]["input"],
        json!({"query": "scripted"})
    );
}
