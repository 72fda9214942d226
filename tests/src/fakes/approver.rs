use std::sync::Arc;

use depute::{Approver, Request, async_trait};
use parking_lot::Mutex;

/// An approver that decides with a predicate and records every request.
#[derive(Clone)]
pub struct RecordingApprover {
    should_approve: Arc<dyn Fn(&Request) -> bool + Send + Sync>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl RecordingApprover {
    /// Creates an approver that approves the requests for which `should_approve` returns true.
    pub fn new(should_approve: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        Self {
            should_approve: Arc::new(should_approve),
            requests: Arc::default(),
        }
    }

    /// Returns the requests received so far, in arrival order.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}

#[async_trait]
impl Approver for RecordingApprover {
    async fn approve(&self, request: &Request) -> bool {
        self.requests.lock().push(request.clone());
        (self.should_approve)(request)
    }
}
