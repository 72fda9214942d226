//! The fuzz target for the gateway's request parsers and reply writers. No request is sent.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use axum::http::HeaderMap;
use depute_actors::Route;
use serde_json::Value;

use super::reply::decode_body;
use crate::codec::{HostedSearch, Wire};
use crate::config::Config;
use crate::provider::{NetworkState, ProviderRegistry};
use crate::runtime::external::gateway::parser::parse_request;
use crate::runtime::external::gateway::request::{ParsedRequest, Upstream};

const MODEL: &str = "m";

/// The API format of the program's request, and the name of the provider.
const CASES: [(Wire, &str); 6] = [
    (Wire::Responses, "openai"),
    (Wire::Responses, "xai"),
    (Wire::Responses, "anthropic"),
    (Wire::Responses, "deepseek"),
    (Wire::Responses, "gemini"),
    (Wire::Messages, "anthropic"),
];

static PROVIDERS: LazyLock<ProviderRegistry> = LazyLock::new(|| {
    let network = Arc::new(NetworkState::new(Path::new("")));
    ProviderRegistry::new(&Config::default(), &network)
});

/// The first line of `input` is a program's request, and the remainder is the provider's reply.
pub(super) fn check_exchange(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (request_body, reply_body) = input.split_once('\n').unwrap_or((&input, ""));

    for (api_format, provider_name) in CASES {
        let route = Route {
            provider: provider_name.into(),
            model: MODEL.into(),
        };
        let upstream = Upstream {
            provider: PROVIDERS.get(provider_name).unwrap(),
            route: &route,
            searches: vec![HostedSearch::Web],
        };

        if let Ok(request) = parse_request(api_format, request_body, &HeaderMap::new(), &upstream) {
            check_upstream_body(&request.upstream_request.body);
            check_relayed_reply(api_format, request, reply_body.as_bytes());
        }
    }
}

fn check_upstream_body(body: &[u8]) {
    let body: Value = serde_json::from_slice(body).unwrap();
    assert_eq!(body["model"], MODEL, "`model` must be {MODEL}: {body}");
    assert_eq!(body["stream"], true, "`stream` must be true: {body}");
}

/// Asserts that the program receives calls only from a complete reply, and only those that the
/// writer returns for the journal.
fn check_relayed_reply(api_format: Wire, request: ParsedRequest, reply_body: &[u8]) {
    let upstream_format = request.upstream_request.api_format;
    let mut writer = request.reply_writer;

    let mut output = String::new();
    let (mut reply, result) = decode_body(upstream_format, reply_body, usize::MAX, &mut |event| {
        writer.handle_event(event, &mut output);
        Ok(())
    });
    assert!(
        decode_call_ids(api_format, &output).is_empty(),
        "a call was forwarded before the reply was complete: {output}"
    );
    if result.is_err() {
        return;
    }

    let calls = writer.finish_reply(&mut reply, &mut HashSet::new(), &mut output);
    let recorded_ids: HashSet<_> = calls.iter().map(|call| &call.id).collect();
    assert_eq!(recorded_ids.len(), calls.len());
    for call_id in decode_call_ids(api_format, &output) {
        assert!(
            recorded_ids.contains(&call_id),
            "call {call_id} was forwarded but not recorded: {output}"
        );
    }
}

fn decode_call_ids(api_format: Wire, events: &str) -> Vec<String> {
    let (reply, _) = decode_body(api_format, events.as_bytes(), usize::MAX, &mut |_| Ok(()));
    reply.turn.calls.into_iter().map(|call| call.id).collect()
}
