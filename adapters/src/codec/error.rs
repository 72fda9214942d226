//! Request errors, and their classification by HTTP status and response body.

use std::time::{Duration, SystemTime};

use depute_actors::{Code, Error};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::dialect::Dialect;

/// The error codes of GLM and MiniMax for an exhausted balance.
const NO_BALANCE_CODES: &[&str] = &["1113", "1008"];
const NO_BALANCE_PHRASES: &[&str] = &[
    "credit balance",
    "arrearage",
    "exceeded_current_quota",
    "insufficient balance",
    "billing_error",
];
const INVALID_KEY_PHRASES: &[&str] = &[
    "authentication_error",
    "permission_error",
    "invalid_api_key",
    "incorrect api key",
    "api key not valid",
];
const RATE_LIMIT_PHRASES: &[&str] = &["rate_limit", "rate limit"];
const CONTEXT_OVERFLOW_PHRASES: &[&str] = &[
    "context length",
    "context_length",
    "context window",
    "context size",
    "context_size",
    "prompt is too long",
    "input is too long",
    "prompt too long",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "range of input length",
    "reduce the length",
    "request_too_large",
];
const UNKNOWN_MODEL_PHRASES: &[&str] = &[
    "model_not_found",
    "invalid_model",
    "not a valid model",
    "model not exist",
    "model not found",
];
const INVALID_REQUEST_PHRASES: &[&str] = &["invalid_request", "invalid_prompt", "--jinja"];

/// Why a request did not produce a complete turn.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestError {
    /// The provider reported an error.
    Api(Box<ApiError>),
    /// The connection failed. The string is the root cause.
    Connection(String),
    /// The stream closed before its end-of-stream marker.
    Truncated,
    /// The response does not conform to its API format. The string is the parse error.
    Malformed(String),
    /// The response exceeded a limit. The string describes what was received.
    TooLarge(String),
    /// The request was aborted locally, such as by the stream listener.
    Aborted(Error),
}

impl From<ApiError> for RequestError {
    fn from(error: ApiError) -> Self {
        Self::Api(Box::new(error))
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self::Aborted(error)
    }
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let mut root_cause: &dyn std::error::Error = &error;
        while let Some(source) = root_cause.source() {
            root_cause = source;
        }
        Self::Connection(root_cause.to_string())
    }
}

/// An error that a provider reported, in an HTTP error response or in a stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiError {
    /// The HTTP status of the response, or else the status in the error body.
    pub status: Option<u16>,
    /// The provider's error type.
    pub kind: String,
    /// The provider's error code.
    pub code: String,
    /// The provider's message, which may contain the API key.
    pub message: String,
    /// The delay from the `Retry-After` or `Retry-After-Ms` header.
    pub retry_after: Option<Duration>,
    /// True if the response has `x-should-retry: false`.
    pub forbids_retry: bool,
}

impl ApiError {
    /// Parses an error `body` in any of the schemas that providers use. A body that matches none
    /// becomes the message.
    pub fn from_body(body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let root = json.get(0).unwrap_or(&json);
        let error = [&root["error"], &root["base_resp"]]
            .into_iter()
            .find(|value| value.is_object())
            .unwrap_or(root);

        let message_fields = [
            &error["message"],
            &error["status_msg"],
            &root["error"],
            &root["detail"],
        ];
        let mut message =
            find_first_text(&message_fields).unwrap_or_else(|| body.trim().to_owned());
        if let Some(upstream_error) = error["metadata"]["raw"].as_str() {
            message = format!("{message} ({upstream_error})");
        }

        let status = [&error["status_code"], &error["code"]]
            .into_iter()
            .filter_map(Value::as_u64)
            .filter_map(|status| u16::try_from(status).ok())
            .find(|status| (400..600).contains(status));

        Self {
            status,
            kind: find_first_text(&[&error["type"], &error["status"]]).unwrap_or_default(),
            code: find_first_text(&[&error["code"], &error["status_code"]]).unwrap_or_default(),
            message,
            ..Self::default()
        }
    }

    /// Parses a response whose `status` is not 2xx.
    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        Self {
            status: Some(status),
            retry_after: parse_retry_after(headers),
            forbids_retry: get_header(headers, "x-should-retry") == Some("false"),
            ..Self::from_body(body)
        }
    }

    /// Returns the error code, and whether the error is transient.
    pub(crate) fn classify_error(&self, dialect: &Dialect) -> (Code, bool) {
        let text = format!("{} {} {}", self.kind, self.code, self.message).to_lowercase();
        let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));

        // Status 0 denotes an error in a stream that has no status of its own.
        let status = self.status.unwrap_or(0);
        let is_balance_exhausted = (status == 402 && self.retry_after.is_none())
            || (text.contains("insufficient_quota") && !dialect.quota_is_rate_limit)
            || NO_BALANCE_CODES.contains(&self.code.as_str())
            || contains_any(NO_BALANCE_PHRASES);
        let is_overflow = contains_any(CONTEXT_OVERFLOW_PHRASES) && !text.contains("try again");

        let (code, is_transient) = match status {
            _ if is_balance_exhausted => (Code::Entitlement, false),
            401 | 403 => (Code::AuthForbidden, false),
            402 | 429 => (Code::RateLimited, true),
            0 | 400 if contains_any(INVALID_KEY_PHRASES) => (Code::AuthForbidden, false),
            0 if contains_any(RATE_LIMIT_PHRASES) => (Code::RateLimited, true),
            413 => (Code::ContextOverflow, false),
            0 | 400 | 422 if is_overflow => (Code::ContextOverflow, false),
            0 | 400 | 404 | 422 if contains_any(UNKNOWN_MODEL_PHRASES) => {
                (Code::ModelUnavailable, false)
            }
            404 if text.contains("model") && !text.contains("<html") => {
                (Code::ModelUnavailable, false)
            }
            0 | 408 | 500..600 => (Code::RuntimeError, !contains_any(INVALID_REQUEST_PHRASES)),
            _ => (Code::RuntimeError, false),
        };
        (code, is_transient && !self.forbids_retry)
    }
}

/// Returns the first of `candidates` that is a number or a non-empty string, as a string.
fn find_first_text(candidates: &[&Value]) -> Option<String> {
    candidates.iter().find_map(|value| match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    })
}

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// Parses `Retry-After-Ms` and `Retry-After`. If they differ, the longer delay satisfies both.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let parse_duration = |name, units_per_second: f64| {
        let units: f64 = get_header(headers, name)?.parse().ok()?;
        Duration::try_from_secs_f64(units / units_per_second).ok()
    };
    let parse_date = || {
        let date = httpdate::parse_http_date(get_header(headers, "retry-after")?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    };

    let standard_delay = parse_duration("retry-after", 1.0).or_else(parse_date);
    parse_duration("retry-after-ms", 1e3).max(standard_delay)
}
