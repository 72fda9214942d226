//! Constructors for errors that several modules return.

use std::fmt::Display;

use depute_actors::{Code, Error};

/// Returns a `map_err` function that wraps an error in a `RUNTIME_ERROR` prefixed with `context`.
pub fn wrap_error<E: Display>(context: &str) -> impl Fn(E) -> Error {
    move |error| Error::new(Code::RuntimeError, format!("{context}: {error}."))
}

/// Builds the error for an API request whose body or query string is invalid.
pub fn build_malformed_error(reason: impl Display) -> Error {
    let message = format!("The request is malformed: {reason}.");
    Error::new(Code::InvalidSubagentSpec, message)
}
