//! Pages that are stored before they are sent, and so outlive their process.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber;

use super::store::Store;
use super::store::page::{PageRow, Try};
use crate::slots::handler::Handler;
use crate::slots::listeners::Listeners;
use crate::vocabulary::approval::millis;
use crate::vocabulary::error::{AgentError, BoxError, ErrorRecord, Fault, StoredError};
use crate::vocabulary::panics::catch;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

const TRY_TIMEOUT: Duration = Duration::from_secs(30);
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
        let (error, lease) = (StoredError::of(&error), millis(self.store.lease));
        let page = Page(error.clone());
        let stored = self.store.backend.add_page(self.name.clone(), error, lease);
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
                self.note(&row, Try::GoesOn(millis(lease))).await;
            }
        };
        let tried = tokio::select! {
            tried = self.try_once(Page(row.error.clone())) => tried,
            never = holding => never,
        };
        let outcome = match &tried {
            Ok(()) => Try::Sent,
            Err(fault) => Try::Failed(fault.to_string()),
        };
        self.note(&row, outcome).await;
        tried
    }

    /// If this fails the page is tried again, which is the safe side.
    async fn note(&self, row: &PageRow, tried: Try) {
        if let Err(error) = self.store.backend.note_try(row.clone(), tried).await {
            tracing::warn!(
                outbox = &*self.name,
                "a page's state was not stored: {error}"
            );
        }
    }

    async fn send_leftovers(weak: Weak<Self>) {
        let mut sending = JoinSet::new();
        // It is not kept alive while the store waits for a page.
        let parts = |outbox: Arc<Self>| (outbox.store.clone(), outbox.name.clone());
        while let Some((store, name)) = weak.upgrade().map(parts) {
            while sending.try_join_next().is_some() {}
            let (free, lease) = (AT_ONCE - sending.len(), millis(store.lease));
            let due = store.backend.claim_pages(name, free, lease).await;
            let due = due.unwrap_or_default();
            let may_be_more = !due.is_empty();
            for (row, outbox) in due.into_iter().zip(std::iter::from_fn(|| weak.upgrade())) {
                sending.spawn(
                    async move { drop(outbox.try_stored(row).await) }.with_current_subscriber(),
                );
            }
            if sending.len() == AT_ONCE {
                sending.join_next().await;
            } else if !may_be_more {
                sleep(POLL).await;
            }
        }
    }
}
