//! Delegates tasks to child agents, each on an exactly named model. The model that answered is
//! verified, `completed` means that the result is on disk, and a crash repeats no finished step.
//!
//! [`open`] returns a [`Handle`]. A [`Session`] created from it runs [`Task`]s, and each result is
//! a [`RunView`].
//!
//! ```
//! use depute::adapters::provider::Wire;
//! use depute::adapters::scripted::{Reply, ScriptedProvider};
//! use depute::{Config, SessionSpec, Status, Task};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! // A real host calls `Config::load()`, which finds the user's providers and keys.
//! let provider =
//!     ScriptedProvider::start(|request| Reply::text(format!("Done by {}.", request.model)))?;
//! let config = Config::from_toml(&provider.config("acme", Wire::Chat))?;
//!
//! let handle = depute::open(directory.path(), config).await?;
//! let session = handle.session(SessionSpec::default()).await?;
//! let research = Task::new("Research durable agents.")
//!     .model("acme/large")
//!     .key("launch", "research");
//! let copy = Task::new("Write the post.")
//!     .model("acme/small")
//!     .key("launch", "copy")
//!     .after(["research"]);
//! let runs = session.run([research, copy]).await?;
//!
//! assert_eq!(runs[1].status, Status::Completed);
//! assert_eq!(runs[1].summary, "Done by small.");
//! handle.shut_down().await?;
//! # Ok(()) }
//! ```

#![deny(missing_docs)]

use std::path::Path;
use std::sync::Arc;

// Sessions and their tasks.
pub use depute_actors::{
    Budget, Capability, CommandApproval, Handle, Isolation, Items, Join, Limits, Permissions,
    Repeat, RetentionGuard, Retry, Route, Session, SessionSpec, Task, TaskKind, Timeout, Watcher,
};
// Ids and errors.
pub use depute_actors::{
    AttemptId, Code, Cursor, Error, Id, Millis, Problem, RequestId, Result, RunId, SessionId,
};
// Results and events.
pub use depute_actors::{
    Artifact, ArtifactKind, AttemptView, Cause, Depth, Event, EventKind, Evidence, Exported,
    MeasurementSource, Phase, Provenance, Pruned, Request, RunDetail, RunView, SessionSummary,
    SessionView, Source, Status, Trust, Update, Usage, Warning,
};
// Delegation from a host's own model.
pub use depute_actors::{Awaited, Begun, Caller, Delegation, Standing, ToolReply};
// A host's own tools, approver, agents and workspaces.
pub use depute_actors::{
    Access, Action, AgentTemplate, Agents, Approver, Services, Tool, ToolCall, ToolResult,
    ToolSpec, Workspaces, async_trait,
};
pub use depute_actors::{Checkout, CheckoutSpec, ClosedCheckout, DiffFormat, Snapshot};
// A host's own runner of commands.
pub use depute_actors::{CommandResult, CommandStatus, Commands, TaskCommand};
// A host's own runtime.
pub use depute_actors::{
    Answer, Child, Ending, Finding, Identity, Offer, Pause, PermissionDecision, Policy, Price,
    RunningTool, Runtime, Step, StepKey, Terms, Ticket,
};
// A host's own store, and the records that it receives.
pub use depute_actors::{
    Admission, Change, Findings, JournalQuery, LogPage, MemberResult, Outcome, Progress,
    Projection, Record, Role, Start, StepVisitor, Store, Work, Write,
};
// The built-in implementations.
pub use depute_adapters::{Adapters, config::Config, workflow::Workflow};
pub use depute_store::SledStore;

pub mod adapters {
    //! Configuration, workflow files and the scripted test provider.

    pub use depute_adapters::{Adapters, scripted};

    pub mod config {
        //! The types of [`Config`]'s fields, and its sources.

        pub use depute_adapters::config::{
            Config, ConfigSource, Environment, McpServerConfig, ProviderConfig, RuntimeConfig,
            Secrets,
        };
    }

    pub mod provider {
        //! The API formats of providers.

        pub use depute_adapters::provider::Wire;
    }

    pub mod workflow {
        //! Workflow files and their inputs.

        pub use depute_adapters::workflow::{Input, Workflow};
    }
}

/// Opens the state directory `home`, creating it if necessary. If another process has locked
/// `home`, the error is `retryable`.
///
/// Processes that a previous host left running are killed, its temporary files are removed, and its
/// unfinished runs end as `INTERRUPTED`, so that they can be resumed.
pub async fn open(home: impl AsRef<Path>, config: Config) -> Result<Handle> {
    let home = std::path::absolute(home.as_ref()).unwrap_or_else(|_| home.as_ref().to_owned());
    open_with(&home, Adapters::new(&home).build_services(&config)).await
}

/// Like [`open`], with the host's own `services`.
pub async fn open_with(home: impl AsRef<Path>, services: Services) -> Result<Handle> {
    let home = home.as_ref().to_owned();
    let store_path = home.join("store");
    let open_task = tokio::task::spawn_blocking(move || {
        let store = SledStore::open(home.join("store"))?;
        depute_adapters::process::kill_orphaned_processes(&home);
        depute_adapters::filesystem::remove_orphaned_temp_paths(&home);
        Ok(store)
    });

    let store = open_task.await.map_err(|_| {
        let message = format!(
            "The store at {} is corrupt. Restore it from a backup, or rename it to start a new \
             one.",
            store_path.display()
        );
        Error::new(Code::PersistenceUnavailable, message)
    })??;
    Handle::start(Arc::new(store), services).await
}
