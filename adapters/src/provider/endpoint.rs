//! A provider's endpoints, one for each API format that it supports.

use std::sync::OnceLock;

use reqwest::{Client, Url};

use crate::codec::Wire;
use crate::config::{Environment, OLLAMA_PRESET_NAME, Preset, ProviderConfig};
use crate::http::{ClientPool, is_loopback};

const OLLAMA_DEFAULT_ORIGIN: &str = "http://localhost:11434";

/// The base URL at which a provider serves one API format.
pub(super) struct Endpoint {
    pub api_format: Wire,
    base_url: String,
    /// Initialized on first use. The error describes the invalid setting.
    client: OnceLock<Result<EndpointClient, String>>,
}

/// An HTTP client, and the URL to which it sends model requests.
pub(super) struct EndpointClient {
    pub http_client: Client,
    pub url: Url,
}

impl Endpoint {
    fn new(api_format: Wire, base_url: String) -> Self {
        Self {
            api_format,
            base_url,
            client: OnceLock::new(),
        }
    }

    /// Returns the URL of model requests.
    pub fn format_request_url(&self) -> String {
        format!("{}{}", self.base_url, self.api_format.path())
    }

    /// True if the endpoint is on a loopback address and does not use HTTPS.
    pub fn is_local(&self) -> bool {
        !self.base_url.starts_with("https:")
            && Url::parse(&self.base_url).is_ok_and(|url| is_loopback(&url))
    }

    /// Returns the client, which is taken from `pool` on first use.
    pub fn get_client(
        &self,
        pool: &ClientPool,
        environment: &Environment,
    ) -> Result<&EndpointClient, &str> {
        let result = self.client.get_or_init(|| {
            let url_key = self.api_format.url_key();
            let url = Url::parse(&self.format_request_url())
                .map_err(|error| format!("{url_key} is not a valid URL ({error})"))?;
            let http_client = pool.get_client(&url, environment)?;
            Ok(EndpointClient { http_client, url })
        });
        result.as_ref().map_err(String::as_str)
    }
}

/// Returns the endpoints whose URLs are set in `config`, with the preferred API format of `preset`
/// first.
pub(super) fn build_configured_endpoints(
    config: &ProviderConfig,
    preset: &Preset,
) -> Vec<Endpoint> {
    let base_urls = [
        (Wire::Chat, &config.chat_url),
        (Wire::Responses, &config.responses_url),
        (Wire::Messages, &config.messages_url),
    ];
    let mut endpoints: Vec<_> = base_urls
        .into_iter()
        .filter_map(|(api_format, base_url)| Some(Endpoint::new(api_format, base_url.clone()?)))
        .collect();

    if let Some(&(preferred_format, _)) = preset.base_urls.first() {
        endpoints.sort_by_key(|endpoint| endpoint.api_format != preferred_format);
    }
    endpoints
}

/// Returns the endpoints of `preset`. For Ollama, `OLLAMA_HOST` in `environment` overrides the
/// origin.
pub(super) fn build_preset_endpoints(preset: &Preset, environment: &Environment) -> Vec<Endpoint> {
    let ollama_origin = match preset.name {
        OLLAMA_PRESET_NAME => environment.get("OLLAMA_HOST").map(parse_ollama_host),
        _ => None,
    };

    let endpoints = preset.base_urls.iter().map(|&(api_format, base_url)| {
        let base_url = match &ollama_origin {
            Some(origin) => base_url.replace(OLLAMA_DEFAULT_ORIGIN, origin),
            None => base_url.to_owned(),
        };
        Endpoint::new(api_format, base_url)
    });
    endpoints.collect()
}

/// Converts `OLLAMA_HOST` to an origin. As in Ollama, `host` is a URL, or a host name with an
/// optional port.
fn parse_ollama_host(host: &str) -> String {
    let host = host.trim().trim_end_matches('/');
    let has_port = host
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());

    if host.contains("://") {
        host.to_owned()
    } else if host.starts_with(':') {
        format!("http://localhost{host}")
    } else if has_port {
        format!("http://{host}")
    } else {
        format!("http://{host}:11434")
    }
}
