//! Forwards the approval requests of children to the user through MCP elicitation. A decision comes
//! only from the client's own dialog, never from a tool call.

use std::collections::HashSet;
use std::sync::Arc;

use depute_actors::{Awaited, Code, Error, Request, RequestId, Result};
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    InputRequest, InputRequiredResult, InputResponses, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinHandle;

use super::delegation_client::DelegationClient;
use crate::terminal::prompt::{format_request_detail, format_request_heading};

/// The maximum number of input rounds in one call, because clients abort a call after ten rounds.
/// The next call continues the wait.
const MAX_INPUT_ROUNDS: u32 = 8;
/// The maximum size of `Request::detail` in a dialog. A request with a longer command or diff can
/// be approved only with `depute approve`.
const MAX_DETAIL_BYTES: usize = 32 << 10;
/// The name of the form's only field.
const APPROVE_FIELD: &str = "approve";

/// Sends elicitations for approval requests, and forwards the user's decisions to the daemon.
pub struct ApprovalForwarder {
    client: Arc<DelegationClient>,
    /// The ids of the requests that were elicited or ended a call early. Each is reported once.
    reported_ids: Mutex<HashSet<RequestId>>,
}

/// The `requestState` of a call that returned an input request, from which the call continues.
#[derive(Serialize, Deserialize)]
pub struct CallState {
    pub awaited: Awaited,
    /// The number of input rounds so far.
    #[serde(rename = "number")]
    pub round_count: u32,
}

/// The delivery method for new approval requests.
pub enum Elicitation {
    /// Before protocol 2026-07-28: one server-to-client request each, which outlives the call. A
    /// task returns true if the user decided. The list is empty if no request is new.
    Dialogs(Vec<JoinHandle<bool>>),
    /// From protocol 2026-07-28: the call returns this result, and the client repeats the call with
    /// responses.
    InputRequired(InputRequiredResult),
    /// Elicitation is not possible. The call must return, and its result lists the requests.
    Unavailable,
}

impl ApprovalForwarder {
    /// Creates a forwarder that sends decisions through `client`.
    pub fn new(client: Arc<DelegationClient>) -> Self {
        Self {
            client,
            reported_ids: Mutex::default(),
        }
    }

    /// Elicits a decision for each of `pending_requests` that has not been reported yet.
    pub fn elicit_decisions(
        &self,
        pending_requests: &[Request],
        context: &RequestContext<RoleServer>,
        state: &CallState,
    ) -> Elicitation {
        let mut reported_ids = self.reported_ids.lock();
        let new_requests: Vec<_> = pending_requests
            .iter()
            .filter(|request| !reported_ids.contains(&request.id))
            .collect();

        if new_requests.is_empty() {
            return Elicitation::Dialogs(Vec::new());
        }
        if state.round_count >= MAX_INPUT_ROUNDS {
            return Elicitation::Unavailable;
        }

        let supports_forms = supports_form_elicitation(context);
        let unsupported_ids: Vec<_> = new_requests
            .iter()
            .filter(|request| !supports_forms || request.detail.len() > MAX_DETAIL_BYTES)
            .map(|request| request.id)
            .collect();
        if !unsupported_ids.is_empty() {
            reported_ids.extend(unsupported_ids);
            return Elicitation::Unavailable;
        }

        reported_ids.extend(new_requests.iter().map(|request| request.id));

        if supports_input_required(context) {
            return Elicitation::InputRequired(build_input_required_result(&new_requests, state));
        }

        let dialogs = new_requests
            .iter()
            .map(|request| self.spawn_dialog(request, context));
        Elicitation::Dialogs(dialogs.collect())
    }

    /// Forwards the `responses` of a repeated call. Returns true if there is at least one response,
    /// and each contains a decision.
    pub async fn forward_responses(&self, responses: InputResponses) -> bool {
        let mut are_all_decided = !responses.is_empty();

        for (id_text, response) in responses {
            let reported_id = id_text
                .parse()
                .ok()
                .filter(|id| self.reported_ids.lock().contains(id));
            let Some(request_id) = reported_id else {
                are_all_decided = false;
                continue;
            };

            let response = serde_json::from_value(response).ok();
            are_all_decided &= forward_decision(&self.client, request_id, response).await;
        }

        are_all_decided
    }

    fn spawn_dialog(
        &self,
        request: &Request,
        context: &RequestContext<RoleServer>,
    ) -> JoinHandle<bool> {
        let client = self.client.clone();
        let peer = context.peer.clone();
        let request_id = request.id;
        let form = build_form(request);

        tokio::spawn(async move {
            let response = peer.create_elicitation(form).await.ok();
            forward_decision(&client, request_id, response).await
        })
    }
}

/// Parses the `requestState` of a repeated call.
pub fn parse_call_state(json: &str) -> Result<CallState> {
    serde_json::from_str(json).map_err(|_| {
        let message = "`requestState` was not issued by depute. Wait for the runs with a new call.";
        Error::new(Code::InvalidSubagentSpec, message)
    })
}

fn supports_form_elicitation(context: &RequestContext<RoleServer>) -> bool {
    context
        .client_capabilities()
        .and_then(|capabilities| capabilities.elicitation)
        .is_some_and(|elicitation| elicitation.supports_form())
}

fn supports_input_required(context: &RequestContext<RoleServer>) -> bool {
    context
        .protocol_version()
        .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
}

fn build_input_required_result(requests: &[&Request], state: &CallState) -> InputRequiredResult {
    let input_requests = requests.iter().map(|request| {
        let elicitation = ElicitRequest::new(build_form(request));
        (
            request.id.to_string(),
            InputRequest::Elicitation(elicitation),
        )
    });
    let next_state = CallState {
        awaited: state.awaited.clone(),
        round_count: state.round_count + 1,
    };

    InputRequiredResult::new(
        Some(input_requests.collect()),
        Some(json!(next_state).to_string()),
    )
}

/// Builds the form for `request`. Its field is required, so that a client which automatically
/// accepts empty forms approves nothing.
fn build_form(request: &Request) -> ElicitRequestParams {
    let schema = ElicitationSchema::builder()
        .required_bool_with(APPROVE_FIELD, |field| field.title("Allow this"))
        .build_unchecked();

    let heading = format_request_heading(request);
    let detail = format_request_detail(request, "| ");

    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: format!("{heading}\n{detail}").trim_end().to_owned(),
        requested_schema: schema,
    }
}

/// Sends the decision in `response` to the daemon. Returns false if the request remains pending,
/// for example because the user dismissed the dialog.
async fn forward_decision(
    client: &DelegationClient,
    request_id: RequestId,
    response: Option<ElicitResult>,
) -> bool {
    let Some(approved) = response.and_then(parse_decision) else {
        return false;
    };

    match client.send_decision(request_id, approved).await {
        Ok(()) => true,
        // `NOT_FOUND` means that another client decided the request, or that its run has ended.
        Err(error) => error.code == Code::NotFound,
    }
}

fn parse_decision(response: ElicitResult) -> Option<bool> {
    match response.action {
        ElicitationAction::Accept => response.content?[APPROVE_FIELD].as_bool(),
        ElicitationAction::Decline => Some(false),
        _ => None,
    }
}
