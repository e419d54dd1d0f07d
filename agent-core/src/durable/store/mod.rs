//! Where durable runs, their approvals and unsent pages are kept.

mod error;
pub(crate) mod faults;
pub(crate) mod head;
mod memory;
pub(crate) mod rules;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod tables;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use error::{StoreError, StoreErrorKind};
use head::{Head, no_approval};
use tables::{Backend, Number, Stored, Tables};
use tokio::sync::{RwLock, oneshot, watch};

use super::status::RunState;
use crate::vocabulary::approval::{Approval, Millis, Verdict, millis};
use crate::vocabulary::content::Content;
use crate::vocabulary::text::Name;

/// How often the store is asked about what other processes may have done.
const POLL: Duration = Duration::from_millis(250);
const HEADS_AT_ONCE: usize = 1_000;

/// Keeps durable runs, their approvals and unsent pages. It is a cheap handle, and many processes
/// on one machine can share a file.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    pub(super) lease: Duration,
    /// Tells this process at once that a run has changed its state.
    changes: watch::Sender<()>,
    /// Each run that this process works on shares it. One that may have killed its workers has it
    /// alone.
    pub(super) company: Arc<RwLock<()>>,
}

impl Store {
    /// A store that is gone with the process, for tests. Its clock is tokio's, which can be paused.
    pub fn memory() -> Self {
        Self::on(memory::Memory::new())
    }

    /// **Feature `sqlite`.** Opens or creates the file, and on Unix makes it private to its owner.
    ///
    /// # Errors
    ///
    /// A file that is not a store, or that a later release made, is refused and left as it is.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, StoreError> {
        sqlite::Sqlite::open(path.as_ref()).map(Self::on)
    }

    fn on(backend: impl Backend + 'static) -> Self {
        Self {
            backend: Arc::new(backend),
            lease: Duration::from_secs(15),
            changes: watch::Sender::new(()),
            company: Arc::default(),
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
        for state in [RunState::Running, RunState::Ready, RunState::Waiting] {
            self.each_head(Some(state), |head| {
                open.extend(head.open_approvals().cloned())
            })
            .await?;
        }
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
        let (id, by) = (id.trim().to_owned(), Name::from(by));
        self.change(move |tables, now| {
            let (run_id, _) = id.rsplit_once('-').unwrap_or_default();
            let found = tables
                .head_by_run_id(run_id)?
                .ok_or_else(|| no_approval(&id))?;
            rules::change(tables, found, now, |head| {
                head.answer(&id, by, verdict, now)
            })
            .map(drop)
        })
        .await
    }

    /// Removes the runs that ended and the sent pages that were stored at least `age` ago, and
    /// gives how many. Their keys can then run again. The histories of sessions stay.
    pub async fn prune(&self, age: Duration) -> Result<usize, StoreError> {
        self.write(move |tables, now| tables.prune(now.saturating_sub(millis(age))))
            .await
    }
}

/// For durable agents and `agentctl`.
impl Store {
    /// With whether it is due.
    pub(crate) async fn head(&self, agent: &str, key: &str) -> Stored<(Head, bool)> {
        let (agent, key) = (Name::from(agent), Name::from(key));
        self.read(move |tables, now| {
            let (_, head) = rules::find(tables, &agent, &key)?;
            let is_due = head.is_due(now);
            Ok((head, is_due))
        })
        .await
    }

    /// In the order submitted, a few in memory at a time.
    pub(crate) async fn each_head(
        &self,
        state: Option<RunState>,
        mut each: impl FnMut(Head),
    ) -> Stored<()> {
        let mut after: Number = 0;
        loop {
            let heads = self
                .read(move |tables, _| tables.heads(state, after, HEADS_AT_ONCE))
                .await?;
            let Some((last, _)) = heads.last() else {
                return Ok(());
            };
            after = *last;
            heads.into_iter().for_each(|(_, head)| each(head));
        }
    }

    pub(crate) async fn send(&self, agent: &str, key: &str, content: Content) -> Stored<()> {
        self.change_run(agent, key, |head, _| head.send(content))
            .await
    }

    pub(crate) async fn cancel(&self, agent: &str, key: &str) -> Stored<()> {
        self.change_run(agent, key, Head::cancel).await
    }

    pub(crate) async fn retry(&self, agent: &str, key: &str) -> Stored<()> {
        let (agent, key) = (Name::from(agent), Name::from(key));
        self.change(move |tables, now| rules::retry(tables, &agent, &key, now))
            .await
    }

    async fn change_run(
        &self,
        agent: &str,
        key: &str,
        change: impl FnOnce(&mut Head, Millis) -> Stored<()> + Send + 'static,
    ) -> Stored<()> {
        let (agent, key) = (Name::from(agent), Name::from(key));
        self.change(move |tables, now| {
            let found = rules::find(tables, &agent, &key)?;
            rules::change(tables, found, now, |head| change(head, now)).map(drop)
        })
        .await
    }

    pub(crate) async fn read<T: Send + 'static>(&self, work: impl Transaction<T>) -> Stored<T> {
        self.transact(false, work).await
    }

    pub(super) async fn write<T: Send + 'static>(&self, work: impl Transaction<T>) -> Stored<T> {
        self.transact(true, work).await
    }

    /// A write after which a run may have become due, or have ended.
    pub(super) async fn change<T: Send + 'static>(&self, work: impl Transaction<T>) -> Stored<T> {
        let changed = self.write(work).await?;
        self.changes.send_replace(());
        Ok(changed)
    }

    async fn transact<T: Send + 'static>(
        &self,
        writes: bool,
        work: impl Transaction<T>,
    ) -> Stored<T> {
        let (sender, outcome) = oneshot::channel();
        let work = Box::new(move |tables: &mut dyn Tables, now| {
            let done = work(tables, now);
            let succeeded = done.is_ok();
            let _ = sender.send(done);
            succeeded
        });
        self.backend.transact(writes, work).await?;
        outcome
            .await
            .map_err(|_| StoreErrorKind::Unavailable.because("the store has stopped"))?
    }

    /// Ends when a run may have changed. Call it before the read that it is to follow.
    pub(super) fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.changes.subscribe();
        async move { drop(tokio::time::timeout(POLL, changes.changed()).await) }
    }
}

pub(crate) trait Transaction<T>:
    FnOnce(&mut dyn Tables, Millis) -> Stored<T> + Send + 'static
{
}

impl<T, F: FnOnce(&mut dyn Tables, Millis) -> Stored<T> + Send + 'static> Transaction<T> for F {}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store")
            .field(&self.backend.describe())
            .finish()
    }
}
