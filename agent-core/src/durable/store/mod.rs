//! Where durable runs, their approvals and unsent pages are kept.

pub(crate) mod backend;
pub(crate) mod draft;
mod error;
pub(crate) mod faults;
pub(crate) mod filter;
pub(crate) mod head;
pub(crate) mod history;
pub(crate) mod intervention;
pub(crate) mod note;
pub(crate) mod page;
pub(crate) mod processes;
pub(crate) mod request;
mod settling;
pub(crate) mod tables;
pub(crate) mod unsettled;
pub(super) mod watch;
pub(crate) mod whole;

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use backend::{Backend, Call, RunKey, Stored};
pub use error::{StoreError, StoreErrorKind};
use request::Change;
use tables::OnTables;
use tokio::runtime::{Builder, Handle};
use tokio::sync::RwLock;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep_until, timeout};
use watch::{PACE, Watched};

use super::follow::Feeds;

/// How often the store is asked about what other processes may have done.
pub(super) const POLL: Duration = Duration::from_millis(250);

/// Keeps durable runs, their approvals and unsent pages. It is a cheap handle. Many processes on one
/// machine can share a SQLite file, and many machines a Postgres database.
#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
    pub(super) lease: Duration,
    /// Wakes this process's waiters at once when this process changes a run's state.
    changes: Sender<()>,
    watched: Arc<Watched>,
    pub(super) feeds: Arc<Feeds>,
    /// Each run that this process works on holds this lock for reading. A run that may have killed
    /// its earlier workers holds it for writing, so that no other run dies with it.
    pub(super) isolation: Arc<RwLock<()>>,
}

impl Store {
    /// Makes a store in memory, for tests. Its clock is tokio's, so a test can pause it.
    pub fn memory() -> Self {
        Self::on(OnTables(tables::Memory::new()))
    }

    /// **Feature `sqlite`.** Opens or creates the file, and on Unix makes it private to its owner.
    ///
    /// # Errors
    ///
    /// A file that is not a store, or that a later release made, is refused and left as it is. One
    /// that an earlier release made is upgraded, unless another process has it open.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, StoreError> {
        let file = tables::Sqlite::open(path.as_ref(), super::log::left_unsettled)?;
        Ok(Self::on(OnTables(file)))
    }

    #[doc(hidden)]
    pub fn on(backend: impl Backend + 'static) -> Self {
        Self {
            backend: Arc::new(backend),
            lease: Duration::from_secs(15),
            changes: Sender::new(()),
            watched: Arc::default(),
            feeds: Arc::default(),
            isolation: Arc::default(),
        }
    }

    /// Sets how long after a worker's last lease renewal another worker may take its runs. The
    /// default is 15 s, and `time` is kept between 30 ms and one year.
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
}

/// These methods serve durable agents and `agentctl`.
impl Store {
    pub(crate) async fn change(&self, run: RunKey, change: Change) -> Stored<()> {
        self.announced(self.backend.change(run, change)).await
    }

    pub(crate) async fn retry(&self, run: RunKey) -> Stored<()> {
        self.announced(self.backend.retry(run)).await
    }

    /// Awaits a write that may make a run due or end it, and then wakes this process's waiters.
    pub(super) async fn announced<T>(&self, write: Call<'_, T>) -> Stored<T> {
        let written = write.await?;
        self.changes.send_replace(());
        Ok(written)
    }

    /// The future ends when this process announces a change, or after `POLL` at the latest. Make it
    /// before you read the store, so that a change between the read and the wait is not missed.
    pub(super) fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.changes.subscribe();
        async move { drop(timeout(POLL, changes.changed()).await) }
    }

    /// As `next_change`, but it also ends soon after another process has written.
    pub(super) fn next_change_anywhere(&self) -> impl Future<Output = ()> + use<> {
        let (here, earliest) = (self.next_change(), Instant::now() + PACE);
        let bell = self.backend.extras().map(|extras| extras.bell());
        let elsewhere = async move {
            bell?.changed().await.ok()?;
            sleep_until(earliest).await;
            Some(())
        };
        async move {
            tokio::select! {
                biased;
                Some(()) = elsewhere => {}
                () = here => {}
            }
        }
    }

    /// The runtime for tasks, such as lease renewals, that must go on even if the user's code
    /// blocks its thread. A store that follows the caller's clock must use the caller's runtime.
    pub(super) fn runtime(&self) -> Handle {
        match self.backend.follows_runtime_clock() {
            true => Handle::current(),
            false => own_runtime(),
        }
    }
}

/// The library's own runtime, which renews the leases of this process. If its thread cannot be
/// started, this gives the caller's runtime instead.
pub fn own_runtime() -> Handle {
    static RUNTIME: LazyLock<Option<Handle>> = LazyLock::new(|| {
        let start = || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = runtime.handle().clone();
            let thread = std::thread::Builder::new().name("agent-core leases".to_owned());
            thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            std::io::Result::Ok(handle)
        };
        start()
            .inspect_err(|error| tracing::warn!("leases have no thread of their own: {error}"))
            .ok()
    });
    RUNTIME.clone().unwrap_or_else(Handle::current)
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store")
            .field(&self.backend.describe())
            .finish()
    }
}
