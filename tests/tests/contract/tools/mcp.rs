//! Tools of MCP servers, over stdio and HTTP.

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use depute::adapters::provider::Wire;
use depute::{Limits, Permissions, Status, Task};
use depute_tests::assertions::{assert_contains, assert_not_contains};
use depute_tests::fakes::{start_http_server, start_text_provider};
use depute_tests::fixtures::tools::{
    ToolFixture, ToolStep, assert_step_results, build_step_task, run_step_task,
};
use depute_tests::fixtures::{TestEnvironment, build_task, find_external_program};
use futures::future::join_all;
use serde_json::{Value, json};

use super::process_monitor::ProcessMonitor;

/// A stdio server with three tools: `print_env` is read-only, `crash` exits with status 9, and
/// `hang` never replies. Each start appends a line to the file `starts`.
const STDIO_SERVER_SCRIPT: &str = r#"
echo start >> starts
if [ -p alive ]; then exec 3> alive; echo >&3; fi
format_tool() {
    printf '{"name":"%s","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":%s}}' $1 $2
}
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
        *'"initialize"'*)
            info='"serverInfo":{"name":"s","version":"1"}'
            result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},'$info'}' ;;
        *'"tools/list"'*)
            tools=$(format_tool print_env true),$(format_tool crash false),$(format_tool hang false)
            result="{\"tools\":[$tools]}" ;;
        *'"print_env"'*)
            text="configured=$CONFIGURED key=$ACME_KEY other=$UNLISTED."
            result="{\"content\":[{\"type\":\"text\",\"text\":\"$text\"}]}" ;;
        *'"crash"'*) sleep 300 & echo 'out of memory' >&2; exit 9 ;;
        *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
"#;

/// Creates a fixture in which `STDIO_SERVER_SCRIPT` is the MCP server `s`.
async fn create_stdio_fixture() -> ToolFixture {
    let config = format!(
        "[mcp_servers.s]\ncommand = 'sh'\nargs = ['-c', {}]\nenv = {{ CONFIGURED = 'yes' }}",
        json!(STDIO_SERVER_SCRIPT)
    );
    ToolFixture::with_config(&config).await
}

/// Builds a step that calls `tool` without arguments.
fn build_step(tool: &'static str) -> ToolStep {
    ToolStep::new(tool, json!({}))
}

#[tokio::test]
async fn server_starts_once_on_demand_and_exits_with_session() {
    let fixture = create_stdio_fixture().await;
    let mut monitor = ProcessMonitor::new(&fixture);
    let session = fixture.create_session(Permissions::Full).await;

    let task_without_mcp = Task {
        tools: Some(vec!["read_file".into()]),
        ..build_step_task([])
    };
    run_step_task(&session, task_without_mcp).await;
    assert!(!fixture.has_file("starts"));

    let case = (
        build_step("mcp__s__print_env"),
        "configured=yes key= other=.",
    );
    let runs = join_all((0..3).map(|_| assert_step_results(&session, [case.clone()]))).await;
    assert_eq!(runs[0].sources[0].uri, "mcp://s/print_env");
    assert_eq!(fixture.read_file("starts").unwrap(), "start\n");

    monitor.wait_for_start().await;
    drop(session);
    monitor.wait_for_exit().await;
}

#[tokio::test]
async fn server_is_shared_only_by_clients_with_same_environment() {
    let config = format!(
        "pass_env = ['CONFIGURED']\n[mcp_servers.s]\ncommand = 'sh'\nargs = ['-c', {}]",
        json!(STDIO_SERVER_SCRIPT)
    );
    let fixture = ToolFixture::with_config(&config).await;
    let session = fixture.create_session(Permissions::Full).await;

    for (value, expected) in [
        ("a", "configured=a "),
        ("b", "configured=b "),
        ("a", "configured=a "),
    ] {
        let client = fixture.create_client(&[("CONFIGURED", value)]);
        let session = client.attach(session.id(), |_| {}).await.unwrap();
        assert_step_results(&session, [(build_step("mcp__s__print_env"), expected)]).await;
    }

    assert_eq!(fixture.read_file("starts").unwrap(), "start\nstart\n");
}

#[tokio::test]
async fn read_only_child_gets_only_read_only_tools_which_require_approval() {
    let fixture = create_stdio_fixture().await;
    let session = fixture.create_session(Permissions::ReadOnly).await;

    assert_step_results(&session, [(build_step("mcp__s__print_env"), "Denied")]).await;

    let mut mcp_tools = fixture.provider.received()[0].tools();
    mcp_tools.retain(|name| name.starts_with("mcp__"));
    assert_eq!(mcp_tools, ["mcp__s__print_env"]);
}

#[tokio::test]
async fn server_crash_or_timeout_returns_specific_error() {
    let fixture = create_stdio_fixture().await;
    let session = fixture.create_session(Permissions::Full).await;
    let cases = [
        (build_step("mcp__s__crash"), "exit status: 9 out of memory"),
        (build_step("mcp__s__print_env"), "configured=yes"),
    ];
    assert_step_results(&session, cases).await;

    let limits: Limits = serde_json::from_value(json!({"tool_timeout": "300ms"})).unwrap();
    let task = Task {
        limits,
        ..build_step_task([build_step("mcp__s__hang")])
    };
    let (_, results) = run_step_task(&session, task).await;
    assert_contains(&results[0], "timed out after 300ms");
    assert_eq!(fixture.read_file("starts").unwrap(), "start\nstart\n");
}

