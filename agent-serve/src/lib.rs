//! Puts the agents of agent-core in front of people and of other agents.
//!
//! | Feature | Gives | For |
//! |---|---|---|
//! | `chat` | `Chat` | a chat window, in the protocol of the AI SDK's `useChat` |
//! | `console` | `Console` | the people who approve and who are on call |
//! | `mcp` | `Mcp` | other agents, over the Model Context Protocol |
//!
//! These are on by default. Each gives an axum router for you to mount, and none serves anything
//! over HTTP without a closure of yours that says who is calling.
//!
//! The feature `cli` builds the program `agent-console`, and `postgres` lets that take a URL.

#[cfg(feature = "chat")]
mod chat;
#[cfg(feature = "console")]
mod console;
#[cfg(any(feature = "chat", feature = "console", feature = "mcp"))]
mod login;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(any(feature = "chat", feature = "mcp"))]
mod store_results;
#[cfg(any(feature = "chat", feature = "mcp"))]
mod visitor;

#[cfg(feature = "chat")]
pub use chat::{Chat, ChatInput};
#[cfg(feature = "console")]
pub use console::{Console, Operator};
#[cfg(feature = "mcp")]
pub use mcp::Mcp;
#[cfg(any(feature = "chat", feature = "mcp"))]
pub use visitor::Visitor;
