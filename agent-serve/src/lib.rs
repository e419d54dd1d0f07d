//! Puts the agents of agent-core in front of people and of other agents.
//!
//! | Feature | Gives | For |
//! |---|---|---|
//! | `chat` | `Chat` | a chat window, in the protocol of the AI SDK's `useChat` |
//! | `mcp` | `Mcp` | other agents, over the Model Context Protocol |
//!
//! All features are on by default. Each gives an axum router for you to mount, and none serves anything
//! over HTTP without a closure of yours that says who is calling.

#[cfg(feature = "chat")]
mod chat;
mod login;
#[cfg(feature = "mcp")]
mod mcp;
mod visitor;

#[cfg(feature = "chat")]
pub use chat::{Chat, ChatInput};
#[cfg(feature = "mcp")]
pub use mcp::Mcp;
pub use visitor::Visitor;
