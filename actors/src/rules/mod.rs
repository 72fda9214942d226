//! Pure logic: no I/O, clock or channel. Inputs are arguments, and effects are return values.

pub mod admission;
pub(crate) mod attempt;
#[cfg(test)]
mod fixtures;
#[cfg(feature = "fuzz")]
pub mod fuzz;
pub(crate) mod graph;
pub mod identity;
pub(crate) mod outcome;
pub mod permission;
pub(crate) mod prompt;
pub(crate) mod recovery;
pub(crate) mod scheduler;
pub(crate) mod schema;
pub(crate) mod template;
