//! The state of a page that is being served: its token, its ticket and its API router.

use std::time::{Duration, Instant};

use axum::Router;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::Notify;
use uuid::Uuid;

use super::settings::PageSettings;

const TICKET_LIFETIME: Duration = Duration::from_secs(120);

/// The state that the handlers of the page's port share.
pub struct Site {
    /// Includes the digest of `token`, and is saved when `token` is first returned to a client.
    settings: PageSettings,
    token: String,
    ticket: Mutex<Option<Ticket>>,
    /// Has the context of the latest `depute ui` as its fallback context.
    api_router: Mutex<Router>,
    /// Notified on every request that has a valid token.
    authenticated: Notify,
}

/// A single-use secret that can be exchanged for the token.
struct Ticket {
    secret: String,
    issued_at: Instant,
}

impl Site {
    /// Creates a site with a new token, which is added to `settings`.
    pub fn new(mut settings: PageSettings, api_router: Router) -> Self {
        let token = generate_secret();
        settings.add_token(&token);

        Self {
            settings,
            token,
            ticket: Mutex::default(),
            api_router: Mutex::new(api_router),
            authenticated: Notify::new(),
        }
    }

    /// The port and the token digests.
    pub fn settings(&self) -> &PageSettings {
        &self.settings
    }

    /// The token that this daemon generated.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Replaces the router of authenticated requests.
    pub fn set_api_router(&self, router: Router) {
        *self.api_router.lock() = router;
    }

    /// Returns the API router if `token` is valid.
    pub fn authenticate_token(&self, token: &str) -> Option<Router> {
        if !self.settings.is_valid_token(token) {
            return None;
        }

        self.authenticated.notify_waiters();
        Some(self.api_router.lock().clone())
    }

    /// Waits for the next request that has a valid token.
    pub async fn wait_for_authenticated_request(&self) {
        self.authenticated.notified().await;
    }

    /// Returns the secret of a new ticket, which replaces the previous ticket.
    pub fn issue_ticket(&self) -> String {
        let secret = generate_secret();
        *self.ticket.lock() = Some(Ticket {
            secret: secret.clone(),
            issued_at: Instant::now(),
        });
        secret
    }

    /// Consumes the ticket that matches `secret`, and returns the token unless the ticket is older
    /// than [`TICKET_LIFETIME`].
    pub fn redeem_ticket(&self, secret: &str) -> Option<String> {
        let matches_secret =
            |ticket: &mut Ticket| bool::from(secret.as_bytes().ct_eq(ticket.secret.as_bytes()));
        let ticket = self.ticket.lock().take_if(matches_secret)?;

        if ticket.issued_at.elapsed() >= TICKET_LIFETIME {
            return None;
        }

        Some(self.token.clone())
    }
}

fn generate_secret() -> String {
    Uuid::new_v4().simple().to_string()
}
