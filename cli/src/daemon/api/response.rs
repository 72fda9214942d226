//! The mapping from errors to HTTP responses.

use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Json, Response};
use depute_actors::{Code, Error};

use crate::protocol::ErrorResponse;

/// The return type of a handler with a JSON response.
pub type ApiResult<T> = Result<Json<T>, ErrorResponse>;

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let status = match self.error.code {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AuthForbidden => StatusCode::FORBIDDEN,
            Code::LogicalRunStillRunning
            | Code::LogicalRunAlreadyCompleted
            | Code::MergeConflict => StatusCode::CONFLICT,
            Code::PersistenceUnavailable | Code::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };

        (status, Json(self)).into_response()
    }
}

/// Handles a request that matches no route.
pub async fn handle_not_found(method: Method, uri: Uri) -> ErrorResponse {
    let path = uri.path();
    let message = format!("No endpoint matches {method} {path}. Check the path and the id.");
    Error::new(Code::NotFound, message).into()
}
