//! Access control and lifecycle of the web page's TCP listener. The browser tests in `tests/page`
//! cover what the page renders.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use depute::adapters::scripted::Reply;
use rustix::process::Signal;

use crate::harness::{
    TestEnvironment, assert_contains, expect_string, get_file_mode, read_files_recursively,
    wait_for_value, wait_until,
};

/// A raw HTTP client for the web page's listener.
struct WebClient {
    host: String,
    token: String,
}

struct HttpResponse {
    status: u16,
    /// The status line, headers and body.
    text: String,
}

impl WebClient {
    /// Runs `depute ui`, and uses the URL that it prints.
    fn new(env: &TestEnvironment) -> Self {
        Self::from_url(&expect_string(&env.run_json(0, &["ui"])["url"]))
    }

    fn from_url(url: &str) -> Self {
        let address = url.trim().strip_prefix("http://").unwrap();
        let (host, token) = address.split_once("/#token=").unwrap();

        Self {
            host: host.to_owned(),
            token: token.to_owned(),
        }
    }

    /// Returns the `Host` header and an `Authorization` header with `credential`.
    fn build_headers(&self, credential: &str) -> String {
        format!(
            "Host: {}\r\nAuthorization: Bearer {credential}\r\n",
            self.host
        )
    }

    /// Sends a request with an empty body and only `headers` and `Content-Length`.
    fn send_request_with_headers(&self, request_line: &str, headers: &str) -> HttpResponse {
        let stream = TcpStream::connect(&self.host).unwrap();
        send_http_request(stream, request_line, headers, "")
    }

    /// Sends a request with the headers that the page sends.
    fn send_authorized_request(&self, request_line: &str, body: &str) -> HttpResponse {
        let stream = TcpStream::connect(&self.host).unwrap();
        send_http_request(stream, request_line, &self.build_headers(&self.token), body)
    }
}

