//! Small helpers for futures and locks.

use std::pin::Pin;
use std::sync::{LockResult, PoisonError};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// No lock in this crate is held halfway through a change while user code runs, so a poisoned one is still sound.
pub(crate) fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}

/// For a rare step, so that the usual path carries no room for it: not in its future, nor in a debug build's frame.
pub(crate) fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(make())
}
