//! The actors. Each one passes messages to its pure logic in `rules`, and executes the effects.
//!
//! ```text
//! root -+- persistence
//!       +- session -+- workflow
//!                   +- run
//! ```
//!
//! A run sends its final report to its workflow. The workflow sends the resulting plan to the
//! session, which commits the plan's records together with the resulting start records. One commit
//! therefore holds both the end of a run and the start of its dependent.

pub(crate) mod admission_vote;
pub(crate) mod context;
pub(crate) mod engine;
pub(crate) mod errors;
pub(crate) mod host;
pub(crate) mod messages;
mod notifier;
mod persistence;
pub(crate) mod replay;
pub(crate) mod retention;
pub(crate) mod root;
mod run;
mod session;
pub(crate) mod tracker;
mod workflow;
mod write_locks;
