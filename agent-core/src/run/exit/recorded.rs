//! How a durable run ended. Its error is stored before its listeners run (P15).

use super::Failure;
use crate::run::config::AgentConfig;
use crate::run::log::{Record, Scope};
use crate::vocabulary::error::{AgentError, Stage, StoredError};

const END: &str = "end";

fn stored_failure(scope: &Scope) -> Option<(&StoredError, bool)> {
    match scope.get(END)? {
        Record::Failed {
            retries,
            error,
            was_interrupted,
        } if *retries == scope.retries() => Some((error, *was_interrupted)),
        _ => None,
    }
}

/// Each retry may fail anew.
fn page(scope: &Scope) -> String {
    format!("{END}:{}", scope.retries())
}

/// Whether an earlier worker saw it end, and saw its listeners finish.
pub(super) fn has_ended(scope: &Scope) -> bool {
    matches!(scope.get(END), Some(Record::Succeeded))
        || (stored_failure(scope).is_some() && scope.was_told(page(scope)))
}

/// Fails as the run did before, if it did.
pub(super) async fn open(scope: &Scope, agent: &AgentConfig) -> Result<(), Failure> {
    if let Some((error, was_interrupted)) = stored_failure(scope) {
        if was_interrupted {
            scope.activity.mark_interrupted();
        }
        return Err(Failure::stored(error.clone()));
    }
    scope.open(agent).await;
    Ok(())
}

/// The store itself keeps the end of the outermost, which a late message may reopen.
pub(super) fn succeed(scope: &Scope) {
    if !scope.is_outermost() {
        scope.add(END, Record::Succeeded);
    }
}

pub(super) async fn fail(scope: &Scope, error: &AgentError) {
    scope.activity.set_at_work(true);
    if stored_failure(scope).is_none() && !only_gave_way(scope, error) {
        scope.log.state().unwritten.has_failed |= scope.is_outermost();
        scope.add(
            END,
            Record::Failed {
                retries: scope.retries(),
                error: Box::new(StoredError::of(error)),
                was_interrupted: scope.activity.was_interrupted(),
            },
        );
    }
    scope.log.flush().await;
}

pub(super) fn told(scope: &Scope, error: &AgentError) {
    if !only_gave_way(scope, error) {
        scope.add_told(page(scope));
    }
}

/// A run that stopped waiting for a person because one beside it failed. Replayed from the log, its
/// error could come first and take the place of the cause.
fn only_gave_way(scope: &Scope, error: &AgentError) -> bool {
    error.stage() == Stage::Cancelled
        && !scope.is_outermost()
        && !scope.log.cancelled.is_cancelled()
}
