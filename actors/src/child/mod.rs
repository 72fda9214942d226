//! The interface between an attempt and its runtime, and the driver that executes the attempt.
//!
//! The rules that all runtimes share are enforced by the methods of [`Child`]. Their decisions are
//! made in `rules::attempt`, and the session is reached only through `AttemptHost`.

mod admission;
mod approvals;
mod attempt;
mod commands;
mod driver;
mod finalize;
mod metering;
mod preparation;
mod progress;
mod read_result;
mod runtime;
mod services;
mod settings;
mod stalls;
mod submission;
mod tool;
mod tool_calls;
mod verification;
mod worktree;

pub(crate) use self::admission::OfferCache;
pub use self::attempt::Child;
pub use self::metering::Ticket;
pub use self::progress::Pause;
pub use self::runtime::{Offer, Runtime, Terms};
pub use self::services::Services;
pub(crate) use self::settings::Settings;
pub(crate) use self::tool::ParentToolFactory;
pub use self::tool::{Tool, ToolCall, ToolSpec};
pub use self::tool_calls::RunningTool;
