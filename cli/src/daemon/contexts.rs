//! Selects the configuration and API keys with which a stored session is opened.

use std::path::Path;
use std::sync::Arc;

use depute_actors::{Code, Error, Result, Session, SessionId, SessionSpec};
use depute_adapters::config::ConfigSource;

use super::state::Daemon;
use crate::protocol::ClientContext;

/// The session label that contains the path of the session's configuration file.
const CONFIG_LABEL: &str = "config";

/// The origin of an API request, which determines what the request may supply.
#[derive(Clone)]
pub enum ClientKind {
    /// A process of the same user, connected to the Unix socket.
    Socket,
    /// The page. A configuration can name programs to execute, so a page cannot supply a context.
    Page {
        /// The context of the latest `depute ui`, used for sessions with no cached context. `None`
        /// if `depute ui` has not run since the daemon started.
        fallback_context: Option<Arc<ClientContext>>,
    },
}

/// The sender of a request on a stored session.
pub struct Requester {
    kind: ClientKind,
    /// The context in the request body. Always `None` for a page.
    context: Option<ClientContext>,
}

impl Requester {
    /// Creates a requester. `context` is discarded if `kind` is `ClientKind::Page`.
    pub fn new(kind: ClientKind, context: Option<ClientContext>) -> Self {
        let context = match kind {
            ClientKind::Socket => context,
            ClientKind::Page { .. } => None,
        };

        Self { kind, context }
    }

    /// True if the request came from the page.
    pub fn is_page(&self) -> bool {
        matches!(self.kind, ClientKind::Page { .. })
    }
}

/// Records the path of the configuration file of `context` in the labels of `spec`.
pub fn set_config_label(spec: &mut SessionSpec, context: &ClientContext) {
    if let Some(path) = &context.config.path {
        spec.labels
            .insert(CONFIG_LABEL.to_owned(), path.display().to_string());
    } else {
        spec.labels.remove(CONFIG_LABEL);
    }
}

/// Opens a stored session without changing its settings. New runs use the API keys of `requester`.
pub async fn open_session_with_keys(
    daemon: &Daemon,
    session_id: SessionId,
    requester: Requester,
) -> Result<Session> {
    let context = resolve_context(daemon, session_id, requester).await?;
    daemon.create_handle(&context)?.find(session_id).await
}

/// Like [`open_session_with_keys`], but an active session also opens without a valid context.
pub async fn open_session(
    daemon: &Daemon,
    session_id: SessionId,
    requester: Requester,
) -> Result<Session> {
    match open_session_with_keys(daemon, session_id, requester).await {
        Ok(session) => Ok(session),
        // An invalid configuration must not prevent the cancellation of a run.
        Err(_) if daemon.handle.is_live(session_id) => daemon.handle.find(session_id).await,
        Err(error) => Err(error),
    }
}

/// Opens a stored session, and applies `update_spec` to its settings. New attempts use the API
/// keys of `requester`.
pub async fn attach_session(
    daemon: &Daemon,
    session_id: SessionId,
    requester: Requester,
    update_spec: impl FnOnce(&mut SessionSpec) + Send + 'static,
) -> Result<Session> {
    let replaces_config = requester
        .context
        .as_ref()
        .is_some_and(|context| context.config_is_explicit);
    let context = resolve_context(daemon, session_id, requester).await?;
    let handle = daemon.create_handle(&context)?;

    let label_context = context.clone();
    let session = handle
        .attach(session_id, move |spec| {
            if replaces_config {
                spec.endpoints.clear();
                set_config_label(spec, &label_context);
            }
            update_spec(spec);
        })
        .await?;

    daemon.cache_context(session_id, context);
    Ok(session)
}

/// Combines the environment of `requester` with the session's own configuration file. A context
/// with `config_is_explicit` is used unchanged.
async fn resolve_context(
    daemon: &Daemon,
    session_id: SessionId,
    requester: Requester,
) -> Result<Arc<ClientContext>> {
    let mut context = match requester.context {
        Some(context) if context.config_is_explicit => return Ok(Arc::new(context)),
        Some(context) => context,
        None => Arc::unwrap_or_clone(find_default_context(daemon, session_id, requester.kind)?),
    };

    // If `config_path` no longer exists, the requester's configuration is used. This is safe,
    // because the session still rejects a provider whose URL has changed.
    let spec = daemon.handle.get_spec(session_id).await?;
    if let Some(config_path) = spec.labels.get(CONFIG_LABEL).map(Path::new)
        && config_path.is_file()
    {
        context.config = ConfigSource::read_file(Some(config_path), &context.environment)?;
    }

    Ok(Arc::new(context))
}

/// Returns the context for a request that has no `context` field.
fn find_default_context(
    daemon: &Daemon,
    session_id: SessionId,
    client_kind: ClientKind,
) -> Result<Arc<ClientContext>> {
    if let Some(context) = daemon.get_cached_context(session_id) {
        return Ok(context);
    }

    match client_kind {
        ClientKind::Page { fallback_context } => Ok(fallback_context.unwrap_or_default()),
        ClientKind::Socket => {
            let message = format!(
                "The API keys of session {session_id} are no longer in memory. Send a `context`."
            );
            Err(Error::new(Code::InvalidConfig, message))
        }
    }
}
