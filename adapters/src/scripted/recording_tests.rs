//! Replays recorded responses of real providers through a scripted provider.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use depute_actors::{Code, Usage};
use serde_json::{Value, json};

use crate::codec::{Dialect, ModelResponse, RequestError, StopReason, Wire};
use crate::config::{Config, Environment};
use crate::http::ClientPool;
use crate::provider::{NetworkState, ProviderRegistry, read_response};
use crate::scripted::{self, Received, ScriptedProvider};

fn read_recording(file_name: &str) -> Vec<u8> {
    let shared_directory = match std::env::var_os("DEPUTE_SHARED") {
        Some(directory) => PathBuf::from(directory),
        None => Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared"),
    };
    let path = shared_directory.join("recordings").join(file_name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn read_index(file_name: &str) -> Vec<Value> {
    let entries: Vec<Value> = serde_json::from_slice(&read_recording(file_name)).unwrap();
    assert!(
        entries.len() > 80,
        "{file_name} must have more than 80 entries, got {}",
        entries.len()
    );
    entries
}

/// Replies with the recording that the index entry in the body of `request` describes.
fn replay_recording(request: &Received) -> scripted::Reply {
    let entry = &request.body()["entry"];
    let status = u16::try_from(entry["http_status"].as_u64().unwrap()).unwrap();
    let content_type = entry["content_type"].as_str().unwrap_or_default();
    let body = read_recording(entry["file"].as_str().unwrap());

    let reply = scripted::Reply::raw(status, content_type, body);
    if request.body()["single_bytes"] == true {
        reply.byte_at_a_time()
    } else {
        reply
    }
}

async fn fetch_response(
    provider: &ScriptedProvider,
    api_format: Wire,
    body: Value,
) -> (ModelResponse, Result<(), RequestError>) {
    let url = format!("{}{}", provider.url(api_format), api_format.path());
    let url = url.parse().unwrap();
    let client = ClientPool::default()
        .get_client(&url, &Environment::default())
        .unwrap();

    let response = client.post(url).json(&body).send().await.unwrap();
    read_response(response, api_format, &mut || (), &mut |_| Ok(())).await
}

#[tokio::test]
#[ignore = "requires the recordings directory in $DEPUTE_SHARED"]
async fn recorded_responses_decode_to_expected_values_at_any_chunk_size() {
    let provider = ScriptedProvider::start(replay_recording).unwrap();

    for entry in read_index("index.json") {
        let file_name = entry["file"].as_str().unwrap();
        let expected = &entry["expected"];
        let api_format = serde_json::from_value(entry["wire"].clone()).unwrap();

        let decoded = fetch_response(&provider, api_format, json!({"entry": entry})).await;
        let bytewise_request = json!({"entry": entry, "single_bytes": true});
        let decoded_bytewise = fetch_response(&provider, api_format, bytewise_request).await;
        assert_eq!(decoded_bytewise, decoded, "{file_name}");

        let (response, result) = decoded;
        assert_result(file_name, &expected["error"], &response, result);
        if entry["http_status"] == 200 {
            assert_content(file_name, expected, &response);
            assert_usage(file_name, expected, api_format, &response.usage);
        }
    }
}

fn assert_result(
    file_name: &str,
    expected_error: &Value,
    response: &ModelResponse,
    result: Result<(), RequestError>,
) {
    let is_truncated = file_name.contains("no-finish");
    match result {
        Err(RequestError::Api(error)) => {
            let expected_prefix = expected_error["message"].as_str().expect(file_name);
            assert!(
                error.message.starts_with(expected_prefix),
                "{file_name}: {error:?}"
            );
            assert_eq!(
                error.classify_error(&Dialect::STANDARD),
                get_expected_classification(file_name),
                "{file_name}"
            );
        }
        Err(error) => assert!(
            error == RequestError::Truncated && is_truncated,
            "{file_name}: {error:?}"
        ),
        Ok(()) => {
            assert!(expected_error.is_null() && !is_truncated, "{file_name}");
            assert_eq!(
                response.turn.stop_reason,
                get_expected_stop_reason(file_name),
                "{file_name}"
            );
        }
    }
}

/// Returns the error code and transience that the name of a recording implies.
fn get_expected_classification(file_name: &str) -> (Code, bool) {
    let contains_any =
        |patterns: &[&str]| patterns.iter().any(|pattern| file_name.contains(pattern));

    if contains_any(&["401", "403", "400-key"]) {
        (Code::AuthForbidden, false)
    } else if file_name.contains("429") {
        (Code::RateLimited, true)
    } else if file_name.contains("context") {
        (Code::ContextOverflow, false)
    } else if file_name.contains("openrouter-error-404") {
        (Code::RuntimeError, false)
    } else if contains_any(&["404", "400-model", "mistral-error-400"]) {
        (Code::ModelUnavailable, false)
    } else if file_name.contains("openai-stream-error") {
        (Code::Entitlement, false)
    } else {
        (
            Code::RuntimeError,
            contains_any(&["gpustack", "index-reused"]),
        )
    }
}

fn get_expected_stop_reason(file_name: &str) -> StopReason {
    if file_name.contains("length") || file_name.contains("messages/openrouter-cost") {
        StopReason::TokenLimit
    } else if file_name.contains("refusal") {
        StopReason::Refused
    } else {
        StopReason::Finished
    }
}

fn assert_content(file_name: &str, expected: &Value, response: &ModelResponse) {
    let turn = &response.turn;
    let calls = turn.calls.iter().map(|call| {
        json!({
            "id": call.id,
            "name": call.name,
            "arguments_raw": call.arguments,
            "arguments": call.parse_arguments().ok(),
        })
    });
    // The decoder returns a refusal as text, but the index lists no text for a refusal.
    let text = if turn.stop_reason == StopReason::Refused {
        ""
    } else {
        &turn.text
    };

    for (field, actual) in [
        ("reported_model", json!(response.model)),
        ("text", json!(text)),
        ("reasoning", json!(response.reasoning)),
        ("tool_calls", calls.collect()),
        ("finish_reason", json!(response.finish_reason)),
        (
            "citation_urls",
            response.citations.keys().cloned().collect(),
        ),
        (
            "cached_input_tokens",
            json!(response.usage.cached_input_tokens),
        ),
    ] {
        assert_eq!(actual, expected[field], "{field} of {file_name}");
    }
}

/// Compares `usage`, which counts all input and output, with the provider's counts in `expected`,
/// which may exclude cached and reasoning tokens.
fn assert_usage(file_name: &str, expected: &Value, api_format: Wire, usage: &Usage) {
    let get_tokens = |kind: &str| expected[format!("{kind}_tokens")].as_u64();
    let excluded_input = match api_format {
        Wire::Messages => get_tokens("cached_input").unwrap() + get_tokens("cache_write").unwrap(),
        Wire::Chat | Wire::Responses => 0,
    };
    let excluded_output = match file_name {
        "chat/gemini-nonstream-tool.json" => 62,
        _ if file_name.starts_with("chat/xai") => get_tokens("reasoning").unwrap_or(0),
        _ => 0,
    };

    let expected_input = get_tokens("input").map(|tokens| tokens + excluded_input);
    let expected_output = get_tokens("output").map(|tokens| tokens + excluded_output);
    assert_eq!(usage.input_tokens, expected_input, "input of {file_name}");
    assert_eq!(
        usage.output_tokens, expected_output,
        "output of {file_name}"
    );

    let to_nano_usd = |usd: f64| (usd * 1e9).round();
    let expected_cost = expected["cost_usd"].as_f64().map(to_nano_usd);
    assert_eq!(
        usage.cost_usd.map(to_nano_usd),
        expected_cost,
        "cost of {file_name}"
    );
}

#[test]
#[ignore = "requires the recordings directory in $DEPUTE_SHARED"]
fn recorded_model_names_match_as_expected() {
    let network = Arc::new(NetworkState::new("unused".as_ref()));
    let providers = ProviderRegistry::new(&Config::default(), &network);

    for entry in read_index("model-identity.json") {
        let requested = entry["requested"].as_str().unwrap();
        let reported = entry["reported"].as_str().unwrap();
        let provider_name = match entry["provider"].as_str().unwrap() {
            "zai" => "glm",
            name => name,
        };
        let mut identity = providers
            .get(provider_name)
            .map_or_default(|provider| provider.build_identity(requested));

        let is_same = entry["verdict"] == "same";
        let is_known_alias =
            entry["verdict"] == "alias" && identity.aliases.iter().any(|alias| alias == reported);
        assert_eq!(
            identity.accepts_model(requested, reported),
            is_same || is_known_alias,
            "{entry}"
        );

        identity.aliases.clear();
        assert_eq!(
            identity.accepts_model(requested, reported),
            is_same,
            "without aliases: {entry}"
        );
    }
}
