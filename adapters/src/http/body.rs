//! Size-limited reading of response bodies.

use reqwest::Response;

/// Reads the body of `response` until its end, a read error or `max_bytes`. The result may exceed
/// `max_bytes` by part of one chunk, and the remainder is never read.
pub(crate) async fn read_body_prefix(mut response: Response, max_bytes: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}
