//! The four delegation tools of a parent model. Hosts, the MCP server and a parent that depute
//! executes all use this implementation.

mod arguments;
mod caller;
mod listing;
mod reply;
mod spawn;
mod specs;
mod tools;
mod waiting;

use std::time::Duration;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::arguments::{DelegationCall, build_argument_error, parse_call};
pub use self::caller::Caller;
pub use self::reply::ToolReply;
pub(crate) use self::tools::create_parent_tools;
pub use self::waiting::{Awaited, Standing};
use crate::actors::engine::Engine;
use crate::child::ToolSpec;
use crate::domain::{Code, Depth, Error, Id, Result, Role, Run, RunId, RunView, SessionId};
use crate::handle::{Handle, Session};
use crate::text::truncate_to_line;

/// Executes a parent model's tool calls in one session.
///
/// ```no_run
/// # async fn host(session: depute_actors::Session) {
/// use depute_actors::Delegation;
///
/// let tools = Delegation::specs(); // Send these to the model.
/// let delegation = Delegation::new(session);
/// let arguments = serde_json::json!({
///     "tasks": [{"prompt": "Name three rivers.", "model": "acme/small"}],
/// });
/// // Send `reply.text` to the model as the tool result.
/// let reply = delegation.call("spawn_subagents", arguments).await;
/// # }
/// ```
#[derive(Clone)]
pub struct Delegation {
    session: Session,
    caller: Caller,
    /// Provides access to other sessions, if set.
    handle: Option<Handle>,
    /// The only runtime that new tasks may use, if set.
    required_runtime: Option<String>,
}

/// The result of [`Delegation::begin`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Begun {
    /// The call is complete.
    Replied(ToolReply),
    /// The runs are committed. [`Delegation::finish`] waits for them and returns the reply.
    Waiting(Awaited),
}

impl Delegation {
    /// Returns the tools' names, descriptions and parameter schemas.
    pub fn specs() -> Vec<ToolSpec> {
        specs::build_tool_specs()
    }

    /// True if a call of `tool` modifies no run.
    pub fn is_read_only_tool(tool: &str) -> bool {
        matches!(tool, specs::WAIT_TOOL | specs::LIST_TOOL)
    }

    /// Creates a dispatcher that can access only the runs of `session`.
    pub fn new(session: Session) -> Self {
        Self {
            session,
            caller: Caller::default(),
            handle: None,
            required_runtime: None,
        }
    }

    /// Sets the reply size, the wait timeout and the permission limit from `caller`.
    pub fn for_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Allows the model to access the other sessions of `handle`. The model can wait for and read
    /// any run, and can cancel and retry the runs of the same workspace.
    pub fn with_other_sessions(self, handle: Handle) -> Self {
        Self {
            handle: Some(handle),
            ..self
        }
    }

