//! Tests of error parsing and classification.

use std::time::{Duration, SystemTime};

use depute_actors::Code;

use crate::codec::{ApiError, Dialect};

const NO_BALANCE: (Code, bool) = (Code::Entitlement, false);
const RATE_LIMITED: (Code, bool) = (Code::RateLimited, true);
const FORBIDDEN: (Code, bool) = (Code::AuthForbidden, false);
const CONTEXT_OVERFLOW: (Code, bool) = (Code::ContextOverflow, false);
const UNKNOWN_MODEL: (Code, bool) = (Code::ModelUnavailable, false);
const PERMANENT_ERROR: (Code, bool) = (Code::RuntimeError, false);
const TRANSIENT_ERROR: (Code, bool) = (Code::RuntimeError, true);

fn parse_empty_response(status: u16, headers: &[(&'static str, &str)]) -> ApiError {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    ApiError::from_response(status, &headers, "")
}

#[test]
fn errors_are_classified_by_status_and_body() {
    let cases = [
        (
            Some(402),
            r#"{"error":{"message":"Insufficient Balance"}}"#,
            NO_BALANCE,
        ),
        (
            Some(429),
            r#"{"error":{"type":"insufficient_quota","message":"quota"}}"#,
            NO_BALANCE,
        ),
        (
            Some(400),
            r#"{"error":{"message":"Your credit balance is too low"}}"#,
            NO_BALANCE,
        ),
        (
            Some(400),
            r#"{"code":"Arrearage","message":"Access denied"}"#,
            NO_BALANCE,
        ),
        (
            Some(403),
            r#"{"error":{"type":"exceeded_current_quota_error"}}"#,
            NO_BALANCE,
        ),
        (
            Some(429),
            r#"{"error":{"code":"1113","message":"余额不足"}}"#,
            NO_BALANCE,
        ),
        (
            Some(500),
            r#"{"error":{"type":"api_error","message":"insufficient balance (1008)"}}"#,
            NO_BALANCE,
        ),
        (
            None,
            r#"{"base_resp":{"status_code":1008,"status_msg":"no funds"}}"#,
            NO_BALANCE,
        ),
        (
            Some(429),
            r#"{"error":{"type":"engine_overloaded_error"}}"#,
            RATE_LIMITED,
        ),
        (
            Some(429),
            r#"{"error":{"message":"Too many tokens; reduce the length"}}"#,
            RATE_LIMITED,
        ),
        (
            None,
            r#"{"type":"error","error":{"type":"rate_limit_error"}}"#,
            RATE_LIMITED,
        ),
        (
            Some(400),
            r#"[{"error":{"code":400,"message":"API key not valid."}}]"#,
            FORBIDDEN,
        ),
        (Some(403), "<html>Forbidden</html>", FORBIDDEN),
        (
            Some(400),
            r#"{"error":{"type":"exceed_context_size_error"}}"#,
            CONTEXT_OVERFLOW,
        ),
        (
            None,
            r#"{"code":"context_length_exceeded","message":"long"}"#,
            CONTEXT_OVERFLOW,
        ),
        (
            Some(400),
            r#"{"error":{"message":"tools[0].name: string too long"}}"#,
            PERMANENT_ERROR,
        ),
        (
            Some(404),
            r#"{"error":{"message":"model 'x' not found"}}"#,
            UNKNOWN_MODEL,
        ),
        (Some(404), "", PERMANENT_ERROR),
        (
            Some(529),
            r#"{"error":{"type":"overloaded_error"}}"#,
            TRANSIENT_ERROR,
        ),
        (
            None,
            r#"{"type":"error","error":{"type":"overloaded_error"}}"#,
            TRANSIENT_ERROR,
        ),
        (Some(502), "Bad Gateway", TRANSIENT_ERROR),
        (Some(307), "", PERMANENT_ERROR),
    ];

    for (status, body, expected) in cases {
        let error = ApiError {
            status,
            ..ApiError::from_body(body)
        };
        assert_eq!(
            error.classify_error(&Dialect::STANDARD),
            expected,
            "{status:?} {body}"
        );
    }
}

#[test]
fn retry_headers_set_the_delay() {
    for (headers, expected_millis) in [
        (&[("retry-after", "2")][..], Some(2000)),
        (&[("retry-after", "1"), ("retry-after-ms", "0")], Some(1000)),
        (&[("retry-after-ms", "250")], Some(250)),
        (&[("retry-after", "-1")], None),
        (&[("retry-after", "NaN")], None),
        (&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")], None),
    ] {
        let delay = parse_empty_response(429, headers).retry_after;
        assert_eq!(
            delay,
            expected_millis.map(Duration::from_millis),
            "{headers:?}"
        );
    }

    let future_date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(60));
    let error = parse_empty_response(429, &[("retry-after", &future_date)]);
    assert!((50..=60).contains(&error.retry_after.unwrap().as_secs()));
}

#[test]
fn retry_headers_override_the_classification() {
    let error = parse_empty_response(402, &[("retry-after", "1")]);
    assert_eq!(error.classify_error(&Dialect::STANDARD), RATE_LIMITED);

    let error = parse_empty_response(500, &[("x-should-retry", "false")]);
    assert_eq!(error.classify_error(&Dialect::STANDARD), PERMANENT_ERROR);
}
