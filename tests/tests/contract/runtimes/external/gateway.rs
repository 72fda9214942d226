//! The gateway, tested by an HTTP client that uses an attempt's token.

use std::time::Duration;

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Reply};
use depute::{Depth, RunId, Session, Task};
use depute_tests::assertions::{assert_contains, assert_not_contains};
use depute_tests::fakes::{FakeProgram, start_provider, start_text_provider};
use depute_tests::fixtures::TestEnvironment;
use depute_tests::wait::{SessionExt, run_with_timeout};
use serde_json::{Value, json};

use crate::runtimes::kind::RuntimeKind::ClaudeCode;

/// A running attempt whose program only writes its gateway URL and token to a file.
struct GatewayFixture {
    url: String,
    token: String,
    run_id: RunId,
    session: Session,
    client: reqwest::Client,
    _env: TestEnvironment,
    _program: FakeProgram,
}

impl GatewayFixture {
    async fn new(config: String) -> Self {
        let program = FakeProgram::new(
            "echo $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY > tmp; mv tmp credentials; sleep 300",
        );
        let env =
            TestEnvironment::new(config + &ClaudeCode.build_command_config(&program.path)).await;
        let session = ClaudeCode.create_session(&env, |_| {}).await;
        let mut task = Task::new("Go.");
        task.limits.max_turns = Some(10_000);
        let run_id = session.spawn_task(task).await;

        while !env.has_file("credentials") {
            assert!(!session.load_run_view(run_id, Depth::Brief).await.terminal);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let credentials = env.read_file("credentials").unwrap();
        let (url, token) = credentials.trim().split_once(' ').unwrap();

        Self {
            url: url.into(),
            token: token.into(),
            run_id,
            session,
            client: reqwest::Client::builder().no_proxy().build().unwrap(),
            _env: env,
            _program: program,
        }
    }

    /// Posts `body` to `path` with the attempt's token.
    async fn send_request(&self, path: &str, body: &str) -> reqwest::Response {
        self.send_request_with_token(path, &self.token, body).await
    }

    async fn send_request_with_token(
        &self,
        path: &str,
        token: &str,
        body: &str,
    ) -> reqwest::Response {
        let url = format!("{}{path}", self.url);
        let request = self
            .client
            .post(url)
            .bearer_auth(token)
            .body(body.to_owned());
        run_with_timeout(request.send()).await.unwrap()
    }
}

/// A request body that is valid in both API formats. Its `model` is not the attempt's.
const VALID_BODY: &str = r#"{"model": "another", "stream": true, "messages": [], "input": []}"#;

#[tokio::test(flavor = "multi_thread")]
async fn token_is_valid_for_one_route_until_attempt_ends() {
    let provider = start_text_provider("the-reply");
    let fixture = GatewayFixture::new(provider.config("acme", Wire::Messages)).await;

    let response = fixture
        .send_request_with_token("/v1/messages", "another-token", VALID_BODY)
        .await;
    assert_eq!(response.status(), 401);
    let response = fixture.send_request("/v1/files", VALID_BODY).await;
    assert_eq!(response.status(), 404);
    let response = fixture.send_request("/v1/messages", VALID_BODY).await;
    assert_contains(&response.text().await.unwrap(), "the-reply");

    run_with_timeout(fixture.session.cancel(fixture.run_id))
        .await
        .unwrap();
    let response = fixture.send_request("/v1/messages", VALID_BODY).await;
    assert_eq!(response.status(), 401);

    assert_eq!(provider.count(), 1);
    let request = &provider.received()[0];
    assert_eq!(request.model, "m");
    assert_eq!(request.key(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn text_is_streamed_and_call_is_buffered_until_reply_ends() {
    for path in ["/v1/messages", "/responses"] {
        let gate = Gate::new();
        let provider_gate = gate.clone();
        let provider = start_provider(move |_| {
            Reply::text("early")
                .and_call("the_call", json!({}))
                .hold_end(&provider_gate)
        });
        let fixture = GatewayFixture::new(provider.config("acme", Wire::Messages)).await;
        let mut response = fixture.send_request(path, VALID_BODY).await;

        // Read until the stream stalls. The timeout is short once the text has arrived.
        let mut received_text = String::new();
        let mut read_timeout = Duration::from_secs(10);
        while let Ok(chunk) = tokio::time::timeout(read_timeout, response.chunk()).await {
            received_text += &String::from_utf8_lossy(&chunk.unwrap().unwrap());
            if received_text.contains("early") {
                read_timeout = Duration::from_millis(300);
            }
        }
        assert_contains(&received_text, "early");
        assert_not_contains(&received_text, "the_call");

        gate.open();
        assert_contains(&response.text().await.unwrap(), "the_call");
    }
}

/// Generates JSON from the keys and strings that the gateway parses, with random types and order.
fn generate_json(rng: &mut fastrand::Rng, depth: u32) -> Value {
    const KEYS: &str = "type role content tools name namespace call_id tool_use_id arguments \
        input output text encrypted_content parameters format execution input_schema";
    // The trailing space adds the empty string.
    const STRINGS: &str = "message assistant user developer function custom namespace \
        function_call custom_tool_call function_call_output tool_result reasoning client \
        depute: depute:{} functions 文 ";
    let choose_word = |rng: &mut fastrand::Rng, words: &'static str| {
        rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
    };

    let variant_count = if depth == 0 { 3 } else { 8 };
    match rng.u32(0..variant_count) {
        0 => [Value::Null, json!(true), json!(-1), json!(1e300)][rng.usize(..4)].clone(),
        1 | 2 => choose_word(rng, STRINGS).into(),
        3 | 4 => (0..rng.u32(..4))
            .map(|_| generate_json(rng, depth - 1))
            .collect(),
        _ => (0..rng.u32(..9))
            .map(|_| (choose_word(rng, KEYS), generate_json(rng, depth - 1)))
            .collect(),
    }
}

/// Generates a request body with the expected top-level fields and random array elements.
fn generate_request_body(rng: &mut fastrand::Rng) -> String {
    let mut body = json!({"stream": true});
    for field in ["messages", "input", "tools"] {
        body[field] = (0..rng.u32(..8)).map(|_| generate_json(rng, 3)).collect();
    }
    body.to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn random_requests_are_served_or_rejected_without_ending_attempt() {
    let provider = start_provider(|request| match request.number % 3 {
        0 => Reply::call("function", json!({"input": 1})).reasoning("thought"),
        _ => Reply::text("ok"),
    })
    .without_history();
    let mut rng = fastrand::Rng::with_seed(5);
    let format_url_setting = |api_format: Wire| {
        format!(
            "{} = {:?}\n",
            api_format.url_key(),
            provider.url(api_format)
        )
    };

    for extra_setting in [
        String::new(),
        format_url_setting(Wire::Chat),
        format_url_setting(Wire::Responses),
    ] {
        let config = provider.config("acme", Wire::Messages) + &extra_setting;
        let fixture = GatewayFixture::new(config).await;

        for iteration in 0..200 {
            let mut body = generate_request_body(&mut rng);
            match iteration % 10 {
                0 => body.truncate(body.floor_char_boundary(rng.usize(..body.len()))),
                1 => body = generate_json(&mut rng, 3).to_string(),
                2 => body = "[".repeat(10_000),
                _ => {}
            }
            let expected_status = if iteration % 10 < 3 { 400 } else { 200 };
            let path = if rng.bool() {
                "/v1/messages"
            } else {
                "/responses"
            };

            let response = fixture.send_request(path, &body).await;

            assert_eq!(response.status(), expected_status, "{body}");
            response.bytes().await.unwrap();
        }

        let run = fixture
            .session
            .load_run_view(fixture.run_id, Depth::Brief)
            .await;
        assert!(!run.terminal);
    }
}
