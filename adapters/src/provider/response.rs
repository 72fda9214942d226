//! Reads an HTTP response from a provider.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::CONTENT_TYPE;

use crate::codec::{ApiError, Decoder, ModelResponse, RequestError, StreamListener, Wire};
use crate::http::read_body_prefix;

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

/// The timeout for a body to close after its last event. The connection can only be reused once
/// the body has closed.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

/// Reads and decodes `response`. Returns everything that was decoded, and an error unless the turn
/// is complete. `on_activity` is called when the headers arrive and after each chunk.
pub(crate) async fn read_response(
    mut response: Response,
    api_format: Wire,
    on_activity: &mut (dyn FnMut() + Send),
    listener: &mut StreamListener<'_>,
) -> (ModelResponse, Result<(), RequestError>) {
    if !response.status().is_success() {
        return (
            ModelResponse::default(),
            Err(read_error_response(response).await),
        );
    }

    let content_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let mut decoder = Decoder::new(api_format, content_type.unwrap_or_default());

    let mut read_result = Ok(());
    while read_result.is_ok() && !decoder.has_ended() {
        on_activity();
        read_result = match response.chunk().await {
            Ok(Some(bytes)) => decoder.feed_bytes(&bytes, listener),
            Ok(None) => break,
            Err(_) => Err(RequestError::Truncated),
        };
    }

    if decoder.has_ended() {
        let drain_body = async { while let Ok(Some(_)) = response.chunk().await {} };
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, drain_body).await;
    }
    decoder.finish_response(read_result, listener)
}

/// Reads the error in a `response` whose status is not 2xx.
pub(super) async fn read_error_response(mut response: Response) -> RequestError {
    let status = response.status().as_u16();
    let headers = std::mem::take(response.headers_mut());
    let body = read_body_prefix(response, MAX_ERROR_BODY_BYTES).await;

    ApiError::from_response(status, &headers, &String::from_utf8_lossy(&body)).into()
}
