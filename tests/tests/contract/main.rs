//! Contract tests: depute's documented behaviour, tested through the public handle.

mod engine;
mod providers;
mod runtimes;
mod tools;
mod workflows;
mod workspace;
