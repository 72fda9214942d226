//! Text reports of sessions, runs and events.

mod event;
mod next_commands;
mod runs;
mod session;
mod summary;

pub use self::event::format_event;
pub use self::runs::iter_all_runs;
pub use self::session::{MAX_DETAILED_RUNS, format_session};
pub use self::summary::{
    find_final_runs, find_quoted_commands, format_final_results, format_session_summary,
};
