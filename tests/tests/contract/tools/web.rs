//! The `web_fetch` tool: response decoding, redirects and approval of loopback addresses.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::get;
use depute::{Permissions, Source, Trust};
use depute_tests::fakes::{RecordingApprover, start_http_server};
use depute_tests::fixtures::tools::{ToolFixture, ToolStep, assert_step_results};

async fn stream_infinite_body() -> Body {
    let chunk = Ok::<_, String>("x".repeat(65536));
    Body::from_stream(futures::stream::repeat(chunk))
}

#[tokio::test]
async fn fetch_returns_text_and_source_or_specific_error() {
    let html = Html("<title>Tea</title><script>x()</script><h1>Green</h1>");
    let latin1_headers = [("content-type", "text/plain; charset=iso-8859-1")];
    let png_headers = [("content-type", "image/png")];
    let router = Router::new()
        .route("/moved", get(Redirect::to("page")))
        .route("/page", get(html))
        .route("/latin", get((latin1_headers, b"caf\xe9")))
        .route("/image", get((png_headers, b"\x89PNG\0")))
        .route("/gone", get((StatusCode::GONE, "Try later")))
        .route("/loop", get(Redirect::to("loop")))
        .route("/file", get(Redirect::to("file:///x")))
        .route("/infinite", get(stream_infinite_body));
    let origin = start_http_server(router).await;
    let fixture = ToolFixture::new().await;
    let session = fixture.create_session(Permissions::Full).await;
    let cases = [
        ("moved", "/page]\n# Green"),
        ("latin", "café"),
        ("image", "is binary (image/png)"),
        ("gone", "410 Gone.\nTry later"),
        ("loop", "10 redirects"),
        ("file", "Only http and https"),
        ("infinite", "only its first 5 MiB"),
    ];
    let cases =
        cases.map(|(path, expected)| (ToolStep::fetch_url(&format!("{origin}/{path}")), expected));

    let run = assert_step_results(&session, cases).await;

    let expected_source = Source {
        uri: format!("{origin}/page"),
        title: Some("Tea".into()),
        trust: Trust::External,
    };
    assert_eq!(run.sources[0], expected_source);
    assert_eq!(run.sources.len(), 3);
}

#[tokio::test]
async fn loopback_address_requires_approval_even_after_redirect() {
    static REQUEST_COUNT: AtomicUsize = AtomicUsize::new(0);
    let count_request = || async { format!("request {}", REQUEST_COUNT.fetch_add(1, SeqCst) + 1) };
    let target_url = start_http_server(Router::new().fallback(count_request)).await;
    let redirect = Redirect::to(&target_url.replace("127.0.0.1", "localhost"));
    let redirect_url = start_http_server(Router::new().fallback(redirect)).await;
    let fixture = ToolFixture::new().await;

    let session = fixture.create_session(Permissions::Edit).await;
    assert_step_results(&session, [(ToolStep::fetch_url(&target_url), "Denied")]).await;

    let approver = RecordingApprover::new(|request| !request.summary.contains("localhost"));
    let session = fixture
        .create_attended_session(Permissions::Edit, &approver)
        .await;
    assert_step_results(&session, [(ToolStep::fetch_url(&redirect_url), "Denied")]).await;
    assert_eq!(approver.requests().len(), 2);
    assert_eq!(REQUEST_COUNT.load(SeqCst), 0);

    let approver = RecordingApprover::new(|_| true);
    let session = fixture
        .create_attended_session(Permissions::Edit, &approver)
        .await;
    assert_step_results(
        &session,
        [(ToolStep::fetch_url(&redirect_url), "request 1")],
    )
    .await;
}
