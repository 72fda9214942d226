//! End-to-end tests of the `depute` binary against scripted providers.

mod agent;
mod api;
mod approvals;
mod ask;
mod cancellation;
mod changes;
mod checks;
mod commands;
mod daemon;
mod external_runtimes;
#[cfg(target_os = "linux")]
mod faults;
mod feature;
mod fixtures;
mod harness;
mod https;
mod mcp;
mod process_attributes;
mod prune;
mod released_store;
mod resume;
mod run;
mod stalls;
#[cfg(feature = "otel")]
mod telemetry;
mod terminal;
mod web;
