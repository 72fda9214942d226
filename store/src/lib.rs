//! The transition log of depute and its indexes, on sled.
//!
//! Each session has one log. The records that a commit appends to it are packed into a few values,
//! so a busy session needs far fewer sled writes than it has transitions. Journal steps and
//! large values are stored apart from the log. `docs/store.md` describes
//! the layout.

#![deny(missing_docs)]

mod blob;
mod database;
mod directory;
mod error;
mod format;
mod reserve;
mod sled_store;
mod volume;

#[cfg(feature = "fuzz")]
pub use format::fuzz;
pub use sled_store::SledStore;
