//! Where durable runs, their approvals and unsent pages are kept.

pub(crate) mod backend;
mod error;
pub(crate) mod faults;
pub(crate) mod head;
pub(crate) mod page;
mod tables;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backend::{Backend, Call, RunKey, Stored};
pub use error::{StoreError, StoreErrorKind};
use head::{Change, no_approval};
use tables::OnTables;
use tokio::sync::{RwLock, watch};

use super::status::RunState;
use crate::vocabulary::approval::{Approval, Verdict, millis};
use crate::vocabulary::content::Content;
use crate::vocabulary::text::Name;

/// How often the store is asked about what other processes may have done.
const POLL: Duration = Duration::from_millis(250);

/// Keeps durable runs, their approvals and unsent pages. It is a cheap handle. Many processes on one
/// machine can share a file, and the crate `agent-temporal` gives a store for many machines.
#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
    pub(super) lease: Duration,
    /// Tells this process at once that a run has changed its state.
    changes: watch::Sender<()>,
    /// Each run that this process works on shares this lock. A run that may have killed its workers
    /// has it alone.
    pub(super) isolation: Arc<RwLock<()>>,
}

impl Store {
    /// A store that is gone with the process, for tests. Its clock is tokio's, which can be paused.
    pub fn memory() -> Self {
        Self::on(OnTables(tables::Memory::new()))
    }

    /// **Feature `sqlite`.** Opens or creates the file, and on Unix makes it private to its owner.
    ///
    /// # Errors
    ///
    /// A file that is not a store, or that a later release made, is refused and left as it is.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, StoreError> {
        tables::Sqlite::open(path.as_ref()).map(|file| Self::on(OnTables(file)))
    }

    #[doc(hidden)]
    pub fn on(backend: impl Backend + 'static) -> Self {
        Self {
            backend: Arc::new(backend),
            lease: Duration::from_secs(15),
            changes: watch::Sender::new(()),
            isolation: Arc::default(),
        }
    }

    /// How long after a worker's last sign of life another may take its runs. 15 s by default, and
    /// at least 30 ms.
    #[must_use]
    pub fn lease(self, time: Duration) -> Self {
        Self {
            lease: time.clamp(
                Duration::from_millis(30),
                Duration::from_secs(365 * 24 * 60 * 60),
            ),
            ..self
        }
    }

    /// The approvals that wait for an answer, of all agents, oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, StoreError> {
        let mut open = Vec::new();
        let states = [RunState::Running, RunState::Ready, RunState::Waiting];
        let mut add = |head: head::Head| open.extend(head.open_approvals().cloned());
        self.backend.each_head(&states, &mut add).await?;
        // A run may have moved from one state to the next meanwhile.
        open.sort_by(|one, other| (one.asked_at, &*one.id).cmp(&(other.asked_at, &*other.id)));
        open.dedup_by(|one, other| one.id == other.id);
        Ok(open)
    }

    /// Lets the call run, once it has passed the gates again. `by` is kept as who said so.
    ///
    /// # Errors
    ///
    /// The first answer stands, so a second is a [`Conflict`](StoreErrorKind::Conflict).
    pub async fn approve(&self, id: &str, by: &str) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Approved).await
    }

    /// Refuses the call. The model is told the reason, as for a block.
    pub async fn deny(
        &self,
        id: &str,
        by: &str,
        reason: impl Into<String>,
    ) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Denied(reason.into())).await
    }

    /// Gives `content` as the call's result, and the tool does not run. It passes the `tool_result`
    /// hooks.
    pub async fn answer(
        &self,
        id: &str,
        by: &str,
        content: impl Into<Content>,
    ) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Answered(content.into())).await
    }

    async fn decide(&self, id: &str, by: &str, verdict: Verdict) -> Stored<()> {
        let (id, by) = (Name::from(id.trim()), Name::from(by));
        let run = self.backend.run_of_approval(id.clone()).await?;
        let run = run.ok_or_else(|| no_approval(&id))?;
        self.change(run, Change::Answer { id, by, verdict }).await
    }

    /// Removes the runs that ended and the sent pages that were stored at least `age` ago, and
    /// gives how many. Their keys can then run again. The histories of sessions stay.
    pub async fn prune(&self, age: Duration) -> Result<usize, StoreError> {
        self.backend.prune(millis(age)).await
    }
}

/// For durable agents and `agentctl`.
impl Store {
    pub(crate) async fn change(&self, run: RunKey, change: Change) -> Stored<()> {
        self.announced(self.backend.change(run, change)).await
    }

    pub(crate) async fn retry(&self, run: RunKey) -> Stored<()> {
        self.announced(self.backend.retry(run)).await
    }

    /// For a write after which a run may have become due, or have ended.
    pub(super) async fn announced<T>(&self, write: Call<'_, T>) -> Stored<T> {
        let written = write.await?;
        self.changes.send_replace(());
        Ok(written)
    }

    /// Ends when a run may have changed. Call it before the read that it is to follow.
    pub(super) fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.changes.subscribe();
        async move { drop(tokio::time::timeout(POLL, changes.changed()).await) }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store")
            .field(&self.backend.describe())
            .finish()
    }
}
