//! Serves the live page on a loopback port. `docs/page.md` describes the page, and `cli/assets`
//! contains its source.

mod assets;
mod page_api;
mod router;
mod security;
mod server;
mod settings;
mod site;

pub use self::server::WebServer;
