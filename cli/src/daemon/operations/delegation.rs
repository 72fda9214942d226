//! Runs the delegation tools for a parent model in another process.

use std::sync::Arc;

use depute_actors::{Code, Delegation, Result, SessionId, SessionSpec};

use super::spec::SpecOverrides;
use crate::daemon::contexts::{ClientKind, Requester, attach_session};
use crate::daemon::state::Daemon;
use crate::protocol::{DelegationCallRequest, DelegationCallResponse, Delegator};

/// Starts the tool call in `request`, without waiting for the runs that it spawns.
pub async fn start_call(
    daemon: &Daemon,
    client_kind: ClientKind,
    request: DelegationCallRequest,
) -> Result<DelegationCallResponse> {
    let context = request.delegator.context.clone();

    // New runs use the current configuration, so the session's pinned endpoints are cleared. No
    // stored conversation can reach a new endpoint, because these tools retry from the beginning.
    // `_attached_session` keeps the session active until the call has started.
    let _attached_session = match find_stored_session(daemon, &request.delegator).await? {
        Some(session_id) => {
            let requester = Requester::new(client_kind, Some(context.clone()));
            let clear_endpoints = |spec: &mut SessionSpec| spec.endpoints.clear();
            Some(attach_session(daemon, session_id, requester, clear_endpoints).await?)
        }
        None => None,
    };

    let (session_id, delegation) = open_delegation(daemon, request.delegator).await?;
    let outcome = delegation.begin(&request.tool, request.arguments).await;

    // A new session is stored only if the call spawned a run.
    if daemon.handle.get_summary(session_id).await.is_err() {
        return Ok(DelegationCallResponse {
            session_id: None,
            outcome,
        });
    }

    daemon.cache_context(session_id, Arc::new(context));
    Ok(DelegationCallResponse {
        session_id: Some(session_id),
        outcome,
    })
}

/// Opens or creates the session of `delegator`. Returns its id and its delegation tools.
pub async fn open_delegation(
    daemon: &Daemon,
    delegator: Delegator,
) -> Result<(SessionId, Delegation)> {
    let handle = daemon.create_handle(&delegator.context)?;

    let session = match find_stored_session(daemon, &delegator).await? {
        Some(session_id) => handle.find(session_id).await?,
        None => {
            let overrides = SpecOverrides::new(delegator.name, delegator.model, delegator.options)?;
            let spec = overrides.build_spec(SessionSpec::default(), &delegator.context);
            handle.session(spec).await?
        }
    };

    let session_id = session.id();
    let delegation = Delegation::new(session)
        .for_caller(delegator.caller)
        .with_other_sessions(handle);
    Ok((session_id, delegation))
}

/// Returns `delegator.session_id`, or `None` if the field is unset or the session is pruned.
async fn find_stored_session(daemon: &Daemon, delegator: &Delegator) -> Result<Option<SessionId>> {
    let Some(session_id) = delegator.session_id else {
        return Ok(None);
    };

    match daemon.handle.get_summary(session_id).await {
        Ok(_) => Ok(Some(session_id)),
        Err(error) if error.code == Code::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