#[tokio::test]
async fn server_startup_failure_is_warning_with_cause() {
    let router = Router::new().fallback((StatusCode::FORBIDDEN, "token-0123456789 is revoked"));
    let url = start_http_server(router).await;
    let config = format!(
        "[mcp_servers]
        a = {{ command = 'no-such-server' }}
        b = {{ command = 'sh', args = ['-c', 'echo not json; echo no licence >&2; exit 1'] }}
        c = {{ url = '{url}', headers = {{ Authorization = 'Bearer token-0123456789' }} }}
        d = {{ command = './relative' }}"
    );
    let fixture = ToolFixture::with_config(&config).await;
    let session = fixture.create_session(Permissions::Full).await;

    let (run, _) = run_step_task(&session, build_step_task([])).await;

    assert_eq!(run.status, Status::Completed);
    assert_eq!(run.warnings.len(), 4);
    let expected_causes = [
        "`no-such-server` did not start",
        "no licence",
        "403",
        "absolute path",
    ];
    for (warning, cause) in run.warnings.iter().zip(expected_causes) {
        assert_contains(&warning.message, cause);
        assert_not_contains(&warning.message, "token-0");
    }
}

/// Handles one request for a server whose only tool, `echo.text`, returns its `text` argument.
/// If `is_stateless` is true, the server uses protocol 2026-07-28, which has no handshake.
fn handle_request(is_stateless: bool, headers: &HeaderMap, request: &Value) -> Response {
    assert_eq!(headers["authorization"], "Bearer north");
    if request["id"].is_null() {
        return StatusCode::ACCEPTED.into_response();
    }

    let params = &request["params"];
    let mut result = match request["method"].as_str().unwrap() {
        "initialize" if !is_stateless => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "web", "version": "1"},
        }),
        "server/discover" if is_stateless => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
        }
        "tools/list" => {
            json!({"tools": [{"name": "echo.text", "inputSchema": {"type": "object"}}]})
        }
        "tools/call" if params["name"] == "echo.text" => {
            json!({"content": [{"type": "text", "text": params["arguments"]["text"]}]})
        }
        _ => {
            let error = json!({"code": -32601, "message": "no such method"});
            return Json(json!({"jsonrpc": "2.0", "id": request["id"], "error": error}))
                .into_response();
        }
    };
    if is_stateless {
        result["resultType"] = json!("complete");
        result["ttlMs"] = json!(0);
        result["cacheScope"] = json!("private");
    }
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}

/// Starts an HTTP server that runs [`handle_request`], and returns its origin.
async fn start_echo_server(is_stateless: bool) -> String {
    let handle_post = move |headers: HeaderMap, Json(request)| async move {
        handle_request(is_stateless, &headers, &request)
    };
    start_http_server(Router::new().route("/", post(handle_post))).await
}

#[tokio::test]
async fn http_server_receives_configured_headers_in_both_protocol_versions() {
    for is_stateless in [false, true] {
        let url = start_echo_server(is_stateless).await;
        let config = format!(
            "[mcp_servers.web]
            url = '{url}'
            headers = {{ Authorization = 'Bearer ${{ACME_REGION}}' }}"
        );
        let fixture = ToolFixture::with_config(&config).await;
        let session = fixture.create_session(Permissions::Full).await;

        let step = ToolStep::new("mcp__web__echo_text", json!({"text": "hello 文"}));
        assert_step_results(&session, [(step, "hello 文")]).await;
    }
}

#[tokio::test]
async fn http_server_is_reached_through_client_proxy() {
    let proxy_url = start_echo_server(false).await;
    let provider = start_text_provider("ok");
    let server_config = "[mcp_servers.web]
        url = 'http://mcp.invalid/'
        headers = { Authorization = 'Bearer north' }\n";
    let config = provider.config("acme", Wire::Chat) + server_config;
    let env = TestEnvironment::with_variables(config, &[("HTTP_PROXY", &proxy_url)]).await;

    let run = env.run_task(build_task("Go.")).await;

    assert_eq!(run.warnings, []);
    let tools = provider.received()[0].tools();
    assert!(tools.iter().any(|tool| tool == "mcp__web__echo_text"));
}

#[tokio::test]
#[ignore = "needs @modelcontextprotocol/server-everything in $DEPUTE_PROGRAMS/node_modules"]
async fn reference_server_tools_return_expected_results() {
    let program = find_external_program("mcp-server-everything");
    let config = format!("[mcp_servers.all]\ncommand = '{}'", program.display());
    let fixture = ToolFixture::with_config(&config).await;
    let session = fixture.create_session(Permissions::Full).await;
    let cases = [
        (
            ToolStep::new("mcp__all__echo", json!({"message": "hello 文"})),
            "Echo: hello 文",
        ),
        (
            ToolStep::new("mcp__all__get-sum", json!({"a": 19, "b": 23})),
            "42",
        ),
        (
            ToolStep::new("mcp__all__get-sum", json!({"a": "x"})),
            "nvalid",
        ),
        (build_step("mcp__all__get-tiny-image"), "was omitted"),
    ];

    let run = assert_step_results(&session, cases).await;

    assert_eq!(run.warnings, []);
}
