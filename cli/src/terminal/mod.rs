//! Terminal output and prompts. Untrusted text must pass through [`escape`] before it is printed.

pub mod escape;
pub mod format;
pub mod interrupt;
mod live;
pub mod output;
pub mod progress;
pub mod prompt;
pub mod report;
