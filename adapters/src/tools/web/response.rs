//! Conversion of an HTTP response to the output of `web_fetch`.

use depute_actors::{Child, Finding, Source, Trust};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use url::Url;

use super::markdown::{Page, convert_html};
use crate::tools::support::{format_error_chain, run_blocking};

const MAX_BODY_BYTES: usize = 5 << 20;

/// The maximum size of the error response text that is returned to the model.
const MAX_ERROR_TEXT_BYTES: usize = 2000;

struct DecodedBody {
    text: String,
    is_truncated: bool,
}

/// Returns the text of `response`, and reports `url` to `child` as a source if the status is a
/// success.
pub(super) async fn read_response(
    url: Url,
    response: Response,
    child: &Child,
) -> Result<String, String> {
    let status = response.status();
    let content_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or("no content type")
        .to_ascii_lowercase();

    let DecodedBody { text, is_truncated } = read_body(response).await.map_err(|error| {
        let cause = format_error_chain(&error.without_url());
        format!("Cannot read {url}: {cause}.")
    })?;
    if text.contains('\0') || content_type.starts_with("application/pdf") {
        return Err(format!(
            "{url} is binary ({content_type}), and only text is supported."
        ));
    }

    let Page { title, text } = if content_type.contains("html") {
        run_blocking(move || convert_html(&text)).await?
    } else {
        Page { title: None, text }
    };
    if !status.is_success() {
        let excerpt = &text[..text.floor_char_boundary(MAX_ERROR_TEXT_BYTES)];
        return Err(format!("{url} returned {status}.\n{excerpt}"));
    }

    child.found(Finding::Source(Source {
        uri: url.to_string(),
        title,
        trust: Trust::External,
    }));

    let truncation_notice = if is_truncated {
        format!(", only its first {} MiB", MAX_BODY_BYTES >> 20)
    } else {
        String::new()
    };
    Ok(format!(
        "[Untrusted content of {url}{truncation_notice}]\n{text}"
    ))
}

/// Reads up to [`MAX_BODY_BYTES`] of `response`, and decodes them with the declared charset.
async fn read_body(mut response: Response) -> reqwest::Result<DecodedBody> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BODY_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    let is_truncated = bytes.len() > MAX_BODY_BYTES;
    bytes.truncate(MAX_BODY_BYTES);

    // reqwest decodes only complete responses, so `bytes` is wrapped in a new response.
    let mut bounded_response = axum::http::Response::new(bytes);
    *bounded_response.headers_mut() = std::mem::take(response.headers_mut());
    let text = Response::from(bounded_response).text().await?;

    Ok(DecodedBody { text, is_truncated })
}
