//! The size of the conversation, in the context window and in the journal.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Reply, ScriptedProvider};
use depute::{Code, Retry, Status};
use depute_tests::assertions::{assert_contains, get_error_code};
use depute_tests::fakes::start_provider;
use depute_tests::fixtures::{SessionFixture, TestEnvironment, build_task};
use depute_tests::wait::SessionExt;
use serde_json::json;

use super::helpers::{build_read_call, build_task_with_max_turns, start_strict_provider};

const FILE_COUNT: usize = 10;

/// Starts a provider that reads one file in each turn, and rejects requests above `max_bytes`.
fn start_file_reading_provider(max_bytes: usize) -> ScriptedProvider {
    start_strict_provider(move |request| {
        let turn = request.turn();
        let reply = if request.bytes.len() > max_bytes {
            Reply::error(400, "prompt is too long")
        } else if turn <= FILE_COUNT {
            Reply::calls([build_read_call(&format!("{turn}.txt"))]).reasoning("next page")
        } else {
            Reply::text("Done.")
        };
        reply.usage(request.bytes.len() as u64 / 4, 5)
    })
}

/// Writes `FILE_COUNT` files of about 10 kB each, starting with `1.txt`.
fn write_input_files(env: &TestEnvironment) {
    for file_number in 1..=FILE_COUNT {
        let line = format!("page {file_number} {}\n", "word ".repeat(200));
        env.write_file(format!("{file_number}.txt"), line.repeat(10));
    }
}

#[tokio::test]
async fn old_tool_output_is_dropped_before_overflow_and_stays_dropped_after_resume() {
    for api_format in Wire::ALL {
        let provider = start_file_reading_provider(64_000);
        let fixture =
            SessionFixture::with_provider(&provider, api_format, "context_window = 16000").await;
        write_input_files(&fixture.env);

        let run = fixture.run_task(build_task_with_max_turns(8)).await;
        let run = fixture
            .session
            .resume_run_and_wait(run.logical_run_id, Retry::on("acme/m"))
            .await;

        assert_eq!(run.status, Status::Completed);
        assert_eq!(provider.count(), 11);
        let mut dropped_counts = Vec::new();
        for request in &provider.received()[1..] {
            let results = request.tool_results();
            assert_contains(results.last().unwrap(), &format!("page {} ", results.len()));
            let dropped_results = results.iter().filter(|result| result.contains("dropped"));
            dropped_counts.push(dropped_results.count());
        }
        assert!(dropped_counts.is_sorted(), "{dropped_counts:?}");
        assert_eq!(dropped_counts[2], 0, "{dropped_counts:?}");
        assert!(dropped_counts[7] > 0, "{dropped_counts:?}");
    }
}

#[tokio::test]
async fn overflow_is_retried_with_shorter_history_unless_nothing_can_be_dropped() {
    const MAX_BYTES: usize = 50_000;
    let provider = start_file_reading_provider(MAX_BYTES);
    let fixture =
        SessionFixture::with_provider(&provider, Wire::Messages, "preset = 'anthropic'").await;
    write_input_files(&fixture.env);

    let run = fixture.run_task(build_task("go")).await;
    assert_eq!(run.status, Status::Completed);
    assert_eq!(provider.count(), 12);
    let requests = provider.received();
    let rejected_index = requests
        .iter()
        .position(|request| request.bytes.len() > MAX_BYTES)
        .unwrap();
    assert!(requests[rejected_index].contains("signed:"));
    assert!(!requests[rejected_index + 1].contains("signed:"));

    let run = fixture.run_task(build_task(&"long ".repeat(20_000))).await;
    assert_eq!(get_error_code(&run), Some(Code::ContextOverflow));
    assert_eq!(run.usage.requests, 1);
}

#[tokio::test]
async fn journal_stores_each_turn_once() {
    let provider = start_provider(|request| match request.turn() {
        turn @ ..=25 => Reply::call("glob", json!({"pattern": format!("pattern-{turn}-*")}))
            .reasoning(format!("thought {turn}.")),
        _ => Reply::text("Done."),
    });
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, "").await;

    let run = fixture.run_task(build_task("go")).await;

    assert_eq!(run.status, Status::Completed);
    let journal = fixture.env.handle.journal(run.logical_run_id).await;
    let journal_text = format!("{:?}", journal.unwrap());
    for turn in 1..=25 {
        assert_eq!(journal_text.matches(&format!("thought {turn}.")).count(), 1);
    }
}
