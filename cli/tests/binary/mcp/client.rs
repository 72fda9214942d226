//! A minimal MCP client that writes raw JSON-RPC messages.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::harness::{
    TestEnvironment, WAIT_TIMEOUT, expect_array, expect_string, kill_and_reap_process,
};

/// The protocol version that has no `initialize` handshake.
pub const STATELESS_VERSION: &str = "2026-07-28";
/// The protocol versions under test.
pub const PROTOCOL_VERSIONS: [&str; 2] = [STATELESS_VERSION, "2025-11-25"];

/// A client of a server process that uses newline-delimited JSON. Dropping it kills the server.
pub struct McpClient {
    /// The `_meta` parameter of every request.
    pub request_metadata: Value,
    server: Child,
    messages: Receiver<Value>,
    last_request_id: u64,
}

impl McpClient {
    /// Connects to `depute mcp` with the stateless protocol version and no capabilities.
    pub fn new(env: &TestEnvironment) -> Self {
        Self::with_protocol(env.build_command(&["mcp"]), STATELESS_VERSION, json!({}))
    }

    /// Spawns `command`, and negotiates the protocol `version` with the client's `capabilities`.
    pub fn with_protocol(command: Command, version: &str, capabilities: Value) -> Self {
        let mut client = Self::from_command(command);
        let client_info = json!({"name": "tester", "version": "1"});

        if version == STATELESS_VERSION {
            client.request_metadata = json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientInfo": client_info,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
            });
            let result = client.call_method("server/discover", json!({}));
            assert!(expect_array(&result["supportedVersions"]).contains(&json!(version)));
        } else {
            let params = json!({
                "protocolVersion": version,
                "capabilities": capabilities,
                "clientInfo": client_info,
            });
            let result = client.call_method("initialize", params);
            assert_eq!(result["protocolVersion"], version);
            client.send_message(json!({"method": "notifications/initialized"}));
        }

        client
    }

    /// Spawns `command` without a handshake. The process must use newline-delimited JSON.
    pub fn from_command(mut command: Command) -> Self {
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();

        let stdout = BufReader::new(server.stdout.take().unwrap());
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            for line in stdout.lines() {
                let message = serde_json::from_str(&line.unwrap()).unwrap();
                if sender.send(message).is_err() {
                    break;
                }
            }
        });

        Self {
            request_metadata: json!({}),
            server,
            messages,
            last_request_id: 0,
        }
    }

    /// Writes `message`, with the `jsonrpc` field added, to the server's standard input.
    pub fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_line(&message.to_string());
    }

    /// Writes `line` unchanged to the server's standard input.
    pub fn send_line(&mut self, line: &str) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Sends a request without waiting for the response. Returns the request id.
    pub fn send_request(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_request_id += 1;
        params["_meta"] = self.request_metadata.clone();
        self.send_message(json!({"id": self.last_request_id, "method": method, "params": params}));
        self.last_request_id
    }

    /// Sends a `tools/call` request without waiting for the response. Returns the request id.
    pub fn send_tool_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send_request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Returns the server's next message.
    #[track_caller]
    pub fn receive_message(&self) -> Value {
        self.messages
            .recv_timeout(WAIT_TIMEOUT)
            .expect("the server should send a message within WAIT_TIMEOUT")
    }

    /// Returns the `result` of the next response, skipping notifications.
    #[track_caller]
    fn receive_result(&self) -> Value {
        loop {
            let mut message = self.receive_message();
            if message.get("id").is_some() {
                assert!(message.get("result").is_some(), "{message}");
                return message["result"].take();
            }
        }
    }

    /// Returns the parsed output of the next `tools/call` response.
    #[track_caller]
    pub fn receive_tool_output(&self) -> Value {
        parse_tool_output(&self.receive_result())
    }

    /// Sends a request, and returns its result.
    #[track_caller]
    pub fn call_method(&mut self, method: &str, params: Value) -> Value {
        self.send_request(method, params);
        self.receive_result()
    }

    /// Calls `tool`, and returns its parsed output.
    #[track_caller]
    pub fn call_tool(&mut self, tool: &str, arguments: Value) -> Value {
        self.send_tool_call(tool, arguments);
        self.receive_tool_output()
    }

    /// Closes the server's standard input, and asserts that the server exits successfully.
    pub fn close_connection(mut self) {
        self.server.stdin = None;
        assert!(self.server.wait().unwrap().success());
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        kill_and_reap_process(&mut self.server);
    }
}

/// Parses the JSON text in a `tools/call` result, and asserts that `isError` is consistent with it.
#[track_caller]
pub fn parse_tool_output(result: &Value) -> Value {
    let text = expect_string(&result["content"][0]["text"]);
    let output: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(result["isError"], output.get("error").is_some(), "{result}");
    output
}
