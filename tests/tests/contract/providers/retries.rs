//! Failed requests: stream errors, retries, rate limits and cached errors.

use std::time::{Duration, Instant};

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Reply};
use depute::{Code, Retry, Status, Task};
use depute_tests::assertions::{assert_contains, assert_failed, get_error_code, get_error_message};
use depute_tests::fakes::{start_provider, start_text_provider};
use depute_tests::fixtures::{SessionFixture, build_task};
use depute_tests::wait::SessionExt;
use serde_json::json;

#[tokio::test]
async fn failed_or_truncated_stream_fails_run_without_executing_calls() {
    for api_format in Wire::ALL {
        let provider = start_provider(|request| {
            let reply = Reply::text("Partial text")
                .and_call("write_file", json!({"path": "new.txt", "content": "x"}));
            match request.prompt().as_str() {
                "error" => reply.then_error("Inference engine crashed"),
                _ => reply.then_cut(),
            }
        });
        let fixture = SessionFixture::with_provider(&provider, api_format, "").await;

        for (prompt, expected_message) in [
            ("error", "Inference engine crashed"),
            ("truncate", "stopped before the end"),
        ] {
            let mut task = build_task(prompt);
            task.limits.request_retries = Some(0);
            let run = fixture.run_task(task).await;

            assert_failed(&run, Code::RuntimeError);
            assert_eq!(run.summary, "Partial text");
            assert_contains(get_error_message(&run), expected_message);
            assert!(run.error.unwrap().retryable);
        }
        assert!(!fixture.env.has_file("new.txt"));
    }
}

#[tokio::test]
async fn only_transient_errors_are_retried_up_to_limit() {
    let provider = start_provider(|request| match request.prompt().as_str() {
        "recovers" if request.number == 1 => Reply::text("Discarded text").then_cut(),
        "recovers" => Reply::text("The answer."),
        "overloaded" => Reply::error(529, "Overloaded"),
        _ => Reply::error(400, "Bad field"),
    });
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, "").await;

    let run = fixture.run_task(build_task("recovers")).await;
    assert_eq!(run.status, Status::Completed);
    assert_eq!(run.summary, "The answer.");
    assert_eq!(run.usage.requests, 2);

    for (prompt, http_status, request_count) in [("overloaded", 529, 2), ("invalid", 400, 1)] {
        let mut task = build_task(prompt);
        task.limits.request_retries = Some(1);
        let run = fixture.run_task(task).await;

        assert_eq!(run.error.unwrap().http_status, Some(http_status));
        assert_eq!(run.usage.requests, request_count);
    }
    assert_eq!(provider.count(), 5);
}

#[tokio::test]
async fn rate_limit_delays_only_its_provider_for_retry_after() {
    let gate = Gate::new();
    let provider_gate = gate.clone();
    let limited_provider = start_provider(move |request| match request.number {
        ..=5 => Reply::error(429, "Slow down")
            .header("retry-after", "2")
            .hold(&provider_gate),
        _ => Reply::text("Done."),
    });
    let other_provider = start_text_provider("Done.");
    let config =
        limited_provider.config("acme", Wire::Chat) + &other_provider.config("other", Wire::Chat);
    let fixture = SessionFixture::new(&config, &[]).await;

    // The 2 s cooldown exceeds `hard_timeout`, and must not count toward that limit.
    let mut task = build_task("go");
    task.limits.hard_timeout = Some(Duration::from_millis(1900).into());
    let run_ids = fixture.session.spawn(vec![task; 5]).await.unwrap();
    limited_provider.wait_for(5).await;
    let rate_limited_at = Instant::now();
    gate.open();
    limited_provider.wait_until_idle().await;

    let other_run = fixture.run_task(build_task("go").model("other/m")).await;
    assert_eq!(other_run.status, Status::Completed);
    assert_eq!(limited_provider.count(), 5);

    for run in fixture.session.wait_for_runs(&run_ids).await {
        assert_eq!(run.status, Status::Completed);
    }
    let delays: Vec<_> = limited_provider.received()[5..]
        .iter()
        .map(|request| request.at - rate_limited_at)
        .collect();
    assert_eq!(delays.len(), 5);
    assert!(delays[0] >= Duration::from_secs(2), "{delays:?}");
    assert!(
        delays[4] - delays[0] > Duration::from_millis(20),
        "{delays:?}"
    );
}

#[tokio::test]
async fn retry_after_above_idle_timeout_fails_immediately() {
    let provider = start_provider(|_| Reply::error(429, "Later").header("retry-after", "3600"));
    let fixture = SessionFixture::with_provider(&provider, Wire::Messages, "").await;

    let run = fixture.run_task(build_task("go")).await;

    assert_eq!(get_error_code(&run), Some(Code::RateLimited));
    assert_contains(get_error_message(&run), "3600s");
    assert_eq!(provider.count(), 1);
}

#[tokio::test]
async fn retry_after_that_fails_one_child_does_not_fail_child_with_longer_timeout() {
    let provider = start_provider(|request| match request.number {
        1 => Reply::error(429, "Later").header("retry-after", "100"),
        _ => Reply::text("Done."),
    });
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, "").await;

    let mut short_timeout_task = build_task("go");
    short_timeout_task.limits.idle_timeout = Some(Duration::from_secs(30).into());
    let run = fixture.run_task(short_timeout_task).await;
    assert_eq!(get_error_code(&run), Some(Code::RateLimited));

    let run = fixture.run_task(build_task("go")).await;
    assert_eq!(run.status, Status::Completed);
}

#[tokio::test]
async fn cached_access_error_fails_fan_out_but_not_retry_or_other_model() {
    for (http_status, expected_code) in [(402, Code::Entitlement), (403, Code::AuthForbidden)] {
        let provider = start_provider(move |request| match request.number {
            1 => Reply::error(http_status, "No"),
            _ => Reply::text("Done."),
        });
        let fixture =
            SessionFixture::with_provider(&provider, Wire::Chat, "max_concurrent = 1").await;

        let runs = fixture.session.run_tasks(vec![build_task("go"); 20]).await;
        for run in &runs {
            assert_eq!(get_error_code(run), Some(expected_code));
        }
        assert_eq!(provider.count(), 1);

        let other_run = fixture.run_task(build_task("go").model("acme/free")).await;
        assert_eq!(other_run.status, Status::Completed);

        let run_id = runs[0].logical_run_id;
        fixture
            .session
            .retry(run_id, Retry::default())
            .await
            .unwrap();
        let retried_run = fixture.session.wait_for_run(run_id).await;
        assert_eq!(retried_run.status, Status::Completed);
    }
}

#[tokio::test]
async fn key_rejected_for_one_model_is_tried_on_fallback() {
    let provider = start_provider(|request| match request.model.as_str() {
        "m" => Reply::error(401, "key not allowed to access model"),
        _ => Reply::text("Done."),
    });
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, "").await;
    let task = Task {
        fallback: vec!["acme/other".into()],
        ..build_task("go")
    };

    let run = fixture.run_task(task).await;

    assert_eq!(run.status, Status::Completed, "{run:#?}");
    assert_eq!(provider.count(), 2);
}
