//! The static files of the page, embedded in the binary from `cli/assets`.

use axum::Router;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use rust_embed::Embed;

#[derive(Embed)]
#[folder = "assets/"]
struct Assets;

/// Builds a router with one `GET` route for each asset. `index.html` is served at `/`.
pub fn build_asset_router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();

    for path in Assets::iter() {
        let (Some(media_type), Some(file)) = (get_media_type(&path), Assets::get(&path)) else {
            continue;
        };

        let url_path = format!("/{}", path.strip_suffix("index.html").unwrap_or(&path));
        let response = ([(CONTENT_TYPE, media_type)], Bytes::from_owner(file.data));
        router = router.route(&url_path, get(move || async move { response }));
    }

    router
}

/// Returns the media type of `path`, or `None` for a file that is not served, such as a `.d.ts`.
fn get_media_type(path: &str) -> Option<&'static str> {
    match path.rsplit(['.', '/']).next()? {
        "html" => Some("text/html; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        "LICENSE" => Some("text/plain; charset=utf-8"),
        _ => None,
    }
}
