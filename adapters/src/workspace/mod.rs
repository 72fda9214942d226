//! Workspaces on the local disk, and their git worktrees.

mod activity;
mod apply;
mod blocking;
mod branch;
mod branch_log;
mod commit;
mod comparison;
mod conflicts;
mod diff;
mod filters;
mod fingerprint;
mod git;
mod ignore_rules;
mod include;
mod index;
mod local;
mod locks;
mod markers;
mod merge;
mod metadata;
mod omissions;
mod probe;
mod protected;
mod repository;
mod runner;
mod secret_files;
mod setup;
mod snapshot;
mod stored_path;
mod submodules;
#[cfg(test)]
mod tests;
mod tracked;
mod transaction;
mod untracked;
mod version;
mod working_tree;
mod worktree;

pub use local::LocalWorkspaces;
pub(crate) use metadata::{list_commit_directories, map_main_checkout_path};
