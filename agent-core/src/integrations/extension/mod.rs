//! Both sides of the Smooth Extension Protocol: hooks, event handlers and tools in a child process.

mod backlog;
mod host;
mod server;
mod wire;

pub use host::{Extension, ExtensionBuilder, ExtensionError};
pub use server::ExtensionServer;
