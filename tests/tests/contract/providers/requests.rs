//! Request bodies, concurrency, redirects and reported usage.

use std::time::Duration;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute::{Code, Status};
use depute_tests::assertions::{assert_contains, get_error_message};
use depute_tests::fakes::{get_last_request, start_provider, start_text_provider};
use depute_tests::fixtures::{SessionFixture, build_task};
use depute_tests::wait::SessionExt;
use serde_json::json;

#[tokio::test]
async fn usage_matches_report_or_is_null() {
    for api_format in Wire::ALL {
        let provider = start_provider(|request| match request.prompt().as_str() {
            "unreported" => Reply::text("Done.").no_usage(),
            _ => Reply::text("Done.").usage(120, 7).cost(0.25),
        });
        let fixture = SessionFixture::with_provider(&provider, api_format, "").await;

        for (prompt, expected) in [
            ("unreported", (None, None, None)),
            ("reported", (Some(120), Some(7), Some(0.25))),
        ] {
            let usage = fixture.run_task(build_task(prompt)).await.usage;
            let actual = (usage.input_tokens, usage.output_tokens, usage.cost_usd);
            assert_eq!(actual, expected, "{api_format:?}");
        }
    }
}

#[tokio::test]
async fn max_concurrent_limits_requests_in_flight() {
    let provider = start_provider(|_| Reply::text("Done.").delay(Duration::from_millis(100)));
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, "max_concurrent = 2").await;

    for run in fixture.session.run_tasks(vec![build_task("go"); 6]).await {
        assert_eq!(run.status, Status::Completed);
    }
    assert_eq!(provider.most_at_once(), 2);
}

#[tokio::test]
async fn redirect_is_not_followed_and_loopback_bypasses_proxy() {
    let other_server = start_text_provider("Done.");
    let location = format!("{}/v1/messages", other_server.origin());
    let provider =
        start_provider(move |_| Reply::error(307, "Moved").header("location", &location));
    let config = provider.config("acme", Wire::Messages);
    let fixture = SessionFixture::new(&config, &[("HTTP_PROXY", other_server.origin())]).await;

    let run = fixture.run_task(build_task("go")).await;

    assert_contains(get_error_message(&run), "Redirects are not followed");
    assert_eq!(provider.count(), 1);
    assert_eq!(other_server.count(), 0);
}

#[tokio::test]
async fn request_body_follows_preset_and_extra_body() {
    let provider = start_text_provider("Done.");
    for (preset, token_limit_field, stream_options) in [
        (
            "openai",
            "max_completion_tokens",
            json!({"include_usage": true}),
        ),
        ("mistral", "max_tokens", json!(null)),
    ] {
        let settings =
            format!("preset = '{preset}'\nmax_output_tokens = 99\nextra_body = {{ seed = 7 }}");
        let fixture = SessionFixture::with_provider(&provider, Wire::Chat, &settings).await;

        fixture.run_task(build_task("go")).await;

        let request = get_last_request(&provider);
        assert_eq!(request.body()[token_limit_field], 99);
        assert_eq!(request.body()["seed"], 7);
        assert_eq!(request.body()["stream_options"], stream_options);
    }

    let settings = "extra_body = { model = 'other' }";
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, settings).await;
    let error = fixture.expect_rejection(build_task("go")).await;
    assert_eq!(error.code, Code::InvalidConfig);
}
