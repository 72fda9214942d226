//! Tests specific to the runtimes that drive an external program: Claude Code and Codex.

mod accounts;
mod claude_code;
mod codex;
mod conversations;
mod gateway;
mod programs;

use depute_tests::fixtures::find_external_program;

/// Builds the TOML table for an MCP server named `demo`, which has the tool `echo`.
fn build_mcp_server_config() -> String {
    let executable = find_external_program("mcp-server-everything");
    format!("\n[mcp_servers.demo]\ncommand = {executable:?}\n")
}
