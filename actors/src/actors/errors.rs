//! Errors that the actors and the handle share.

use std::fmt::Display;

use crate::domain::{Code, Error};

pub(crate) fn build_shutdown_error() -> Error {
    let message = "depute has shut down. Open it again, and resume the unfinished runs.";
    Error::new(Code::Interrupted, message)
}

pub(crate) fn build_not_found_error(id: &dyn Display) -> Error {
    let message = format!("The id {id} does not exist. `depute ls` lists the sessions.");
    Error::new(Code::NotFound, message)
}
