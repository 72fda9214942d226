//! API keys: their sources, their destinations and their redaction.

use depute::adapters::provider::Wire;
use depute::adapters::scripted::Reply;
use depute::{Code, Status};
use depute_tests::assertions::{assert_contains, assert_not_contains, get_error_message};
use depute_tests::fakes::{start_provider, start_text_provider};
use depute_tests::fixtures::{SessionFixture, build_task};

const API_KEY: &str = "sk-live-4f9a1c77d2e0";
const API_KEY_SETTING: &str = "api_key_env = 'ACME_KEY'";

#[tokio::test]
async fn key_quoted_in_error_is_absent_from_results_bodies_and_store() {
    for api_format in Wire::ALL {
        let provider = start_provider(|request| {
            let message = format!(
                "Bad key {} for {}",
                request.key().unwrap(),
                request.header("x-team").unwrap()
            );
            match request.prompt().as_str() {
                "stream-error" => Reply::text("").then_error(message),
                // The padding makes the key span the offset at which error messages are truncated.
                "long-error" => Reply::error(400, &format!("{}{message}", "x".repeat(565))),
                _ => Reply::error(401, &message),
            }
        });
        let config = format!(
            "{}{API_KEY_SETTING}\nheaders = {{ x-team = 'team-secret' }}",
            provider.config("acme", api_format)
        );
        let fixture =
            SessionFixture::new(&config, &[("ACME_KEY", &format!("{API_KEY}\r\n"))]).await;

        let mut messages = String::new();
        for prompt in ["stream-error", "long-error", "unauthorized"] {
            let mut task = build_task(prompt);
            task.limits.request_retries = Some(0);
            messages += get_error_message(&fixture.run_task(task).await);
        }

        assert_contains(&messages, "Bad key [redacted] for [redacted]");
        assert_contains(&messages, "ACME_KEY");
        for request in provider.received() {
            assert_eq!(request.key(), Some(API_KEY));
            assert!(!request.contains(API_KEY));
        }
        let env = &fixture.env;
        assert!(!env.find_state_files_containing("Bad key").is_empty());
        for secret in [&API_KEY[..6], "team-secret"] {
            assert_not_contains(&messages, secret);
            assert!(
                env.find_state_files_containing(secret).is_empty(),
                "{secret}"
            );
        }
    }
}

#[tokio::test]
async fn missing_key_error_names_variable_and_sends_no_request() {
    let provider = start_text_provider("Done.");
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, API_KEY_SETTING).await;

    for (route, variable) in [("acme/m", "ACME_KEY"), ("anthropic/m", "ANTHROPIC_API_KEY")] {
        let error = fixture
            .expect_rejection(build_task("go").model(route))
            .await;
        assert_eq!(error.code, Code::AuthForbidden, "{error}");
        assert_contains(&error.message, variable);
    }
    assert_eq!(provider.count(), 0);
    assert_eq!(provider.listings(), 0);
}

#[tokio::test]
async fn preset_key_is_not_sent_to_provider_with_different_name() {
    let provider = start_text_provider("Done.");
    let config = provider.config("openai", Wire::Chat)
        + &provider.config("acme", Wire::Chat)
        + "preset = 'openai'";
    let fixture = SessionFixture::new(&config, &[("OPENAI_API_KEY", API_KEY)]).await;

    for route in ["openai/m", "acme/m"] {
        fixture.run_task(build_task("go").model(route)).await;
    }

    let requests = provider.received();
    let keys: Vec<_> = requests.iter().map(|request| request.key()).collect();
    assert_eq!(keys, [Some(API_KEY), None]);
}

#[tokio::test]
async fn key_command_output_is_cached_until_key_is_rejected() {
    let provider = start_provider(|request| match (request.key(), request.number) {
        (Some("token-1"), 3..) => Reply::error(401, "Expired"),
        _ => Reply::text("Done."),
    });
    let settings =
        "api_key_command = 'read n < count; echo $((n + 1)) > count; echo token-$((n + 1))'";
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, settings).await;
    for _ in 0..3 {
        let run = fixture.run_task(build_task("go")).await;
        assert_eq!(run.status, Status::Completed);
    }
    let requests = provider.received();
    let keys: Vec<_> = requests
        .iter()
        .map(|request| request.key().unwrap())
        .collect();
    assert_eq!(keys, ["token-1", "token-1", "token-1", "token-2"]);

    // The output of a failed command must not appear in the error.
    let settings = "api_key_command = 'echo partial-secret; exit 3'";
    let fixture = SessionFixture::with_provider(&provider, Wire::Chat, settings).await;
    let error = fixture.expect_rejection(build_task("go")).await;
    assert_contains(&error.message, "api_key_command");
    assert_not_contains(&error.message, "partial-secret");
}
