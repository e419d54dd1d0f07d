//! The behaviour of agent-serve, by topic.

#![cfg(all(feature = "chat", feature = "console", feature = "mcp"))]

mod chat;
mod console;
mod desk;
mod logins;
mod mcp;
mod replica;
mod site;
