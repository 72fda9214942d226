//! Test doubles for behaviour and faults that the real components cannot produce on demand.

mod approver;
mod program;
mod provider;
mod runtime;
mod server;
mod store;

pub use approver::RecordingApprover;
pub use program::FakeProgram;
pub use provider::{get_last_request, start_provider, start_text_provider};
pub use runtime::ClosureRuntime;
pub use server::start_http_server;
pub use store::{FaultMode, FaultyStore};
