//! The behaviour of agent-serve, by topic.

#[cfg(feature = "chat")]
mod chat;
#[cfg(feature = "mcp")]
mod mcp;
