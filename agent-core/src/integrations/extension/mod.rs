//! Both sides of the Smooth Extension Protocol: hooks, event handlers and tools in a child process.

mod backlog;
mod host;
mod server;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use host::{Extension, ExtensionBuilder, ExtensionError};
pub use server::ExtensionServer;

/// No user code runs under these locks, so a poisoned one is still sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
