//! A tool call that waits for its runs, with progress, approvals, a timeout and cancellation.

use std::time::Duration;

use depute_actors::{Result, Standing, ToolReply};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolResponse, CallToolResult, ContentBlock, InputRequiredResult, ProgressNotificationParam,
};
use rmcp::service::RequestContext;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::approvals::{ApprovalForwarder, CallState, Elicitation};
use super::client_profile::ClientProfile;
use super::delegation_client::DelegationClient;
use crate::terminal::escape::escape_line;

/// The minimum interval between two progress notifications.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// A tool call whose runs have started.
pub struct PendingCall<'a> {
    pub client: &'a DelegationClient,
    pub approvals: &'a ApprovalForwarder,
    pub context: &'a RequestContext<RoleServer>,
    pub profile: &'a ClientProfile,
    pub state: CallState,
}

impl PendingCall<'_> {
    /// Waits until the runs end, `deadline` passes, or an approval request ends the call.
    /// Cancelling `cancel_token` cancels the runs.
    pub async fn wait_for_response(
        self,
        deadline: Instant,
        cancel_token: CancellationToken,
    ) -> Result<CallToolResponse> {
        let Self {
            client, profile, ..
        } = self;
        let awaited = &self.state.awaited;

        tokio::select! {
            biased;
            () = cancel_token.cancelled() => client.cancel_call(profile, awaited).await?,
            result = client.finish_call(profile, awaited, deadline) => {
                return result.map(build_tool_response);
            }
            input_required = self.monitor_runs(), if deadline > Instant::now() => {
                if let Some(input_required) = input_required {
                    return Ok(input_required.into());
                }
            }
        }

        let reply = client.finish_call(profile, awaited, Instant::now()).await?;
        Ok(build_tool_response(reply))
    }

    /// Sends progress notifications, and elicits decisions for approval requests. Returns the input
    /// request for the call to return, or `None` if the tool result must list a pending request.
    async fn monitor_runs(&self) -> Option<InputRequiredResult> {
        let awaited = &self.state.awaited;
        let mut previous_progress = Standing::default();
        let mut dialogs = FuturesUnordered::new();
        let mut notification_count = 0;

        loop {
            let delay = if previous_progress == Standing::default() {
                Duration::ZERO
            } else {
                PROGRESS_INTERVAL
            };

            let progress = tokio::select! {
                progress = self
                    .client
                    .poll_progress(self.profile, awaited, &previous_progress, delay) => progress,
                Some(is_decided) = dialogs.next() => match is_decided {
                    Ok(true) => continue,
                    _ => return None,
                },
            };

            if progress.message != previous_progress.message {
                notification_count += 1;
                self.notify_progress(notification_count, &progress.message)
                    .await;
            }

            match self
                .approvals
                .elicit_decisions(&progress.requests, self.context, &self.state)
            {
                Elicitation::Dialogs(new_dialogs) => dialogs.extend(new_dialogs),
                Elicitation::InputRequired(input_required) => return Some(input_required),
                Elicitation::Unavailable => return None,
            }

            previous_progress = progress;
        }
    }

    /// Sends a progress notification if the request has a progress token.
    async fn notify_progress(&self, sequence_number: u32, message: &str) {
        let Some(token) = self.context.meta.get_progress_token() else {
            return;
        };

        let notification = ProgressNotificationParam::new(token, f64::from(sequence_number))
            .with_message(escape_line(message));
        let _ = self.context.peer.notify_progress(notification).await;
    }
}

/// Converts `reply` to a text-only response. With `structuredContent` as well, clients would
/// discard or duplicate the text.
pub fn build_tool_response(reply: ToolReply) -> CallToolResponse {
    let content = vec![ContentBlock::text(reply.text)];

    if reply.is_error {
        CallToolResult::error(content).into()
    } else {
        CallToolResult::success(content).into()
    }
}
