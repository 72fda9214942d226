//! `depute mcp`, tested through MCP clients.

mod approvals;
mod calls;
mod client;
mod external_parents;
mod fixtures;
mod install;