    /// Executes one call of `tool`. Dropping the future does not cancel the runs.
    pub async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        match self.begin(tool, arguments).await {
            Begun::Replied(reply) => reply,
            Begun::Waiting(awaited) => self.finish(&awaited).await,
        }
    }

    /// Performs [`Delegation::call`] up to the wait, for a host that displays progress or cancels a
    /// call's runs.
    pub async fn begin(&self, tool: &str, arguments: Value) -> Begun {
        match self.dispatch_call(tool, arguments).await {
            Ok(result) => result,
            Err(error) => Begun::Replied(self.caller.build_error_reply(error)),
        }
    }

    async fn dispatch_call(&self, tool: &str, arguments: Value) -> Result<Begun> {
        match parse_call(tool, arguments)? {
            DelegationCall::Spawn { entries, timeout } => {
                let run_ids = self.spawn_entries(entries).await?;
                Ok(self.build_wait(run_ids, timeout))
            }
            DelegationCall::Wait { ids, timeout } => {
                let run_ids = self.resolve_wait_ids(&ids).await?;
                Ok(self.build_wait(run_ids, timeout))
            }
            DelegationCall::Read { id, offset } => {
                let run_id = self.find_child(&id).await?.id;
                Ok(Begun::Replied(self.read_results(&[run_id], offset).await?))
            }
            DelegationCall::List(query) => {
                Ok(Begun::Replied(self.execute_list_query(query).await?))
            }
            DelegationCall::Cancel { id } => {
                let run_id = self.find_child(&id).await?.id;
                let session = self.open_writable_session(run_id).await?;
                session.cancel(run_id).await?;
                Ok(Begun::Replied(self.read_results(&[run_id], 0).await?))
            }
        }
    }

    /// Builds a wait for `run_ids`, with the shorter of `timeout` and the caller's limit.
    fn build_wait(&self, run_ids: Vec<RunId>, timeout: Option<Duration>) -> Begun {
        let timeout = [timeout, self.caller.longest_wait]
            .into_iter()
            .flatten()
            .min();
        Begun::Waiting(Awaited {
            runs: run_ids,
            wait: timeout,
        })
    }

    /// Resolves `ids` without duplicates. An empty list selects all children, newest first.
    async fn resolve_wait_ids(&self, ids: &[String]) -> Result<Vec<RunId>> {
        if ids.is_empty() {
            let children = self.list_children().await?;
            return Ok(children.iter().map(|run| run.logical_run_id).collect());
        }

        let mut run_ids = IndexSet::new();
        for id in ids {
            run_ids.insert(self.find_child(id).await?.id);
        }
        Ok(run_ids.into_iter().collect())
    }

    fn engine(&self) -> &Engine {
        &self.session.context().engine
    }

    /// Returns the session's runs, newest first, excluding the parent and group members.
    async fn list_children(&self) -> Result<Vec<RunView>> {
        let mut runs = self.session.view(Depth::Brief).await?.runs;
        runs.retain(|run| run.member_of.is_none());
        runs.reverse();
        Ok(runs)
    }

    /// Loads the child whose id is `text`. A parent run is reported as not found, so that it cannot
    /// wait for or cancel itself.
    async fn find_child(&self, text: &str) -> Result<Run> {
        if let Some(run_id) = self.resolve_run_id(text).await {
            match self.engine().load_runs(vec![run_id], Depth::Result).await {
                Ok(runs) => {
                    if let Some(run) = runs
                        .into_iter()
                        .find(|run| run.admission.role != Role::Parent)
                    {
                        return Ok(run);
                    }
                }
                Err(error) if error.code == Code::NotFound => {}
                Err(error) => return Err(error),
            }
        }

        let message = format!(
            "No child has the logical_run_id {:?}. {} lists them.",
            truncate_to_line(text, 80),
            specs::LIST_TOOL
        );
        Err(Error::new(Code::NotFound, message))
    }

    /// Parses `text` as the id of a run in a session that this dispatcher can access.
    async fn resolve_run_id(&self, text: &str) -> Option<RunId> {
        let Some(handle) = &self.handle else {
            let run_id = text.trim().parse::<RunId>().ok();
            return run_id.filter(|run_id| run_id.session == self.session.id());
        };

        match handle.resolve(text).await {
            Ok(Id::Run(run_id)) => Some(run_id),
            _ => None,
        }
    }

    async fn open_session(&self, session_id: SessionId) -> Result<Session> {
        match &self.handle {
            Some(handle) if session_id != self.session.id() => handle.find(session_id).await,
            _ => Ok(self.session.clone()),
        }
    }

    /// Opens the session of `run_id` for a cancellation or a retry. Fails if its workspace differs.
    async fn open_writable_session(&self, run_id: RunId) -> Result<Session> {
        let session = self.open_session(run_id.session).await?;
        if session.spec().workspace != self.session.spec().workspace {
            return Err(build_argument_error(format!(
                "Run {run_id} belongs to another workspace. You can only wait for the run and \
                 read its result."
            )));
        }
        Ok(session)
    }
}
