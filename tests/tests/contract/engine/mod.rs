//! Runs, sessions, dependencies, durability and the delegation tools.

mod actor_failures;
mod clients;
mod delegation;
mod dependencies;
mod durability;
mod random_graphs;
mod runs;
mod sessions;
