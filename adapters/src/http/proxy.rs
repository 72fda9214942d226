//! Proxy selection from environment variables.

use url::{Host, Url};

use crate::config::Environment;

/// Returns the proxy that `environment` sets for `url`. Loopback URLs are never proxied.
pub(crate) fn find_proxy(url: &Url, environment: &Environment) -> Option<String> {
    if is_loopback(url) {
        return None;
    }
    get_proxy_variable(environment, &format!("{}_proxy", url.scheme()))
        .or_else(|| get_proxy_variable(environment, "all_proxy"))
}

/// Returns the value of the lowercase variable `name`, or else of its uppercase form.
pub(super) fn get_proxy_variable(environment: &Environment, name: &str) -> Option<String> {
    environment
        .get(name)
        .or_else(|| environment.get(&name.to_uppercase()))
        .map(str::to_owned)
}

/// True if the host of `url` is `localhost`, a loopback address or an unspecified address.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}
