//! Pages that are stored before they are sent, and so outlive their process.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber;

use super::store::tables::PageRow;
use super::store::{Store, StoreError};
use crate::slots::handler::Handler;
use crate::slots::listeners::Listeners;
use crate::vocabulary::approval::millis;
use crate::vocabulary::error::{AgentError, BoxError, ErrorRecord, Fault, StoredError};
use crate::vocabulary::panics::catch;
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

const TRY_TIMEOUT: Duration = Duration::from_secs(30);
const TRY_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const BACKOFF: RetryPolicy = RetryPolicy::new()
    .retries(u32::MAX)
    .backoff(Duration::from_secs(1), Duration::from_secs(60));
const POLL: Duration = Duration::from_millis(500);
const AT_ONCE: usize = 16;

/// An error on its way out of an [outbox](Store::outbox). It serializes as the error does.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Page(StoredError);

impl Page {
    /// The error's id. A page may be sent twice across a crash, so let the receiver group by it.
    pub fn id(&self) -> &str {
        &self.0.record.id
    }

    /// The name of the agent whose run failed.
    pub fn agent(&self) -> &str {
        &self.0.run.ids.agent
    }

    /// The error, with its stage, message and causes.
    pub fn error(&self) -> &ErrorRecord {
        &self.0.record
    }
}

type Deliver = dyn Fn(Page) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

struct Outbox {
    store: Store,
    name: Name,
    deliver: Box<Deliver>,
    is_watched: OnceLock<()>,
}

impl Store {
    /// An `on_error` listener for any agent, durable or not. Each error is stored, and then given
    /// to `send` until that returns `Ok`, for up to a day. Each try gets 30 s.
    ///
    /// While the listener lives, it also sends what other processes left in the outbox of this
    /// name. So make it inside the runtime.
    pub fn outbox<Fut>(
        &self,
        name: impl Into<Name>,
        send: impl Fn(Page) -> Fut + Send + Sync + 'static,
    ) -> Listeners
    where
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.outbox_handler(name.into(), send).into()
    }

    pub(crate) fn outbox_handler<Fut>(
        &self,
        name: Name,
        send: impl Fn(Page) -> Fut + Send + Sync + 'static,
    ) -> Handler<AgentError>
    where
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let label = format!("outbox `{name}`");
        let outbox = Arc::new(Outbox {
            store: self.clone(),
            name,
            deliver: Box::new(move |page| Box::pin(send(page))),
            is_watched: OnceLock::new(),
        });
        outbox.watch();
        Handler::on_error_async(move |error| outbox.clone().take(error))
            .named(label)
            .timeout(None)
    }
}

impl Outbox {
    fn watch(self: &Arc<Self>) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.is_watched.get_or_init(|| {
                drop(
                    runtime.spawn(
                        Self::send_leftovers(Arc::downgrade(self)).with_current_subscriber(),
                    ),
                )
            });
        }
    }

    /// Stores the error, and makes the first try.
    async fn take(self: Arc<Self>, error: AgentError) -> Result<(), BoxError> {
        self.watch();
        let (outbox, error, lease) = (
            self.name.clone(),
            StoredError::of(&error),
            millis(self.store.lease),
        );
        let page = Page(error.clone());
        let stored = self.store.write(move |tables, now| {
            if tables.page(&outbox, &error.record.id)?.is_some() {
                return Ok(None);
            }
            let row = PageRow {
                outbox,
                error,
                stored_at: now,
                due_at: Some(now + lease),
                tries: 0,
                is_sent: false,
                last_failure: None,
            };
            tables.put_page(&row).map(|()| Some(row))
        });
        match stored.await {
            Ok(None) => Ok(()),
            Ok(Some(row)) => Ok(self
                .try_stored(row)
                .await
                .map_err(|fault| format!("a try {fault}; the page is stored for another"))?),
            // The page may well be about this very store.
            Err(error) => Err(match self.try_once(page).await {
                Ok(()) => format!("the page was sent, but could not be stored: {error}"),
                Err(fault) => format!("a try {fault}, and it could not be stored: {error}"),
            }
            .into()),
        }
    }

    async fn try_once(&self, page: Page) -> Result<(), Fault> {
        let mut sending = catch(|| (self.deliver)(page))?;
        let guarded = poll_fn(|cx| catch(|| sending.as_mut().poll(cx).map_err(Fault::error))?);
        timeout(TRY_TIMEOUT, guarded)
            .await
            .unwrap_or(Err(Fault::Timeout(TRY_TIMEOUT)))
    }

    /// The row must be held for this process, and stays so while the try lasts.
    async fn try_stored(&self, row: PageRow) -> Result<(), Fault> {
        let lease = self.store.lease;
        let holding = async {
            loop {
                sleep(lease / 3).await;
                self.update(&row, move |row, now| row.due_at = Some(now + millis(lease)))
                    .await;
            }
        };
        let tried = tokio::select! {
            tried = self.try_once(Page(row.error.clone())) => tried,
            never = holding => never,
        };
        let failure = tried.as_ref().err().map(Fault::to_string);
        self.update(&row, move |row, now| {
            let wait = BACKOFF.wait_after(row.tries).map_or(0, millis);
            let is_too_old = now.saturating_sub(row.stored_at) >= millis(TRY_FOR);
            if is_too_old && failure.is_some() {
                tracing::warn!(
                    outbox = &*row.outbox,
                    id = &*row.error.record.id,
                    "a page is given up after a day, and stays listed as unsent"
                );
            }
            row.tries += 1;
            row.due_at = (failure.is_some() && !is_too_old).then_some(now + wait);
            (row.is_sent, row.last_failure) = (failure.is_none(), failure);
        })
        .await;
        tried
    }

    /// If this fails the page is tried again, which is the safe side.
    async fn update(&self, row: &PageRow, change: impl FnOnce(&mut PageRow, u64) + Send + 'static) {
        let (outbox, id) = (row.outbox.clone(), row.error.record.id.clone());
        let updated = self
            .store
            .write(move |tables, now| match tables.page(&outbox, &id)? {
                Some(mut row) if !row.is_sent => {
                    change(&mut row, now);
                    tables.put_page(&row)
                }
                _ => Ok(()),
            });
        if let Err(error) = updated.await {
            tracing::warn!(
                outbox = &*self.name,
                "a page's state was not stored: {error}"
            );
        }
    }

    async fn claim_due(&self, limit: usize) -> Result<Vec<PageRow>, StoreError> {
        let (name, lease) = (self.name.clone(), millis(self.store.lease));
        let again = name.clone();
        // A read takes no lock and makes no sync.
        if self
            .store
            .read(move |tables, now| tables.due_pages(&name, now, 1))
            .await?
            .is_empty()
        {
            return Ok(Vec::new());
        }
        let claim = self.store.write(move |tables, now| {
            let mut due = tables.due_pages(&again, now, limit)?;
            for row in &mut due {
                row.due_at = Some(now + lease);
                tables.put_page(row)?;
            }
            Ok(due)
        });
        claim.await
    }

    async fn send_leftovers(outbox: Weak<Self>) {
        let mut sending = JoinSet::new();
        while let Some(outbox) = outbox.upgrade() {
            let due = outbox.claim_due(AT_ONCE - sending.len()).await;
            for row in due.unwrap_or_default() {
                let outbox = outbox.clone();
                sending.spawn(
                    async move { drop(outbox.try_stored(row).await) }.with_current_subscriber(),
                );
            }
            drop(outbox);
            tokio::select! {
                Some(_) = sending.join_next() => {}
                () = sleep(POLL) => {}
            }
        }
    }
}
