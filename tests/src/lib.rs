//! Support code for the contract tests: assertions, waits with timeouts, fakes and fixtures.

#![warn(missing_docs)]

pub mod assertions;
pub mod fakes;
pub mod fixtures;
pub mod wait;

// Only the example `depute-fuzz` uses this crate, but a dev-dependency cannot be optional.
#[cfg(feature = "fuzz")]
use libfuzzer_sys as _;
