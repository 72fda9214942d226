//! HTTP clients, configured from the proxy and certificate variables of a session's environment.

pub(crate) mod address;
mod body;
mod client;
mod proxy;

pub(crate) use body::read_body_prefix;
pub(crate) use client::{ClientPool, create_client_builder};
pub(crate) use proxy::{find_proxy, is_loopback};
