//! The router state, and extractors that reject invalid input with the API's JSON error format.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRef, FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::daemon::clients::ClientProcess;
use crate::daemon::contexts::ClientKind;
use crate::daemon::state::Daemon;
use crate::error::build_malformed_error;
use crate::protocol::ErrorResponse;

/// The state of an API router, from which handlers extract `State<Daemon>` and `State<ClientKind>`.
#[derive(Clone)]
pub struct ApiState {
    pub daemon: Daemon,
    /// The kind of every client of this router.
    pub client_kind: ClientKind,
}

impl FromRef<ApiState> for Daemon {
    fn from_ref(state: &ApiState) -> Self {
        state.daemon.clone()
    }
}

impl FromRef<ApiState> for ClientKind {
    fn from_ref(state: &ApiState) -> Self {
        state.client_kind.clone()
    }
}

/// The process that sent the request. A request of the page has one of its own.
pub struct Sender(pub Arc<ClientProcess>);

impl<S: Send + Sync> FromRequestParts<S> for Sender {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(parts.extensions.get().cloned().unwrap_or_default()))
    }
}

/// A JSON request body. An empty body is parsed as `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ErrorResponse;

    async fn from_request(request: Request, state: &S) -> Result<Self, ErrorResponse> {
        let body = Bytes::from_request(request, state)
            .await
            .map_err(build_malformed_error)?;
        let json: &[u8] = if body.is_empty() { b"{}" } else { &body };

        let value = serde_json::from_slice(json).map_err(build_malformed_error)?;
        Ok(Self(value))
    }
}

/// A query string. A parameter with an empty value is treated as absent.
pub struct QueryParams<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ErrorResponse;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ErrorResponse> {
        let query = parts.uri.query().unwrap_or_default();
        let non_empty_pairs: Vec<_> = query
            .split('&')
            .filter(|pair| {
                pair.split_once('=')
                    .is_some_and(|(_, value)| !value.is_empty())
            })
            .collect();

        let uri = format!("/?{}", non_empty_pairs.join("&"))
            .parse()
            .map_err(build_malformed_error)?;
        let Query(parameters) = Query::try_from_uri(&uri).map_err(build_malformed_error)?;
        Ok(Self(parameters))
    }
}
