//! Connection to an MCP server over standard I/O or HTTP.

use std::path::PathBuf;
use std::process::Stdio;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::server_process::ServerProcess;
use crate::config::McpServerConfig;
use crate::http::create_client_builder;
use crate::process::{Launcher, Process};
use crate::tools::support::format_error_chain;

const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// An initialized connection, and the tools that the server listed.
pub(super) struct Connection {
    pub tools: Vec<Tool>,
    pub client: RunningService<RoleClient, ClientConfig>,
    /// `None` for an HTTP server.
    process: Option<ServerProcess>,
}

impl Connection {
    /// See [`ServerProcess::wait_for_exit_report`]. The report is empty for an HTTP server.
    pub async fn wait_for_exit_report(&self) -> String {
        match &self.process {
            Some(process) => process.wait_for_exit_report().await,
            None => String::new(),
        }
    }
}

struct ConnectError {
    message: String,
    /// True if the server rejected the handshake, and so may support the other lifecycle mode.
    is_rejection: bool,
}

impl From<String> for ConnectError {
    fn from(message: String) -> Self {
        Self {
            message,
            is_rejection: false,
        }
    }
}

/// Opens connections to one configured server.
#[derive(PartialEq)]
pub(super) struct Connector {
    pub config: McpServerConfig,
    pub launcher: Launcher,
    pub working_directory: PathBuf,
}

impl Connector {
    /// Spawns the server if `config.command` is set, connects, and lists the server's tools.
    pub async fn open_connection(&self) -> Result<Connection, String> {
        // `initialize` is tried first, because most servers support only that handshake, and some
        // exit on an unknown request.
        match self
            .connect_with_mode(ClientLifecycleMode::Initialize)
            .await
        {
            Ok(connection) => Ok(connection),
            Err(error) if error.is_rejection => {
                let mode = ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                };
                self.connect_with_mode(mode)
                    .await
                    .map_err(|_| error.message)
            }
            Err(error) => Err(error.message),
        }
    }

    async fn connect_with_mode(
        &self,
        mode: ClientLifecycleMode,
    ) -> Result<Connection, ConnectError> {
        let implementation = Implementation::new("depute", env!("CARGO_PKG_VERSION"));
        let mut client_config = ClientConfig::new(Default::default(), implementation);
        if matches!(mode, ClientLifecycleMode::Initialize) {
            client_config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        }

        let mut server_process = None;
        let handshake_result = match &self.config.url {
            Some(url) => {
                let transport = self.build_http_transport(url)?;
                client_config.serve_with_lifecycle(transport, mode).await
            }
            None => {
                let mut process = self.spawn_server()?;
                let stdout = process.stdout.take().expect("stdout is piped");
                let stdin = process.stdin.take().expect("stdin is piped");
                server_process = Some(ServerProcess::new(process));

                let transport = AsyncRwTransport::new_client(stdout, stdin)
                    .with_max_line_length(MAX_MESSAGE_BYTES);
                client_config.serve_with_lifecycle(transport, mode).await
            }
        };

        let mut error = match handshake_result {
            Ok(client) => match client.list_all_tools().await {
                Ok(tools) => {
                    return Ok(Connection {
                        tools,
                        client,
                        process: server_process,
                    });
                }
                Err(error) => error.to_string().into(),
            },
            Err(error) => self.convert_handshake_error(error),
        };
        if let Some(process) = &server_process {
            error.message += &process.wait_for_exit_report().await;
        }
        Err(error)
    }

    fn convert_handshake_error(&self, error: ClientInitializeError) -> ConnectError {
        match error {
            ClientInitializeError::JsonRpcError(error) => ConnectError {
                message: error.message.into_owned(),
                is_rejection: true,
            },
            // An HTTP server's error status is reported as a transport error.
            ClientInitializeError::TransportError { error, .. } => ConnectError {
                message: format_error_chain(&*error.error),
                is_rejection: self.config.url.is_some(),
            },
            error => error.to_string().into(),
        }
    }

    fn spawn_server(&self) -> Result<Process, String> {
        let program = self.config.command.as_deref().unwrap_or_default();
        if program.contains('/') && !program.starts_with('/') {
            return Err(format!(
                "`{program}` would be resolved relative to the workspace; use an absolute path"
            ));
        }

        let result = self.launcher.spawn_process(program, |command| {
            command
                .args(&self.config.args)
                .envs(self.config.env.iter())
                .current_dir(&self.working_directory)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
        });
        result.map_err(|error| format!("`{program}` did not start: {error}"))
    }

    fn build_http_transport(
        &self,
        url: &str,
    ) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
        let headers = self.build_headers()?;
        let parsed_url = url
            .parse()
            .map_err(|_| "the configured `url` is malformed")?;
        let environment = self.launcher.environment().iter().collect();

        let client = create_client_builder(&parsed_url, &environment)?
            .default_headers(headers)
            .build()
            .map_err(|error| format_error_chain(&error))?;

        let transport_config = StreamableHttpClientTransportConfig::with_uri(url);
        Ok(StreamableHttpClientTransport::with_client(
            client,
            transport_config,
        ))
    }

    fn build_headers(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in self.config.headers.iter() {
            let format_error = || format!("the configured header `{name}` is malformed");
            let header_name = HeaderName::try_from(name).map_err(|_| format_error())?;
            let mut header_value = HeaderValue::try_from(value).map_err(|_| format_error())?;

            header_value.set_sensitive(true);
            headers.append(header_name, header_value);
        }
        Ok(headers)
    }
}
