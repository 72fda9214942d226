//! Protects the page's port from other origins and from other local processes.

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use depute_actors::{Code, Error};

use crate::protocol::ErrorResponse;

const CONTENT_SECURITY_POLICY: &str = "\
    default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

const SECURITY_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Rejects a request with a foreign `Origin` (a cross-site request) or a foreign `Host` (DNS
/// rebinding), and adds [`SECURITY_HEADERS`] to every response.
pub async fn enforce_same_origin(
    State(port): State<u16>,
    request: Request,
    next: Next,
) -> impl IntoResponse {
    if is_same_origin(request.headers(), port) {
        return (SECURITY_HEADERS, next.run(request).await);
    }

    let message = format!(
        "This port accepts requests only from the page at http://127.0.0.1:{port}. \
         Open the page with `depute ui`."
    );
    let error = ErrorResponse::from(Error::new(Code::AuthForbidden, message));
    (SECURITY_HEADERS, error.into_response())
}

/// True if `headers` has exactly one `Host`, which is loopback with `port`, and no other `Origin`.
fn is_same_origin(headers: &HeaderMap, port: u16) -> bool {
    ["127.0.0.1", "localhost"].iter().any(|hostname| {
        let expected_host = format!("{hostname}:{port}");
        let expected_origin = format!("http://{expected_host}");

        headers.get_all(HOST).iter().eq([&expected_host])
            && headers
                .get_all(ORIGIN)
                .iter()
                .all(|origin| *origin == expected_origin)
    })
}

/// Returns the bearer token in `headers`, or an empty string if there is none.
pub fn get_bearer_token(headers: &HeaderMap) -> &str {
    headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
        .unwrap_or_default()
}

/// Builds the 401 response for a missing or invalid token or ticket.
pub fn build_unauthorized_response() -> Response {
    let message = "The token is missing or invalid. Open the URL that `depute ui` prints.";
    let error = ErrorResponse::from(Error::new(Code::AuthForbidden, message));

    (
        StatusCode::UNAUTHORIZED,
        [(WWW_AUTHENTICATE, "Bearer")],
        error,
    )
        .into_response()
}
