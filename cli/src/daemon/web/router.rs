//! The top-level router of the page's port.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tower::ServiceExt;

use super::assets::build_asset_router;
use super::security::{build_unauthorized_response, enforce_same_origin, get_bearer_token};
use super::site::Site;

/// Builds the router. The static assets contain no user data, so they need no authentication.
/// `/token` needs the ticket, and every other path needs a token.
pub fn build_site_router(site: Arc<Site>) -> Router {
    build_asset_router()
        .route("/token", post(exchange_ticket))
        .fallback(forward_to_api)
        .layer(from_fn_with_state(
            site.settings().port,
            enforce_same_origin,
        ))
        .with_state(site)
}

async fn exchange_ticket(State(site): State<Arc<Site>>, headers: HeaderMap) -> Response {
    match site.redeem_ticket(get_bearer_token(&headers)) {
        Some(token) => token.into_response(),
        None => build_unauthorized_response(),
    }
}

async fn forward_to_api(State(site): State<Arc<Site>>, request: Request) -> Response {
    match site.authenticate_token(get_bearer_token(request.headers())) {
        Some(api_router) => api_router.oneshot(request).await.into_response(),
        None => build_unauthorized_response(),
    }
}
