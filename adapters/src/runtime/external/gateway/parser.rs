//! Validates a program's request, and delegates to the parser for its API format.

use axum::http::HeaderMap;
use serde_json::{Map, Value};

use super::request::{ParsedRequest, Upstream};
use super::{messages, responses};
use crate::codec::Wire;

/// The headers that providers need: feature flags, and the identity of the client program.
const FORWARDED_HEADERS: [&str; 5] = [
    "anthropic-beta",
    "anthropic-version",
    "user-agent",
    "originator",
    "x-app",
];

/// Parses a request in `api_format`. The error explains why `body` cannot be sent to `upstream`.
pub(crate) fn parse_request(
    api_format: Wire,
    body: &str,
    headers: &HeaderMap,
    upstream: &Upstream,
) -> Result<ParsedRequest, String> {
    let mut body: Map<String, Value> = serde_json::from_str(body)
        .map_err(|error| format!("The request body is not a JSON object: {error}."))?;
    let stream = body.get("stream").unwrap_or(&Value::Null);
    if *stream != Value::Bool(true) {
        return Err(format!(
            "`stream` must be true, got {stream}: the gateway supports only streaming."
        ));
    }

    // Only the route's model is requested, whichever model the program names.
    body.insert("model".to_owned(), upstream.route.model.as_str().into());

    let mut request = if api_format == Wire::Messages {
        messages::parse_request(body, upstream)?
    } else {
        responses::parse_request(body, upstream)?
    };
    for name in FORWARDED_HEADERS {
        if let Some(value) = headers.get(name) {
            request.upstream_request.headers.insert(name, value.clone());
        }
    }
    Ok(request)
}
