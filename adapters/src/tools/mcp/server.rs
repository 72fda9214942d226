//! One session's use of an MCP server: lazy start, restarts and error messages.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult};
use tokio::sync::Mutex;

use super::connection::{Connection, Connector};
use crate::config::McpServerConfig;
use crate::process::Launcher;

/// The timeout for server startup. Includes time for `npx` or `uvx` to download the server.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_START_COUNT: u32 = 3;

const MAX_ERROR_BYTES: usize = 2000;

/// The minimum length of a URL, header or environment token that is redacted as a secret.
const MIN_SECRET_BYTES: usize = 12;

pub(super) struct McpServer {
    pub name: String,
    connector: Connector,
    state: Mutex<ServerState>,
}

#[derive(Default)]
struct ServerState {
    start_count: u32,
    /// The result of the last start. A failure is cached, so that the runs of a fan-out wait only
    /// once for a server that fails to start.
    last_result: Option<Result<Arc<Connection>, String>>,
}

impl McpServer {
    pub fn new(
        name: &str,
        config: &McpServerConfig,
        launcher: Launcher,
        working_directory: &Path,
    ) -> Self {
        Self {
            name: name.to_owned(),
            connector: Connector {
                config: config.clone(),
                launcher,
                working_directory: working_directory.to_owned(),
            },
            state: Mutex::default(),
        }
    }

    /// True if `other` would start the same server, in the same environment and directory.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        self.name == other.name && self.connector == other.connector
    }

    /// Returns the connection, and starts the server if necessary. A server whose transport has
    /// closed is restarted, up to [`MAX_START_COUNT`] starts in total.
    pub async fn get_connection(&self) -> Result<Arc<Connection>, String> {
        let mut state = self.state.lock().await;
        if let Some(last_result) = &state.last_result {
            let is_closed = last_result
                .as_ref()
                .is_ok_and(|connection| connection.client.is_transport_closed());
            if !is_closed || state.start_count >= MAX_START_COUNT {
                return last_result.clone();
            }
        }

        let result = self.start_server().await;
        state.start_count += 1;
        state.last_result = Some(result.clone());
        result
    }

    /// Drops the connection, which kills the server's process.
    pub async fn close_connection(&self) {
        let message = format!("The MCP server `{}` has stopped.", self.name);
        self.state.lock().await.last_result = Some(Err(message));
    }

    pub async fn call_tool(
        &self,
        request: CallToolRequestParams,
    ) -> Result<CallToolResult, String> {
        let connection = self.get_connection().await?;

        let failure = match connection.client.call_tool(request).await {
            Ok(result) => return Ok(result),
            Err(ServiceError::McpError(error)) => format!("rejected the call: {}", error.message),
            Err(error) => {
                let exit_report = connection.wait_for_exit_report().await;
                format!(
                    "failed, and the call may or may not have taken effect: {error}{exit_report}"
                )
            }
        };

        let failure = self.sanitize_error(failure);
        Err(format!("The MCP server `{}` {failure}.", self.name))
    }

    async fn start_server(&self) -> Result<Arc<Connection>, String> {
        let cause =
            match tokio::time::timeout(START_TIMEOUT, self.connector.open_connection()).await {
                Ok(Ok(connection)) => return Ok(Arc::new(connection)),
                Ok(Err(cause)) => cause,
                Err(_) => format!("startup timed out after {} s", START_TIMEOUT.as_secs()),
            };

        let name = &self.name;
        let cause = self.sanitize_error(cause);
        Err(format!(
            "The MCP server `{name}` is unavailable: {cause}. Check `mcp_servers.{name}` in the \
             configuration."
        ))
    }

    /// Redacts the tokens in the server's URL, headers and environment from `message`, and
    /// truncates it to [`MAX_ERROR_BYTES`].
    fn sanitize_error(&self, mut message: String) -> String {
        let config = &self.connector.config;
        let value_parts = config
            .headers
            .values()
            .chain(config.env.values())
            .flat_map(|value| value.split(' '));

        // The first three parts are the scheme, the empty string within `//`, and the host.
        let url_parts = config
            .url
            .iter()
            .flat_map(|url| url.split(['/', '?', '&', '=', '@']).skip(3));

        for part in value_parts.chain(url_parts) {
            if part.len() >= MIN_SECRET_BYTES {
                message = message.replace(part, "[redacted]");
            }
        }

        message.truncate(message.floor_char_boundary(MAX_ERROR_BYTES));
        message
    }
}
