//! The behaviour of agent-serve, by topic.
