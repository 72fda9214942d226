//! Retries or resumes a run, or all incomplete runs of a session.

use depute_actors::{Code, Depth, Error, Handle, Result, Retry, SessionId, Status};

use super::spec::validate_workspace;
use super::target::Target;
use crate::daemon::clients::ClientProcess;
use crate::daemon::contexts::{ClientKind, Requester, attach_session, open_session};
use crate::daemon::state::Daemon;
use crate::protocol::{ReopenRequest, SessionOptions, StartResponse};

/// Where the new attempt of a reopened run starts.
#[derive(Clone, Copy)]
pub enum ReopenMode {
    /// From the beginning.
    Retry,
    /// From the last finished step.
    Resume,
}

/// Reopens the run or session `id_text`, and applies `request.options` to its session.
pub async fn reopen_target(
    daemon: &Daemon,
    client: &ClientProcess,
    client_kind: ClientKind,
    id_text: &str,
    mode: ReopenMode,
    request: ReopenRequest,
) -> Result<StartResponse> {
    let ReopenRequest {
        context,
        model,
        prompt,
        mut options,
    } = request;
    let requester = Requester::new(client_kind, context);

    let target = Target::resolve_id(&daemon.handle, id_text).await?;
    let session_id = target.session_id;
    client.retain_session(&daemon.handle, session_id);
    validate_options(&daemon.handle, session_id, &options).await?;

    let has_reopenable_runs = has_reopenable_runs(&daemon.handle, target).await?;
    let is_active = daemon.handle.is_live(session_id);

    // An active session stays attended, because another client may be responding to its requests.
    if is_active && options.attended == Some(false) {
        options.attended = None;
    }
    if options.attended.is_none() && requester.is_page() {
        options.attended = Some(true);
    }

    // A request that reopens no run must not change the settings of an active session.
    let session = if is_active && !has_reopenable_runs {
        open_session(daemon, session_id, requester).await?
    } else {
        attach_session(daemon, session_id, requester, |spec| options.apply_to(spec)).await?
    };

    let overrides = Retry { model, prompt };
    match (target.run_id, mode) {
        (Some(run_id), ReopenMode::Retry) => session.retry(run_id, overrides).await?,
        (Some(run_id), ReopenMode::Resume) => session.resume(run_id, overrides).await?,
        (None, ReopenMode::Retry) => session.retry_all(overrides).await?,
        (None, ReopenMode::Resume) => session.resume_all(overrides).await?,
    }

    Ok(StartResponse {
        session_id,
        runs: Vec::new(),
    })
}

/// Fails if `options` has a relative workspace, or a runtime other than the session's.
async fn validate_options(
    handle: &Handle,
    session_id: SessionId,
    options: &SessionOptions,
) -> Result<()> {
    if options.workspace.is_some() {
        validate_workspace(options.workspace.as_deref())?;
    }

    let spec = handle.get_spec(session_id).await?;
    if let Some(runtime) = &options.runtime
        && *runtime != spec.runtime
    {
        let message = format!(
            "A run keeps its runtime: `runtime` must be {}, got {runtime}. Start a new session.",
            spec.runtime
        );
        return Err(Error::new(Code::InvalidSubagentSpec, message));
    }

    Ok(())
}

/// True if a run of `target` has ended without success.
async fn has_reopenable_runs(handle: &Handle, target: Target) -> Result<bool> {
    let is_reopenable = |status: Status| status != Status::Running && !status.is_success();

    if let Some(run_id) = target.run_id {
        let runs = handle.runs(&[run_id], Depth::Brief).await?;
        return Ok(runs.iter().any(|run| is_reopenable(run.status)));
    }

    let summary = handle.get_summary(target.session_id).await?;
    Ok(summary.counts.into_keys().any(is_reopenable))
}
