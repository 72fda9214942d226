//! Workflow files, with each key that changes how a task runs, and agent files.

mod agents;
mod approvals;
mod best_of;
mod changed_inputs;
mod checks;
mod code_flow;
mod commands;
mod consensus;
mod examples;
mod for_each;
mod groups;
mod helpers;
mod joins;
mod loops;
mod settings;
mod structured_output;
mod validation;
