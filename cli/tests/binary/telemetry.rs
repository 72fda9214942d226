//! OpenTelemetry export: the collector receives spans, but no prompt, result or API key.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use depute::adapters::scripted::Reply;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::harness::{API_KEY, TestEnvironment, expect_array};

/// Runs a child that reads a file, with `variables` set. Returns the exported OTLP request bodies.
fn collect_exports(variables: &[(&str, &str)]) -> Vec<Bytes> {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());

    let bodies = Arc::new(Mutex::new(Vec::new()));
    let collector_bodies = bodies.clone();
    let record_body = move |body: Bytes| async move { collector_bodies.lock().push(body) };
    let router = Router::new().route("/v1/traces", post(record_body));
    runtime.spawn(axum::serve(listener, router).into_future());

    let env = TestEnvironment::new(|request| match request.tool_results().len() {
        0 => Reply::call("read_file", json!({"path": "private-name.txt"})),
        _ => Reply::text("private-result").usage(7, 3),
    });
    env.write_file("private-name.txt", "private-content");

    let mut command = env.build_command(&["ask", "private-prompt"]);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .envs(variables.iter().copied());
    env.run_command(&mut command).expect_code(0);
    env.run_depute(&["daemon", "stop"]).expect_code(0);

    bodies.lock().clone()
}

#[test]
fn session_exports_one_trace_of_runs_requests_and_tools() {
    let mut spans = Vec::new();
    for body in collect_exports(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")]) {
        let batch: Value = serde_json::from_slice(&body).unwrap();
        let scope = &batch["resourceSpans"][0]["scopeSpans"][0];
        spans.extend_from_slice(expect_array(&scope["spans"]));
    }

    let get_parent_name = |span: &Value| {
        let parent = spans
            .iter()
            .find(|candidate| candidate["spanId"] == span["parentSpanId"]);
        parent.map(|parent| &parent["name"])
    };
    let mut edges: Vec<_> = spans
        .iter()
        .map(|span| json!([get_parent_name(span), span["name"]]))
        .collect();
    edges.sort_by_key(Value::to_string);
    let expected_edges = json!([
        ["run", "request"],
        ["run", "request"],
        ["run", "tool"],
        ["session", "run"],
        [null, "session"]
    ]);
    assert_eq!(Value::Array(edges), expected_edges);

    let last_request = spans
        .iter()
        .rfind(|span| span["name"] == "request")
        .unwrap();
    let attributes = expect_array(&last_request["attributes"]);
    let get_attribute = |key: &str| {
        let attribute = attributes.iter().rfind(|attribute| attribute["key"] == key);
        &attribute.unwrap()["value"]
    };
    assert_eq!(
        get_attribute("gen_ai.response.model"),
        &json!({"stringValue": "small"})
    );
    assert_eq!(
        get_attribute("gen_ai.usage.input_tokens"),
        &json!({"intValue": "7"})
    );
}

#[test]
fn export_omits_content_and_api_key_and_can_be_disabled() {
    let bodies = collect_exports(&[("DEPUTE_LOG", "trace")]);
    let export = String::from_utf8_lossy_owned(bodies.concat());

    assert!(export.contains("gen_ai.tool.name"), "{export}");
    assert!(!export.contains("private-"), "{export}");
    assert!(!export.contains(API_KEY), "{export}");
    assert!(
        !export.starts_with('{'),
        "the default encoding should be protobuf"
    );

    assert!(collect_exports(&[("OTEL_SDK_DISABLED", "true")]).is_empty());
}
