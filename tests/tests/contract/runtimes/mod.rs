//! The runtimes: tests common to all of them, and tests specific to the native or external ones.

mod common;
mod external;
mod kind;
mod native;
