//! A mock provider on loopback for demos and tests. All three API formats are served, and a
//! closure chooses each reply.
//!
//! ```
//! use depute_adapters::provider::Wire;
//! use depute_adapters::scripted::{Reply, ScriptedProvider};
//!
//! let provider = ScriptedProvider::start(|request| match request.tool_results().last() {
//!     None => Reply::call("read_file", serde_json::json!({"path": "notes.txt"})),
//!     Some(notes) => Reply::text(format!("The notes say: {notes}")),
//! })?;
//! let config = provider.config("acme", Wire::Chat);
//! assert!(config.starts_with("[providers.acme]"));
//! # Ok::<(), std::io::Error>(())
//! ```

mod call;
mod gate;
mod handler;
mod received;
#[cfg(test)]
mod recording_tests;
mod render;
mod reply;
mod server;

pub use self::call::Call;
pub use self::gate::Gate;
pub use self::received::Received;
#[cfg(test)]
pub(crate) use self::render::render_bytes;
pub use self::reply::Reply;
pub use self::server::ScriptedProvider;
