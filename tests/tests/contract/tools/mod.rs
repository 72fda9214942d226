//! The built-in and MCP tools, called by a child on the native runtime.

mod file_access;
mod files;
mod large_output;
mod mcp;
mod policy;
mod process_monitor;
mod search;
mod shell;
mod web;
