//! HTTP requests to the daemon over its Unix socket.

use std::path::PathBuf;

use depute_actors::{Code, Error, Result};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;

use crate::error::wrap_error;
use crate::home::Home;
use crate::protocol::ErrorResponse;

/// An HTTP client for the socket of one state directory.
pub struct Transport {
    pub home: Home,
    http_client: reqwest::Client,
}

impl Transport {
    /// Creates a transport that connects to `socket_path`, which must belong to `home`.
    pub fn new(home: &Home, socket_path: PathBuf) -> Result<Self> {
        let http_client = reqwest::Client::builder()
            .unix_socket(socket_path)
            .no_proxy()
            .tls_certs_only([])
            .build()
            .map_err(wrap_error("Cannot create the HTTP client"))?;

        Ok(Self {
            home: home.clone(),
            http_client,
        })
    }

    /// Builds a request. `path` contains the segments that follow `/api`.
    pub fn build_request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        // URL normalization removes these segments, so an invalid id could select another endpoint.
        let segments = path.iter().map(|segment| match *segment {
            "" | "." | ".." => " ",
            segment => segment,
        });

        let mut url = Url::parse("http://depute/api").expect("the base URL is valid");
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .extend(segments);

        self.http_client.request(method, url)
    }

    /// Sends `request`. A status other than 2xx returns the error in the response body.
    pub async fn send_request(&self, request: RequestBuilder) -> Result<Response> {
        let response = request
            .send()
            .await
            .map_err(|_| build_disconnect_error(&self.home))?;
        if response.status().is_success() {
            return Ok(response);
        }

        let body: ErrorResponse = self.read_json(response).await?;
        Err(body.error)
    }

    /// Sends `request`, and deserializes the response body.
    pub async fn fetch_json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = self.send_request(request).await?;
        self.read_json(response).await
    }

    async fn read_json<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let body = response
            .bytes()
            .await
            .map_err(|_| build_disconnect_error(&self.home))?;
        decode_json(&body)
    }
}

/// Deserializes a response body, or the data of a server-sent event.
pub fn decode_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(wrap_error("Cannot parse the daemon's response"))
}

/// Builds the retryable `INTERRUPTED` error for a daemon that closed the connection unexpectedly.
pub fn build_disconnect_error(home: &Home) -> Error {
    let log_path = home.get_log_path();
    let message = format!(
        "The daemon exited unexpectedly. See the log file {}.",
        log_path.display()
    );
    Error::new(Code::Interrupted, message).retryable()
}
