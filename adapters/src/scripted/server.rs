//! The lifecycle and statistics of a scripted provider.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::handler::{RequestCounters, ServerState, handle_request};
use super::received::Received;
use super::reply::Reply;
use crate::codec::Wire;

const LISTEN_BACKLOG: u32 = 4096;

/// A running mock provider, which shuts down when dropped. The server runs on a dedicated thread,
/// and therefore also serves synchronous callers.
pub struct ScriptedProvider {
    origin: String,
    state: Arc<ServerState>,
    _shutdown_guard: DropGuard,
}

impl ScriptedProvider {
    /// Listens on an ephemeral port, and calls `script` for each model request. `script` must not
    /// block: use [`Reply::delay`] or [`Reply::hold`] instead.
    pub fn start(script: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = bind_listener(&runtime)?;
        let origin = format!("http://{}", listener.local_addr()?);

        let state = Arc::new(ServerState::new(script));
        let router = axum::Router::new()
            .fallback(handle_request)
            .layer(DefaultBodyLimit::disable())
            .with_state(state.clone());

        let shutdown_token = CancellationToken::new();
        let shutdown_guard = shutdown_token.clone().drop_guard();
        let thread = std::thread::Builder::new().name("scripted-provider".into());
        thread.spawn(move || {
            let listener = listener.tap_io(|stream| {
                let _ = stream.set_nodelay(true);
            });
            let server = async { axum::serve(listener, router).await };
            runtime.block_on(shutdown_token.run_until_cancelled(server));
        })?;

        Ok(Self {
            origin,
            state,
            _shutdown_guard: shutdown_guard,
        })
    }

    /// Serves a listing of `models`. By default, the listing URL returns HTTP 404.
    pub fn with_models(self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        *self.state.models.lock() = Some(models.into_iter().map(Into::into).collect());
        self
    }

    /// Counts requests without storing them, so that memory use is constant.
    pub fn without_history(self) -> Self {
        self.state.records_history.store(false, Ordering::SeqCst);
        self
    }

    /// The origin, as `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Returns the base URL to configure for `api_format`.
    pub fn url(&self, api_format: Wire) -> String {
        match api_format {
            Wire::Messages => self.origin.clone(),
            Wire::Chat | Wire::Responses => format!("{}/v1", self.origin),
        }
    }

    /// Returns a `[providers.NAME]` table for `api_format`. The caller may append more keys.
    pub fn config(&self, name: &str, api_format: Wire) -> String {
        let url_key = api_format.url_key();
        let url = self.url(api_format);
        format!("[providers.{name}]\n{url_key} = \"{url}\"\n")
    }

    /// Returns the number of model requests received, excluding listing requests.
    pub fn count(&self) -> usize {
        self.state.counters.borrow().total
    }

    /// Returns the number of listing requests received.
    pub fn listings(&self) -> usize {
        self.state.listing_count.load(Ordering::SeqCst)
    }

    /// Returns the peak number of concurrent model requests.
    pub fn most_at_once(&self) -> usize {
        self.state.counters.borrow().peak_in_flight
    }

    /// Returns the model requests received, in arrival order.
    pub fn received(&self) -> Vec<Arc<Received>> {
        self.state.history.lock().clone()
    }

    /// Waits until `count` model requests have been received. Works on any executor.
    pub async fn wait_for(&self, count: usize) {
        self.wait_until(|counters| counters.total >= count).await;
    }

    /// Waits until every reply has ended or lost its connection.
    pub async fn wait_until_idle(&self) {
        self.wait_until(|counters| counters.in_flight == 0).await;
    }

    async fn wait_until(&self, predicate: impl FnMut(&RequestCounters) -> bool) {
        let mut receiver = self.state.counters.subscribe();
        // `wait_for` cannot fail, because `self` owns the sender.
        let _ = receiver.wait_for(predicate).await;
    }
}

/// Binds an ephemeral loopback port, and registers the listener with `runtime`.
fn bind_listener(runtime: &Runtime) -> io::Result<TcpListener> {
    let _runtime_guard = runtime.enter();
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    socket.listen(LISTEN_BACKLOG)
}
