//! The HTTP API, called by a client other than `depute`.

use depute::adapters::scripted::Reply;
use futures::{Stream, StreamExt};
use reqwest::Method;
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use crate::fixtures::create_hanging_environment;
use crate::harness::{API_KEY, TestEnvironment, expect_array, expect_string};

/// An HTTP client on the daemon's Unix socket. Paths are relative to `/api/`.
struct ApiClient(reqwest::Client);

impl ApiClient {
    /// Starts the daemon of `env`, and builds a client for its socket.
    fn new(env: &TestEnvironment) -> Self {
        env.run_depute(&["daemon", "start"]).expect_code(0);

        let builder = reqwest::Client::builder()
            .unix_socket(env.get_socket_path())
            .tls_certs_only([]);
        Self(builder.build().unwrap())
    }

    /// Returns the status code and the JSON body of the response.
    async fn send_request(&self, method: Method, path: &str, body: &str) -> (u16, Value) {
        let request = self.0.request(method, format!("http://depute/api/{path}"));
        let response = request.body(body.to_owned()).send().await.unwrap();

        (response.status().as_u16(), response.json().await.unwrap())
    }

    async fn post_json(&self, path: &str, body: Value) -> (u16, Value) {
        self.send_request(Method::POST, path, &body.to_string())
            .await
    }

    async fn open_stream(&self, path: &str) -> impl Stream<Item = Sse> + Unpin + use<> {
        let request = self.0.get(format!("http://depute/api/{path}"));
        let response = request.send().await.unwrap();

        Box::pin(SseStream::from_bytes_stream(response.bytes_stream()).map(Result::unwrap))
    }
}

fn parse_event_data(event: &Sse) -> Value {
    serde_json::from_str(event.data.as_ref().unwrap()).unwrap()
}

/// Reads `updates` until one reports an idle session. Returns the events and that update's cursor.
async fn read_until_idle(updates: &mut (impl Stream<Item = Sse> + Unpin)) -> (Vec<Value>, String) {
    let mut events = Vec::new();

    loop {
        let update = updates.next().await.unwrap();
        let data = parse_event_data(&update);
        events.extend_from_slice(expect_array(&data["events"]));

        if data["idle"] == true {
            return (events, update.id.unwrap());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn session_streams_updates_and_reuses_context_for_retries_and_added_tasks() {
    let env = TestEnvironment::new(|request| match request.number {
        1 => Reply::error(400, "No."),
        _ => Reply::text("Yes."),
    });
    let client = ApiClient::new(&env);
    let mut changes = client.open_stream("changes").await;
    changes.next().await.unwrap();

    // Create a session whose only run fails.
    let body = json!({
        "context": {
            "config": {"text": env.read_config()},
            "environment": {"ACME_API_KEY": API_KEY},
        },
        "options": {"workspace": env.workspace},
        "work": {"tasks": [{"prompt": "One."}]},
    });
    let (_, session) = client.post_json("sessions", body).await;
    let session_id = expect_string(&session["session_id"]);
    assert_eq!(changes.next().await.unwrap().event, None);

    let updates_path = format!("sessions/{session_id}/updates");
    let mut updates = client.open_stream(&updates_path).await;
    let (events, cursor) = read_until_idle(&mut updates).await;
    assert_eq!(events.last().unwrap()["status"], "failed");

    // Retry the run, then replay the retry's events from the cursor.
    let body = json!({"model": "acme/large"});
    let (status, _) = client.post_json(&format!("retry/{session_id}"), body).await;
    assert_eq!(status, 200);

    let (retry_events, _) = read_until_idle(&mut updates).await;
    assert_eq!(retry_events.last().unwrap()["status"], "completed");

    let replay_path = format!("{updates_path}?after={cursor}");
    let (replayed_events, _) = read_until_idle(&mut client.open_stream(&replay_path).await).await;
    assert_eq!(replayed_events, retry_events);

    // Add a task without sending the context again.
    let tasks_path = format!("sessions/{session_id}/tasks");
    let body = json!({"tasks": [{"prompt": "Two."}]});
    let (_, response) = client.post_json(&tasks_path, body).await;
    read_until_idle(&mut updates).await;

    let run_path = format!("runs/{}", expect_string(&response["runs"][0]));
    let (_, detail) = client.send_request(Method::GET, &run_path, "").await;
    assert_eq!(detail["prompt"], "Two.");
    assert_eq!(detail["run"]["summary"], "Yes.");
    for request in env.provider.received() {
        assert_eq!(request.key(), Some(API_KEY));
    }

    // Stopping the daemon ends both streams with a `closed` event.
    let (status, _) = client.post_json("owner/stop", json!({})).await;
    assert_eq!(status, 200);

    for stream in [updates, changes] {
        let last_event = stream.collect::<Vec<_>>().await.pop().unwrap();
        assert_eq!(last_event.event.as_deref(), Some("closed"));
        assert_eq!(
            parse_event_data(&last_event)["error"]["code"],
            "INTERRUPTED"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_have_json_body_and_matching_status() {
    let env = create_hanging_environment();
    let client = ApiClient::new(&env);
    let id = env.create_session(0, &["ask", "--detach", "Hi."]);

    let misspelled_body = r#"{"modle": "acme/large"}"#;
    let cases: [(Method, &str, &str, u16); _] = [
        (Method::GET, "nothing", "", 404),
        (Method::DELETE, "sessions", "", 404),
        (Method::GET, "sessions?limit=many", "", 400),
        (Method::GET, &format!("sessions/{id}?depth=deep"), "", 400),
        (Method::GET, &format!("sessions/{id}.7/updates"), "", 404),
        (Method::GET, &format!("runs/{id}"), "", 404),
        (Method::POST, "sessions", "[null", 400),
        (Method::POST, &format!("retry/{id}.1"), misspelled_body, 400),
        (Method::POST, &format!("retry/{id}.1"), "", 409),
        (Method::POST, &format!("approve/{id}"), "", 404),
        (Method::POST, "owner/stop", r#"{"if_idle": true}"#, 409),
    ];
    for (method, path, body, expected_status) in cases {
        let (status, response) = client.send_request(method, path, body).await;
        assert_eq!(status, expected_status, "{path}: {response}");
        assert!(
            response["error"]["message"].is_string(),
            "{path}: {response}"
        );
    }

    // Empty query parameters are not errors.
    let path = "sessions?before=&limit=&status=&name=";
    let (_, listing) = client.send_request(Method::GET, path, "").await;
    assert_eq!(listing["sessions"][0]["status"], "running");
}

#[tokio::test]
async fn context_without_config_loads_path_from_its_environment() {
    let env = TestEnvironment::new(|_| Reply::text("Done."));
    let body = json!({
        "context": {"environment": {"DEPUTE_CONFIG": env.config_path, "ACME_API_KEY": API_KEY}},
        "options": {"workspace": env.workspace},
        "work": {"tasks": [{"prompt": "Go."}]},
    });

    let (status, session) = ApiClient::new(&env).post_json("sessions", body).await;
    assert_eq!(status, 200, "{session}");

    let session_id = expect_string(&session["session_id"]);
    let output = env.run_depute(&["watch", &session_id]).expect_code(0);
    assert_eq!(output.stdout, "Done.\n");
}
