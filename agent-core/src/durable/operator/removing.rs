//! Pruning and erasing.

use std::fmt::Display;
use std::future::IntoFuture;
use std::time::Duration;

use crate::durable::store::backend::{Erased, RunKey};
use crate::durable::store::{Store, StoreError};
use crate::vocabulary::approval::millis;
use crate::vocabulary::sync::BoxFuture;

/// Removing runs.
impl Store {
    /// Removes the runs that ended, and the sent pages that were stored, at least `age` ago. Gives
    /// how many it removed. It works in small batches, so other runs go on meanwhile. Submitting
    /// the key of a removed run starts the whole run again.
    ///
    /// It spares the histories of sessions, and each run that has an unsettled call. In a session it
    /// spares that run until the model has been told how the call was settled.
    pub async fn prune(&self, age: Duration) -> Result<usize, StoreError> {
        self.backend.prune(millis(age)).await
    }

    /// Removes a run that has ended, with its pages and its messages in its session's history. Its
    /// key can then be submitted again. Whatever later runs have said about those messages stays.
    pub fn erase(&self, agent: &str, key: impl Display) -> Erasure<'_> {
        Erasure::of(self, Erased::Run(RunKey::new(agent, key)))
    }
}

/// Erases a run or a session when it is awaited, and gives how many runs it has removed. On SQLite
/// their bytes leave the file too.
///
/// # Errors
///
/// It is a [`Conflict`](crate::StoreErrorKind::Conflict), and removes nothing, if a run has not
/// ended or has an unsettled call, or if a later run of the session is under way. A run can be
/// erased only with its session once a compaction has mixed its messages with others, or a later
/// run has been told how one of its calls was settled.
#[must_use = "nothing is erased until this is awaited"]
pub struct Erasure<'a> {
    store: &'a Store,
    erased: Erased,
    is_forced: bool,
}

impl<'a> Erasure<'a> {
    pub(in crate::durable) fn of(store: &'a Store, erased: Erased) -> Self {
        Self {
            store,
            erased,
            is_forced: false,
        }
    }

    /// Also erases runs that have unsettled calls. The store then has no record that those calls
    /// were made.
    pub fn force(mut self) -> Self {
        self.is_forced = true;
        self
    }
}

impl<'a> IntoFuture for Erasure<'a> {
    type Output = Result<usize, StoreError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let extras = self.store.backend.extras_for("erase")?;
            extras.erase(self.erased, self.is_forced).await
        })
    }
}

impl std::fmt::Debug for Erasure<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Erasure").finish_non_exhaustive()
    }
}
