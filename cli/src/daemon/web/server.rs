//! Starts the page's TCP listener, on demand or from the saved settings.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Json, State};
use axum::routing::post;
use axum::serve::ListenerExt;
use depute_actors::Result;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;

use super::page_api::build_page_api;
use super::router::build_site_router;
use super::settings::PageSettings;
use super::site::Site;
use crate::daemon::api::{ApiResult, ApiState, JsonBody};
use crate::daemon::state::Daemon;
use crate::error::wrap_error;
use crate::protocol::{OpenPageRequest, OpenPageResponse};

/// The maximum time that the daemon stays active for a page URL that has not been opened yet.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// The server of the page, which has no listener until the page is restored or requested.
pub struct WebServer {
    daemon: Daemon,
    site: OnceCell<Arc<Site>>,
}

impl WebServer {
    /// Creates the server. If the previous daemon served the page, listens on the same port.
    pub async fn restore(daemon: Daemon) -> Self {
        let site = OnceCell::new_with(restore_site(&daemon).await);
        Self { daemon, site }
    }

    /// Returns the route `POST /api/page`, which the socket serves.
    pub fn into_socket_routes(self) -> Router<ApiState> {
        let handler = post(handle_open_page).with_state(Arc::new(self));
        Router::new().route("/api/page", handler)
    }

    /// Starts the listener if necessary, and makes `request.context` the page's fallback context.
    async fn open_page(&self, request: OpenPageRequest) -> Result<OpenPageResponse> {
        let daemon = &self.daemon;
        let site = self.site.get_or_try_init(|| create_site(daemon)).await?;

        site.settings()
            .save_file(&daemon.home)
            .map_err(|error| daemon.home.build_error(&error))?;
        site.set_api_router(build_page_api(daemon, Some(request.context)));
        keep_active_until_first_request(daemon, site.clone());

        let origin = format!("http://{}:{}", Ipv4Addr::LOCALHOST, site.settings().port);
        let ticket_url = if request.with_ticket {
            Some(format!("{origin}/#ticket={}", site.issue_ticket()))
        } else {
            None
        };

        Ok(OpenPageResponse {
            url: format!("{origin}/#token={}", site.token()),
            ticket_url,
        })
    }
}

async fn handle_open_page(
    State(server): State<Arc<WebServer>>,
    JsonBody(request): JsonBody<OpenPageRequest>,
) -> ApiResult<OpenPageResponse> {
    Ok(Json(server.open_page(request).await?))
}

/// Serves the page on the saved port. Returns `None` if no port is saved, or if `bind` fails.
async fn restore_site(daemon: &Daemon) -> Option<Arc<Site>> {
    let settings = PageSettings::load_file(&daemon.home)?;

    match TcpListener::bind((Ipv4Addr::LOCALHOST, settings.port)).await {
        Ok(listener) => Some(spawn_site(daemon, listener, settings)),
        Err(error) => {
            // An open page may have sent its token to the process that now has the port, so
            // neither the port nor the tokens are reused.
            tracing::warn!("cannot bind the page's port {}: {error}", settings.port);
            PageSettings::delete_file(&daemon.home);
            None
        }
    }
}

/// Serves the page on a port that the operating system assigns.
async fn create_site(daemon: &Daemon) -> Result<Arc<Site>> {
    let to_bind_error = wrap_error("Cannot bind a port on 127.0.0.1 for the page");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .map_err(&to_bind_error)?;
    let port = listener.local_addr().map_err(&to_bind_error)?.port();

    Ok(spawn_site(daemon, listener, PageSettings::new(port)))
}

/// Spawns a task that serves `listener` until the daemon shuts down.
fn spawn_site(daemon: &Daemon, listener: TcpListener, settings: PageSettings) -> Arc<Site> {
    let site = Arc::new(Site::new(settings, build_page_api(daemon, None)));
    let listener = listener.tap_io(|stream| {
        let _ = stream.set_nodelay(true);
    });

    let shutdown_signal = daemon.shutdown_requested.clone().cancelled_owned();
    let server = axum::serve(listener, build_site_router(site.clone()))
        .with_graceful_shutdown(shutdown_signal);
    tokio::spawn(server.into_future());

    site
}

/// Holds an activity guard until the page sends a request, or [`FIRST_REQUEST_TIMEOUT`] elapses.
fn keep_active_until_first_request(daemon: &Daemon, site: Arc<Site>) {
    let activity_guard = daemon.acquire_activity_guard();

    tokio::spawn(async move {
        let first_request = site.wait_for_authenticated_request();
        let _ = tokio::time::timeout(FIRST_REQUEST_TIMEOUT, first_request).await;
        drop(activity_guard);
    });
}
