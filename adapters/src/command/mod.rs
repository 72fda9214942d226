//! Execution of shell commands, with or without a sandbox.

mod descriptors;
mod executor;
mod local;
mod output;
mod python_environment;
mod sandboxing;
mod temp_directory;

pub(crate) use executor::CommandExecutor;
pub(crate) use local::LocalCommands;
pub(crate) use sandboxing::{create_sandbox, is_sandboxed};
pub(crate) use temp_directory::{build_temp_variables, create_temp_directory};
