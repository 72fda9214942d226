//! Construction and pooling of HTTP clients.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url};

use super::proxy::{find_proxy, get_proxy_variable};
use crate::config::Environment;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// HTTP clients that are created on first use and shared by all sessions.
#[derive(Default)]
pub(crate) struct ClientPool(Mutex<HashMap<ClientOptions, Client>>);

impl ClientPool {
    /// Returns a client for `url` that uses the proxy and certificates set in `environment`.
    pub fn get_client(&self, url: &Url, environment: &Environment) -> Result<Client, String> {
        let options = ClientOptions::new(url, environment);
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&options) {
            return Ok(client.clone());
        }

        let client = options
            .to_builder()?
            .build()
            .map_err(|error| format!("TLS initialization failed: {error:?}"))?;
        clients.insert(options, client.clone());
        Ok(client)
    }
}

/// Creates a client builder for `url` with the proxy and certificates set in `environment`.
pub(crate) fn create_client_builder(
    url: &Url,
    environment: &Environment,
) -> Result<ClientBuilder, String> {
    ClientOptions::new(url, environment).to_builder()
}

/// The settings in which clients differ, and the key of the pool.
#[derive(Default, PartialEq, Eq, Hash)]
struct ClientOptions {
    /// False for plain HTTP, which avoids the latency of loading the system's root certificates.
    uses_tls: bool,
    /// The path of a PEM file with additional root certificates.
    certificate_file: Option<String>,
    proxy: Option<String>,
    no_proxy: Option<String>,
}

impl ClientOptions {
    fn new(url: &Url, environment: &Environment) -> Self {
        let mut options = Self {
            uses_tls: url.scheme() == "https",
            ..Self::default()
        };
        if let Some(proxy) = find_proxy(url, environment) {
            options.uses_tls |= proxy.starts_with("https:");
            options.proxy = Some(proxy);
            options.no_proxy = get_proxy_variable(environment, "no_proxy");
        }
        if options.uses_tls {
            options.certificate_file = environment.get("SSL_CERT_FILE").map(str::to_owned);
        }
        options
    }

    fn to_builder(&self) -> Result<ClientBuilder, String> {
        // Following a redirect would send the API key to the host in its `Location`.
        let mut builder = Client::builder()
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("depute/", env!("CARGO_PKG_VERSION")))
            .no_proxy();

        if !self.uses_tls {
            builder = builder.tls_certs_only([]);
        }
        if let Some(path) = &self.certificate_file {
            builder = builder.tls_certs_merge(read_certificates(path)?);
        }
        if let Some(proxy_url) = &self.proxy {
            // The message omits `proxy_url`, which may contain a password.
            let message = "the proxy variable (HTTPS_PROXY, HTTP_PROXY or ALL_PROXY) is not a URL";
            let proxy = Proxy::all(proxy_url).map_err(|_| message)?;
            let exclusions = self.no_proxy.as_deref().and_then(NoProxy::from_string);
            builder = builder.proxy(proxy.no_proxy(exclusions));
        }
        Ok(builder)
    }
}

fn read_certificates(path: &str) -> Result<Vec<Certificate>, String> {
    std::fs::read(path)
        .ok()
        .and_then(|pem| Certificate::from_pem_bundle(&pem).ok())
        .ok_or_else(|| format!("SSL_CERT_FILE ({path}) is not a readable PEM file"))
}
