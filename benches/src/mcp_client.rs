//! A minimal MCP client of `depute mcp`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::binary::DeputeBinary;

pub struct McpClient {
    server: Child,
    output_lines: Lines<BufReader<ChildStdout>>,
    last_request_id: u64,
}

impl McpClient {
    /// Starts and initializes the server.
    pub fn start(depute: &DeputeBinary) -> Self {
        let mut server = depute
            .build_command(&["mcp"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut client = Self {
            output_lines: BufReader::new(server.stdout.take().unwrap()).lines(),
            server,
            last_request_id: 0,
        };

        let parameters = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "b", "version": "1"},
        });
        client.send_request("initialize", &parameters);
        client.read_response();
        client
    }

    /// Makes `call_count` parallel calls of the tool `name`, which must all succeed.
    pub fn call_tool(&mut self, name: &str, arguments: &Value, call_count: usize) {
        let parameters = json!({"name": name, "arguments": arguments});
        for _ in 0..call_count {
            self.send_request("tools/call", &parameters);
        }
        for _ in 0..call_count {
            self.read_response();
        }
    }

    fn send_request(&mut self, method: &str, parameters: &Value) {
        self.last_request_id += 1;
        let id = self.last_request_id;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": parameters});
        let line = format!("{request}\n");

        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(line.as_bytes()).unwrap();
    }

    fn read_response(&mut self) {
        let line = self.output_lines.next().unwrap().unwrap();
        let response: Value = serde_json::from_str(&line).unwrap();
        let result = &response["result"];
        assert!(
            result.is_object() && result["isError"] != true,
            "{response}"
        );
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        // `wait` closes the server's input, on which it exits.
        let _ = self.server.wait();
    }
}
