//! The I/O adapters of depute: configuration, providers, tools and runtimes.
//!
//! [`Adapters`] assembles them into the services that a session needs.

#![deny(missing_docs)]

pub mod agents;
mod assembly;
mod codec;
mod command;
pub mod config;
mod document;
pub mod filesystem;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod http;
pub mod process;
pub mod provider;
pub mod runtime;
pub mod sandbox;
pub mod scripted;
mod secrets;
mod stable_hash;
pub mod tools;
pub mod workflow;
pub mod workspace;

pub use assembly::{Adapters, RuntimeRoutes};
pub use config::Config;
pub use document::normalize_text;
