//! The host's callback for approval requests.

use async_trait::async_trait;

use crate::domain::Request;

/// Decides approval requests for a host. A decision submitted by request id may arrive first.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Returns true to approve `request`. An implementation may wait for user input.
    async fn approve(&self, request: &Request) -> bool;
}
