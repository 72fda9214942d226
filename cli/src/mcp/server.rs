//! The handler of MCP requests and notifications.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::{Begun, Delegation, Result};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelledNotificationParam, Implementation,
    ListToolsResult, PaginatedRequestParams, RequestId, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::approvals::{ApprovalForwarder, CallState, parse_call_state};
use super::client_profile::ClientProfile;
use super::delegation_client::DelegationClient;
use super::tool_call::{PendingCall, build_tool_response};
use crate::protocol::VERSION;

const INSTRUCTIONS: &str = "Hands tasks to child agents on other models and providers. Use it when \
    the user wants a named model to do something, or wants work split among several.";

/// The state of the MCP server.
pub struct McpServer {
    client: Arc<DelegationClient>,
    approvals: ApprovalForwarder,
    /// One token for each call in progress, cancelled only by a cancellation notification. rmcp
    /// also cancels its own token when the client disconnects, which must not cancel any run.
    cancel_tokens: Mutex<HashMap<RequestId, CancellationToken>>,
}

impl McpServer {
    /// Creates a server that sends tool calls through `client`.
    pub fn new(client: DelegationClient) -> Self {
        let client = Arc::new(client);

        Self {
            approvals: ApprovalForwarder::new(client.clone()),
            client,
            cancel_tokens: Mutex::default(),
        }
    }

    async fn execute_call(
        &self,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        profile: &ClientProfile,
        cancel_token: CancellationToken,
    ) -> Result<CallToolResponse> {
        let started_at = Instant::now();
        let mut should_wait = true;

        let state = if let Some(request_state) = request.request_state {
            // `request_state` marks a repeated call after an input request, so the runs exist.
            let state = parse_call_state(&request_state)?;
            let responses = request.input_responses.unwrap_or_default();
            should_wait = self.approvals.forward_responses(responses).await;
            state
        } else {
            let arguments = request.arguments.into();
            match self
                .client
                .start_call(profile, &request.name, arguments)
                .await?
            {
                Begun::Replied(reply) => return Ok(build_tool_response(reply)),
                Begun::Waiting(awaited) => CallState {
                    awaited,
                    round_count: 0,
                },
            }
        };

        let timeout = if should_wait {
            let limits = [state.awaited.wait, profile.caller.longest_wait];
            limits.into_iter().flatten().min().unwrap_or_default()
        } else {
            Duration::ZERO
        };

        let call = PendingCall {
            client: &self.client,
            approvals: &self.approvals,
            context,
            profile,
            state,
        };
        call.wait_for_response(started_at + timeout, cancel_token)
            .await
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("depute", VERSION))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = Delegation::specs().into_iter().map(|spec| {
            let annotations =
                ToolAnnotations::new().read_only(Delegation::is_read_only_tool(&spec.name));
            let input_schema = spec.parameters.as_object().cloned().unwrap_or_default();

            Tool::new(spec.name, spec.description, input_schema).annotate(annotations)
        });

        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let cancel_token = self
            .cancel_tokens
            .lock()
            .entry(context.id.clone())
            .or_default()
            .clone();
        let client_name = context
            .client_info()
            .map_or_else(|| "mcp".into(), |client| client.name);
        let profile = ClientProfile::new(&client_name, &context.meta);

        let result = self
            .execute_call(request, &context, &profile, cancel_token)
            .await;
        self.cancel_tokens.lock().remove(&context.id);

        Ok(result
            .unwrap_or_else(|error| build_tool_response(profile.caller.build_error_reply(error))))
    }

    async fn on_cancelled(
        &self,
        notification: CancelledNotificationParam,
        _: NotificationContext<RoleServer>,
    ) {
        if let Some(request_id) = notification.request_id
            && let Some(cancel_token) = self.cancel_tokens.lock().get(&request_id)
        {
            cancel_token.cancel();
        }
    }
}
