//! Parses `[mcp_servers.NAME]` tables.

use super::ConfigParser;
use crate::config::types::{McpServerConfig, Secrets};
use crate::document::{Entry, quote_name};

const MCP_SERVER_KEYS: &[&str] = &["type", "command", "args", "env", "url", "headers"];
const HTTP_TRANSPORTS: &[&str] = &["http", "streamable-http"];
const STDIO_TRANSPORTS: &[&str] = &["stdio"];

impl ConfigParser {
    /// Parses one `[mcp_servers.NAME]` table.
    pub(super) fn parse_mcp_server(&mut self, section: &Entry) -> McpServerConfig {
        self.validate_section_name(section);
        let fields = self.collect_section_fields(section, "an MCP server", MCP_SERVER_KEYS);

        let has_command = fields.iter().any(|field| &*field.key == "command");
        let has_url = fields.iter().any(|field| &*field.key == "url");
        if has_command == has_url {
            let message = format!(
                "{} requires either `command` or `url`.",
                quote_name(&section.key)
            );
            self.report.add_problem(section.line, message);
        }

        let mut server = McpServerConfig::default();
        for field in fields {
            match &*field.key {
                "type" => {
                    let transports = if has_url {
                        HTTP_TRANSPORTS
                    } else {
                        STDIO_TRANSPORTS
                    };
                    self.report
                        .read_enum::<String>(field, &field.value, transports);
                }
                "command" => server.command = self.parse_command(field),
                "url" => server.url = self.parse_url(field).map(String::from),
                "args" if has_command => {
                    let arguments = self.report.read_strings(field).unwrap_or_default();
                    server.args = arguments
                        .iter()
                        .map(|argument| self.expand_variables(field, argument))
                        .collect();
                }
                "env" if has_command => {
                    server.env = Secrets(self.parse_map(field, Self::parse_expanded_string))
                }
                "headers" if has_url => server.headers = self.parse_headers(field),
                key => {
                    let required_key = if key == "headers" { "url" } else { "command" };
                    let message =
                        format!("`{key}` is only valid with `{required_key}`. Remove `{key}`.");
                    self.report.add_problem(field.line, message);
                }
            }
        }
        server
    }
}
