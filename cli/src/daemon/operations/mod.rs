//! The logic of the daemon's API requests, independent of HTTP.

pub mod approvals;
pub mod delegation;
pub mod listing;
pub mod reopen;
pub mod sessions;
mod spec;
pub mod target;
