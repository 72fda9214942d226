//! The daemon: the only process that has the store open. The other commands are its clients.
//!
//! `state` contains the shared state, and `operations` the logic of each request. `api` maps HTTP
//! requests to operations, `web` serves the page on a TCP port, and `listener` serves the Unix
//! socket. `server` runs both listeners, and `process` is the entry point of
//! `depute daemon serve`.

mod api;
mod clients;
mod contexts;
mod file_identity;
mod listener;
mod logging;
mod memory;
mod operations;
mod process;
mod server;
mod state;
#[cfg(feature = "otel")]
mod telemetry;
mod web;

pub use self::process::run_process;
pub use self::server::DaemonServer;
