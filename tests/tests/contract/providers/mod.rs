//! Requests to providers: routing, retries, API keys and request bodies.

mod keys;
mod requests;
mod retries;
mod routing;