/// Sends an HTTP/1.0 request on `stream`. `request_line` is the method and the path.
fn send_http_request(
    mut stream: impl Read + Write,
    request_line: &str,
    headers: &str,
    body: &str,
) -> HttpResponse {
    let length = body.len();
    let request =
        format!("{request_line} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();

    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();

    HttpResponse {
        status: text[9..12].parse().unwrap(),
        text,
    }
}

/// Creates an environment in which `acme/large` succeeds and the default model fails.
fn create_environment() -> TestEnvironment {
    TestEnvironment::new(|request| {
        if request.body()["model"] == "large" {
            Reply::text("ok")
        } else {
            Reply::error(400, "no")
        }
    })
}

#[test]
fn api_requires_bearer_token() {
    let env = create_environment();
    let client = WebClient::new(&env);
    assert!(client.host.starts_with("127.0.0.1:"));

    let token = &client.token;
    let host_header = format!("Host: {}\r\n", client.host);
    let invalid_headers = [
        host_header.clone(),
        format!("{host_header}Cookie: token={token}\r\n"),
        client.build_headers(""),
        client.build_headers(&token[1..]),
        client.build_headers(&"0".repeat(32)),
    ];
    for request_line in [
        "GET /api",
        "GET /api/",
        "GET /api/changes",
        "POST /api/approve/1",
        "POST /token",
        &format!("GET /api/sessions?token={token}"),
    ] {
        for headers in &invalid_headers {
            let response = client.send_request_with_headers(request_line, headers);
            assert_eq!(response.status, 401, "{request_line} with {headers}");
        }
    }

    assert_eq!(
        client
            .send_authorized_request("GET /api/sessions", "")
            .status,
        200
    );
    assert_eq!(get_file_mode(&env.state_directory.join("page.json")), 0o600);
}

#[test]
fn foreign_host_or_origin_is_rejected_even_with_token() {
    let env = create_environment();
    let client = WebClient::new(&env);
    let host = &client.host;
    let (_, port) = host.split_once(':').unwrap();
    let foreign_origin = env.provider.origin();

    let cases = [
        (format!("Host: {host}\r\nOrigin: http://{host}\r\n"), 200),
        (
            format!("Host: localhost:{port}\r\nOrigin: http://localhost:{port}\r\n"),
            200,
        ),
        (String::new(), 403),
        (format!("Host: rebound.invalid:{port}\r\n"), 403),
        (format!("Host: {host}.rebound.invalid\r\n"), 403),
        (format!("Host: {host}\r\nHost: rebound.invalid\r\n"), 403),
        (format!("Host: {host}\r\nOrigin: {foreign_origin}\r\n"), 403),
        (format!("Host: {host}\r\nOrigin: null\r\n"), 403),
    ];
    for (headers, expected_status) in cases {
        let authorized_headers = format!("{headers}Authorization: Bearer {}\r\n", client.token);

        for request_line in ["GET /", "GET /api/sessions"] {
            let response = client.send_request_with_headers(request_line, &authorized_headers);
            assert_eq!(
                response.status, expected_status,
                "{request_line} with {headers}"
            );
            assert_contains(
                &response.text,
                &[
                    "content-security-policy: default-src 'none'; script-src 'self';",
                    "nosniff",
                ],
            );
            assert!(!response.text.contains("access-control-allow"));
        }
    }
}

#[test]
fn binary_serves_every_asset() {
    let env = create_environment();
    let client = WebClient::new(&env);
    let assets_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets");

    for (path, content) in read_files_recursively(&assets_directory) {
        if path.ends_with("types.d.ts") {
            continue;
        }

        let relative_path = path.strip_prefix(&assets_directory).unwrap();
        let url_path = format!("/{}", relative_path.display()).replace("index.html", "");
        let response =
            client.send_request_with_headers(&format!("GET {url_path}"), &client.build_headers(""));
        assert_eq!(response.status, 200, "{url_path}");
        assert!(response.text.as_bytes().ends_with(&content), "{url_path}");
    }
}

#[test]
fn page_cannot_submit_tasks_or_escalate_permissions() {
    let env = create_environment();
    env.run_json(1, &["ask", "hello"]);
    let client = WebClient::new(&env);
    let session_id = env.get_latest_session_id();

    for request_line in [
        "POST /api/sessions",
        &format!("POST /api/sessions/{session_id}/tasks"),
        "GET /api/export",
        "POST /api/prune",
        "POST /api/owner/stop",
    ] {
        let response = client.send_authorized_request(request_line, "{}");
        assert_eq!(response.status, 404, "{request_line}");
    }

    for body in [
        r#"{"options": {"permissions": "full"}}"#,
        r#"{"prompt": "other"}"#,
        r#"{"context": {}}"#,
    ] {
        let response =
            client.send_authorized_request(&format!("POST /api/retry/{session_id}.1"), body);
        assert_eq!(response.status, 400, "{}", response.text);
        assert_contains(&response.text, &["unknown field"]);
    }

    assert_eq!(env.provider.count(), 1);
}

#[test]
fn ticket_is_exchanged_for_token_only_once() {
    let env = create_environment();
    let client = WebClient::new(&env);
    let socket = UnixStream::connect(env.get_socket_path()).unwrap();
    let body = r#"{"context": {}, "with_ticket": true}"#;
    let response = send_http_request(socket, "POST /api/page", "", body);
    let (_, fragment) = response.text.split_once("#ticket=").unwrap();
    let ticket_headers = client.build_headers(&fragment[..32]);

    let response = client.send_request_with_headers("GET /api/sessions", &ticket_headers);
    assert_eq!(response.status, 401);

    let response = client.send_request_with_headers("POST /token", &client.build_headers("wrong"));
    assert_eq!(response.status, 401);

    let response = client.send_request_with_headers("POST /token", &ticket_headers);
    assert!(response.text.ends_with(&client.token));

    let response = client.send_request_with_headers("POST /token", &ticket_headers);
    assert_eq!(response.status, 401);
}

#[test]
fn restarted_daemon_keeps_url_and_requires_api_keys_for_retry() {
    let env = create_environment();
    env.run_json(1, &["ask", "hello"]);
    let old_client = WebClient::new(&env);

    env.kill_daemon(Signal::KILL);
    let session_id = env.get_latest_session_id();
    let response = old_client.send_authorized_request("GET /api/sessions", "");
    assert_contains(&response.text, &[&session_id]);

    let send_retry = || {
        let request_line = format!("POST /api/retry/{session_id}.1");
        old_client.send_authorized_request(&request_line, r#"{"model": "acme/large"}"#)
    };
    assert_contains(&send_retry().text, &["Run `depute ui` again"]);

    let new_client = WebClient::new(&env);
    assert_eq!(new_client.host, old_client.host);
    assert_eq!(send_retry().status, 200);
    assert_eq!(
        new_client
            .send_authorized_request("GET /api/sessions", "")
            .status,
        200
    );

    // A child on the Codex runtime can read `page.json`, so the file must not contain a token.
    let saved_state = fs::read_to_string(env.state_directory.join("page.json"))
        .unwrap()
        .replace('-', "");
    assert!(!saved_state.contains(&old_client.token));
    assert!(!saved_state.contains(&new_client.token));

    let session = env.run_json(0, &["watch", &session_id]);
    assert_eq!(session["runs"][0]["summary"], "ok");
}

#[test]
fn token_is_revoked_when_saved_port_is_in_use() {
    let env = create_environment();
    let old_client = WebClient::new(&env);
    env.kill_daemon(Signal::KILL);
    let _listener = wait_for_value("the port to be released", || {
        TcpListener::bind(&old_client.host).ok()
    });

    let new_client = WebClient::new(&env);

    let old_headers = new_client.build_headers(&old_client.token);
    let response = new_client.send_request_with_headers("GET /api/sessions", &old_headers);
    assert_eq!(response.status, 401);
    assert_eq!(
        new_client
            .send_authorized_request("GET /api/sessions", "")
            .status,
        200
    );
}

#[test]
fn idle_timeout_is_suspended_until_page_connects_and_disconnects() {
    let env = create_environment();
    let mut command = env.build_command(&["ui"]);
    command.env("DEPUTE_IDLE_TIMEOUT", "100ms");
    let client = WebClient::from_url(&env.run_command(&mut command).expect_code(0).stdout);
    let exceed_idle_timeout = || std::thread::sleep(Duration::from_millis(400));

    exceed_idle_timeout();
    let mut stream = TcpStream::connect(&client.host).unwrap();
    let headers = client.build_headers(&client.token);
    write!(stream, "GET /api/changes HTTP/1.1\r\n{headers}\r\n").unwrap();
    let has_event = BufReader::new(&stream)
        .lines()
        .any(|line| line.unwrap().starts_with("data:"));
    assert!(has_event);

    exceed_idle_timeout();
    assert_eq!(
        client
            .send_authorized_request("GET /api/sessions", "")
            .status,
        200
    );

    drop(stream);
    wait_until("the daemon to exit", || !env.get_socket_path().exists());
}

#[test]
fn ui_url_selects_session_or_run_by_id() {
    let env = create_environment();
    env.run_json(1, &["ask", "hello"]);
    let session_id = env.get_latest_session_id();
    let run_id = format!("{session_id}.1");
    let get_url = |id: &str| expect_string(&env.run_json(0, &["ui", id])["url"]);

    assert!(get_url(&session_id[..13]).ends_with(&format!("&session={session_id}")));
    assert!(get_url(&run_id).ends_with(&format!("&session={session_id}&run={run_id}")));

    let response = env.run_json(2, &["ui", "nothing"]);
    assert_eq!(response["error"]["code"], "NOT_FOUND");
}
