//! Passes the approval requests of gates to the host's approver.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use crate::actors::context::SessionContext;
use crate::actors::messages::SessionMessage;
use crate::domain::{Change, GATE_REQUEST_NUMBER, Record, Request};
use crate::ports::Approver;

/// The session's pending gates.
#[derive(Default)]
pub(super) struct GateTasks {
    /// The requests that no approver has received, by run number.
    unassigned_requests: BTreeMap<u32, Request>,
    /// The tasks that wait for the approver's decision, by run number.
    tasks: HashMap<u32, AbortOnDropHandle<()>>,
}

impl GateTasks {
    pub fn add_request(&mut self, request: Request) {
        self.unassigned_requests
            .insert(request.id.attempt.run.number, request);
    }

    /// Adds the gate that `record` opens, or removes the one that it resolves or ends.
    pub fn apply_record(&mut self, record: &Record) {
        let run_number = record.attempt.run.number;
        match &record.change {
            Change::Asked(request) if request.id.number == GATE_REQUEST_NUMBER => {
                self.add_request(request.clone())
            }
            Change::Answered { .. } | Change::Ended(_) => {
                self.unassigned_requests.remove(&run_number);
                self.tasks.remove(&run_number);
            }
            _ => {}
        }
    }

    /// Passes every unassigned request to `approver`.
    pub fn start_tasks(&mut self, context: &Arc<SessionContext>, approver: &Arc<dyn Approver>) {
        while let Some((run_number, request)) = self.unassigned_requests.pop_first() {
            let future = request_approval(context.clone(), approver.clone(), request);
            self.tasks
                .insert(run_number, AbortOnDropHandle::new(tokio::spawn(future)));
        }
    }
}

/// Calls `approver` once `request` is durable, and sends its decision to the session.
async fn request_approval(
    context: Arc<SessionContext>,
    approver: Arc<dyn Approver>,
    request: Request,
) {
    let settings = context.settings();
    if context
        .send_request(SessionMessage::WaitForCommits)
        .await
        .is_err()
    {
        return;
    }

    let approved = approver.approve(&request).await;
    let _ = context
        .send_request(|reply| SessionMessage::ResolveRequest(request.id, approved, settings, reply))
        .await;
}
