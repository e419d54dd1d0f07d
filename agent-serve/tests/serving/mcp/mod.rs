//! Agents as the tools of an MCP server.

mod agents;
mod client;
mod conformance;
mod durable;
mod http;
mod plain;
mod schemas;
#[cfg(unix)]
mod stdio;
mod tasks;
