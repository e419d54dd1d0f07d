//! The store's errors that are no failure of a request.

use agent_core::{StoreError, StoreErrorKind};

/// Gives `None` if the store has no such thing.
pub(crate) fn found<T>(result: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match result {
        Err(error) if error.kind() == StoreErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Accepts a change that came too late, such as the cancellation of a run that has ended.
pub(crate) fn unless_conflict(result: Result<(), StoreError>) -> Result<(), StoreError> {
    match result {
        Err(error) if error.kind() == StoreErrorKind::Conflict => Ok(()),
        other => other,
    }
}
