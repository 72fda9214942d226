//! The traits through which the actors reach storage, directories, commands, approvers and agent
//! files, and through which an attempt reaches its session.

mod agents;
mod approver;
pub(crate) mod attempt_host;
mod commands;
mod store;
mod workspaces;

pub use self::agents::Agents;
pub use self::approver::Approver;
pub use self::commands::{CommandResult, CommandStatus, Commands, TaskCommand};
pub use self::store::{JournalQuery, LogPage, Projection, Pruned, StepVisitor, Store, Write};
pub use self::workspaces::{
    Checkout, CheckoutSpec, ClosedCheckout, DiffFormat, Snapshot, Workspaces,
};
