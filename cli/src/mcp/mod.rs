//! The MCP server, which offers the delegation tools on standard input and output. The server is a
//! client of the daemon.

mod approvals;
mod client_profile;
mod delegation_client;
pub mod install;
mod server;
mod shared_client;
mod tool_call;
mod transport;

use std::path::PathBuf;

use depute_actors::Result;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use self::delegation_client::DelegationClient;
use self::server::McpServer;
use self::transport::create_stdio_transport;
use crate::error::wrap_error;
use crate::protocol::SessionOptions;

/// Serves MCP on standard input and output until the client disconnects. `config_path` is the value
/// of `--config`, and `default_model` is the default route of tasks.
pub async fn serve_stdio(
    config_path: Option<PathBuf>,
    default_model: Option<String>,
    options: SessionOptions,
) -> Result<()> {
    let server = McpServer::new(DelegationClient::new(config_path, default_model, options)?);

    let service = match server.serve(create_stdio_transport()).await {
        Ok(service) => service,
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        Err(error) => {
            return Err(wrap_error("The MCP client's first message is invalid")(
                error,
            ));
        }
    };

    service
        .waiting()
        .await
        .map_err(wrap_error("The MCP server failed"))?;
    Ok(())
}
