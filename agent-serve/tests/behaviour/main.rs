//! The behaviour of agent-serve, by topic.

#[cfg(feature = "chat")]
mod chat;
