//! The shared implementation of the runtimes that drive an external program: Claude Code and Codex.
//!
//! A runtime implements `ExternalProgram`, which starts the program and translates its messages to
//! `ProgramEvent`s. `run_program` does everything else: the set-up, the event loop, the journal,
//! approvals and clean-up. No code here parses the output of a specific program.

mod account;
mod call_tracker;
mod context;
mod driver;
mod event;
pub(crate) mod gateway;
mod interface;
mod program;
mod routes;
mod stdio;
mod storage;
mod transcript;

pub(crate) use self::call_tracker::CallRules;
pub(crate) use self::context::RuntimeContext;
pub(crate) use self::driver::ExternalRuntime;
pub(crate) use self::event::{FileOverwrite, PlannedCall, ProgramEvent, ProgressEvent, ToolEvent};
pub(crate) use self::interface::{AttemptContext, ExternalProgram};
pub(crate) use self::routes::{has_web_search, list_program_routes};
pub(crate) use self::stdio::{MessageSender, ProgramProcess};
pub(crate) use self::storage::ConversationDirectory;
pub use self::storage::prune_conversations;
pub(crate) use self::transcript::{
    build_user_message, find_conversation_id, record_conversation_id,
};
