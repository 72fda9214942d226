//! Model providers: their resolved settings, API keys, model catalogues and requests.
//!
//! [`ProviderRegistry`] looks up a [`Provider`] by name. [`Provider::encode_request`] encodes a
//! conversation in an API format, and [`Provider::send_request`] sends a request for a child, with
//! rate limiting, budget accounting, model verification and retries.

mod catalogue;
mod client;
mod endpoint;
mod errors;
mod key;
mod listing;
mod network;
mod rate_limiter;
mod registry;
mod request;
mod response;
mod settings;

pub use self::network::NetworkState;
pub use self::registry::{ProviderRegistry, ProviderRoutes};
pub use self::request::ModelRequest;
#[cfg(test)]
pub(crate) use self::response::read_response;
pub use self::settings::Provider;
pub use crate::codec::Wire;
