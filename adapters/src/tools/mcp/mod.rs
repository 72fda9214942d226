//! The tools of the user's MCP servers.

mod connection;
mod names;
mod server;
mod server_process;
mod tool;

use std::collections::HashSet;
use std::sync::Arc;

use depute_actors::{Access, Child, Finding, Tool, ToolSpec};
pub(crate) use names::split_mcp_name;
use names::{allocate_tool_name, format_tool_prefix, may_offer_prefix};
use parking_lot::Mutex;
use serde_json::Value;
use server::McpServer;
use tool::McpTool;

use super::context::ToolContext;
use super::redaction::wrap_with_redaction;

/// The servers of one session. They are stopped when the session ends. Clients share a server only
/// if they have the same configuration and environment for it.
#[derive(Default)]
struct SessionServers(Mutex<Vec<Arc<McpServer>>>);

/// Creates the MCP tools that the policy of `child` offers.
///
/// A server starts on first use in its session, except that a run with a worktree has its own stdio
/// servers in its checkout. A failure to start adds an `MCP_UNAVAILABLE` warning to the result.
pub(super) async fn create_mcp_tools(context: &ToolContext, child: &Child) -> Vec<Arc<dyn Tool>> {
    let servers = list_required_servers(context, child);
    let connection_results =
        futures::future::join_all(servers.iter().map(|server| server.get_connection())).await;

    let mut tools = Vec::new();
    let mut used_names = HashSet::new();
    for (server, connection_result) in servers.iter().zip(connection_results) {
        let connection = match connection_result {
            Ok(connection) => connection,
            Err(message) => {
                let message = context.redactor.redact_keys(message);
                child.found(Finding::new_warning("MCP_UNAVAILABLE", message));
                continue;
            }
        };

        let prefix = format_tool_prefix(&server.name);
        for definition in &connection.tools {
            let name = allocate_tool_name(&prefix, &definition.name, &mut used_names);
            let access = get_tool_access(definition);
            if !child.policy().offers_tool(&name, access) {
                continue;
            }

            let description = definition.description.as_deref().unwrap_or_default();
            let parameters = Value::Object((*definition.input_schema).clone());
            let tool = McpTool {
                server: server.clone(),
                remote_name: definition.name.to_string(),
                spec: ToolSpec::new(name, description, parameters, access),
            };
            tools.push(wrap_with_redaction(tool, &context.redactor));
        }
    }
    tools
}

/// Returns the session's servers whose tools the policy of `child` may offer. Starts no server.
fn list_required_servers(context: &ToolContext, child: &Child) -> Vec<Arc<McpServer>> {
    let session_servers = child.session_state::<SessionServers>();
    let mut known_servers = session_servers.0.lock();

    let mut required_servers = Vec::new();
    for (name, config) in &context.mcp_servers {
        if !may_offer_prefix(child.policy(), &format_tool_prefix(name)) {
            continue;
        }

        let is_per_attempt = config.command.is_some() && child.uses_worktree();
        let directory = if is_per_attempt {
            child.workspace()
        } else {
            &child.session_spec().workspace
        };

        let server = McpServer::new(name, config, context.launcher.clone(), directory);
        match known_servers
            .iter()
            .find(|known| known.is_equivalent_to(&server))
        {
            Some(known_server) => required_servers.push(known_server.clone()),
            None => {
                let server = Arc::new(server);
                known_servers.push(server.clone());
                if is_per_attempt {
                    child.defer(stop_server(session_servers.clone(), server.clone()));
                }
                required_servers.push(server);
            }
        }
    }
    required_servers
}

/// Stops `server`, so that it cannot modify its worktree while that is committed.
async fn stop_server(session_servers: Arc<SessionServers>, server: Arc<McpServer>) {
    session_servers
        .0
        .lock()
        .retain(|known_server| !Arc::ptr_eq(known_server, &server));
    server.close_connection().await;
}

fn get_tool_access(definition: &rmcp::model::Tool) -> Access {
    let annotations = definition.annotations.as_ref();
    let read_only = annotations.is_some_and(|annotations| annotations.read_only_hint == Some(true));
    Access::External { read_only }
}
