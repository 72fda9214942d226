//! The state machine of one attempt that has acquired a slot.
//!
//! ```text
//! Queued -> Prepare -> Execute -> Repair -> Finalize -> Terminal
//!    |         |          |                    ^           ^
//!    |         +----------+--------------------+           |
//!    +-----------------------------------------------------+
//! ```
//!
//! [`AttemptState::apply_event`] is the transition table. The other methods of [`AttemptState`]
//! record what the runtime reports within a phase. Records to commit accumulate in an outbox, which
//! the caller empties with [`AttemptState::take_records`].

pub(crate) mod budget;
mod follow_up;
pub(crate) mod journal;
mod loop_detector;
mod metering;
mod outbox;
mod progress;
mod report;
mod state;
#[cfg(test)]
mod tests;
pub(crate) mod timeouts;
mod tool_calls;
mod transitions;

pub(crate) use self::follow_up::BASELINE_MARK;
pub(crate) use self::report::AttemptReport;
pub(crate) use self::state::{AttemptState, WorkResult};
pub(crate) use self::transitions::{AttemptEffect, AttemptEvent};
