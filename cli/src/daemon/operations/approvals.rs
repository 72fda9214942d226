//! Approves or denies pending requests.

use depute_actors::text::format_truncated_list;
use depute_actors::{Code, Depth, Error, Handle, Id, Request, Result};

use super::target::Target;
use crate::daemon::contexts::{Requester, open_session};
use crate::daemon::state::Daemon;
use crate::protocol::ApprovalResponse;

/// Approves or denies a pending request. `id_text` is the id of the request, or of a run or session
/// that has exactly one pending request.
pub async fn submit_decision(
    daemon: &Daemon,
    requester: Requester,
    id_text: &str,
    approved: bool,
) -> Result<ApprovalResponse> {
    let id = daemon.handle.resolve(id_text).await?;
    let mut requests = find_pending_requests(&daemon.handle, id).await?;

    if requests.len() > 1 {
        return Err(build_ambiguity_error(&requests));
    }
    let Some(request) = requests.pop() else {
        let message =
            format!("No request is pending for {id_text}. `depute show` lists pending requests.");
        return Err(Error::new(Code::NotFound, message));
    };

    let session = open_session(daemon, id.session_id(), requester).await?;
    session.answer(request.id, approved).await?;

    Ok(ApprovalResponse { request, approved })
}

/// Returns the pending requests of the session or run `id`, or the request `id` if it is pending.
async fn find_pending_requests(handle: &Handle, id: Id) -> Result<Vec<Request>> {
    let view = Target::from(id).load_view(handle, Depth::Brief).await?;
    let runs = view.parent.into_iter().chain(view.runs);
    let mut requests: Vec<_> = runs.flat_map(|run| run.pending_requests).collect();

    if let Id::Request(request_id) = id {
        requests.retain(|request| request.id == request_id);
    }

    Ok(requests)
}

fn build_ambiguity_error(requests: &[Request]) -> Error {
    let labels = requests
        .iter()
        .map(|request| format!("{} ({})", request.id.to_short_string(), request.agent_name));
    let message = format!(
        "{} requests are pending: {}. Specify one request id.",
        requests.len(),
        format_truncated_list(labels)
    );

    Error::new(Code::InvalidSubagentSpec, message)
}
