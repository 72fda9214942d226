//! The request and response types of the daemon's API, apart from the library's own view types.
//! `docs/api.md` describes the API.

mod context;
mod delegation;
mod messages;
mod options;
mod restrictions;

pub use self::context::ClientContext;
pub use self::delegation::*;
pub use self::messages::*;
pub use self::options::SessionOptions;
pub use self::restrictions::Restrictions;

/// The version of this binary. A client uses only a daemon with the same version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The name of the last server-sent event of a stream. Its data is an [`ErrorResponse`].
pub const CLOSED_EVENT: &str = "closed";

/// True if the full or short id `id_text` identifies a run, attempt or request, not a session.
pub fn is_run_id(id_text: &str) -> bool {
    id_text.contains('.')
}
