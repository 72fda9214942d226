//! The session or run that the id in a request path refers to.

use depute_actors::{Code, Depth, Error, Handle, Id, Result, RunId, SessionId, SessionView};

/// A session, or one run of a session.
#[derive(Clone, Copy)]
pub struct Target {
    pub session_id: SessionId,
    /// `None` if the target is the whole session.
    pub run_id: Option<RunId>,
}

impl Target {
    /// Resolves a full or short id, and checks that the target exists. A request id resolves to
    /// the request's run.
    pub async fn resolve_id(handle: &Handle, id_text: &str) -> Result<Self> {
        let target = Self::from(handle.resolve(id_text).await?);
        handle.runs(target.run_id.as_slice(), Depth::Brief).await?;
        Ok(target)
    }

    /// Loads the view of the target. For a run, `status` and `usage` are the run's values.
    pub async fn load_view(self, handle: &Handle, depth: Depth) -> Result<SessionView> {
        let Some(run_id) = self.run_id else {
            return handle.view(self.session_id, depth).await;
        };

        let summary = handle.get_summary(self.session_id).await?;
        let Some(run) = handle.runs(&[run_id], depth).await?.pop() else {
            return Err(build_run_not_found_error(&run_id.to_string()));
        };

        Ok(SessionView {
            session_id: summary.session_id,
            name: summary.name,
            status: run.status,
            usage: run.usage,
            cursor: summary.cursor,
            parent: None,
            runs: vec![run],
        })
    }
}

impl From<Id> for Target {
    fn from(id: Id) -> Self {
        let run_id = match id {
            Id::Session(_) => None,
            Id::Run(run_id) => Some(run_id),
            Id::Request(request_id) => Some(request_id.attempt.run),
        };

        Self {
            session_id: id.session_id(),
            run_id,
        }
    }
}

/// Resolves `id_text` to the id of an existing run. Fails if `id_text` is a session id.
pub async fn resolve_run_id(handle: &Handle, id_text: &str) -> Result<RunId> {
    let target = Target::resolve_id(handle, id_text).await?;
    target
        .run_id
        .ok_or_else(|| build_run_not_found_error(id_text))
}

fn build_run_not_found_error(id_text: &str) -> Error {
    let message = format!("{id_text} is not a run. `depute show` on its session lists the runs.");
    Error::new(Code::NotFound, message)
}
