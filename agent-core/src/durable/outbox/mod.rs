//! Pages that are stored before they are sent, and so outlive their process.
//!
//! An [`Outbox`] is a sender's backlog in a store. [`named`] makes one for any agent, and each
//! durable agent has its [`Outboxes`] for the actions of the hook files that are attached to it.

mod actions;
mod held;
mod named;
mod of_agent;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use actions::{Action, address_of_met, may_be_met_later};
use held::HeldRow;
pub use named::Page;
pub(super) use of_agent::Outboxes;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::instrument::WithSubscriber;

use super::store::Store;
use super::store::backend::{RunKey, Stored};
use super::store::page::{PageContent, PageRow, Try};
use crate::paging::{self, Backlog, Held, Sender};
use crate::run::delivery::Drain;
use crate::vocabulary::approval::millis;
use crate::vocabulary::event::EventKind;
use crate::vocabulary::ids::new_id;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};
use crate::vocabulary::text::Name;

const POLL: Duration = Duration::from_millis(500);
const AT_ONCE: usize = 16;

/// Makes a drain wait, for as long as it lives.
type DrainHold = Box<dyn Send + Sync>;

struct Outbox {
    store: Store,
    name: Name,
    owner: Owner,
    /// Gives the actions that take the outbox's pages now, which change as hook files are attached.
    actions: Box<dyn Fn() -> Vec<Action> + Send + Sync>,
    watcher: Mutex<Option<JoinHandle<()>>>,
    /// The pages that a drain of this process waits for, by id, until each is sent or given up.
    awaited: Mutex<HashMap<Name, oneshot::Sender<Result<(), String>>>>,
}

enum Owner {
    /// The user named the outbox for one action. Every failure is tried again, for a day.
    User,
    /// The actions of a durable agent share it, and that agent's drain waits for their pages.
    Agent(Arc<Drain>),
}

impl Outbox {
    fn new(
        store: &Store,
        name: Name,
        owner: Owner,
        actions: impl Fn() -> Vec<Action> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            name,
            owner,
            actions: Box::new(actions),
            watcher: Mutex::default(),
            awaited: Mutex::default(),
        })
    }

    /// `address` tells the sender from others that share the outbox.
    fn row_of(&self, sender: &Sender, address: Option<Name>, page: &paging::Page) -> PageRow {
        let content = &page.content;
        // One error or stop has the same id in every agent that it ends, so the row's id also has
        // the run and the depth.
        let depth = content["path"].as_array().map_or(0, Vec::len);
        let run_id = content["run_id"].as_str().unwrap_or_default();
        let id = match &address {
            // A group's page has the id of one of its errors, which has a row of its own.
            _ if page.is_of_group() => Some(new_id()),
            Some(address) => Some(format!("{}/{run_id}/{depth}/{address}", page.id).into()),
            None => None,
        };
        let content = match sender.event {
            Some(EventKind::ApprovalRequested) => PageContent::Approval(content.clone()),
            _ => PageContent::Error(content.clone()),
        };
        PageRow {
            id,
            action: address,
            run: page.run.clone().map(|(agent, key)| RunKey { agent, key }),
            group: page.group.clone(),
            try_for: match self.owner {
                Owner::User => None,
                Owner::Agent(_) => sender.retry_for.map(millis),
            },
            ..PageRow::new(self.name.clone(), content)
        }
    }

    async fn store_row(
        self: Arc<Self>,
        row: PageRow,
        wait: Duration,
    ) -> Result<Option<Box<dyn Held>>, String> {
        self.watch(&Handle::current());
        let hold = millis(wait.saturating_add(self.store.lease));
        match self.store.backend.add_page(row, hold).await {
            Ok(row) => Ok(row.map(|row| HeldRow::boxed(self, row, None))),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Stores how a try stands. If that write fails, the page is tried again, since a duplicate is
    /// safer than a lost page.
    async fn note(&self, row: &PageRow, tried: Try) {
        let ended = match &tried {
            Try::Sent => Some(Ok(())),
            Try::GivenUp(why) => Some(Err(why.clone())),
            Try::GoesOn(_) | Try::Failed(_) => None,
        };
        if let Err(error) = self.store.backend.note_try(row.clone(), tried).await {
            let outbox = &*self.name;
            tracing::warn!(outbox, "a page's state was not stored: {error}");
        }
        if let Some(ended) = ended
            && let Some(waiter) = unpoisoned(self.awaited.lock()).remove(row.id())
        {
            let _ = waiter.send(ended);
        }
    }

    fn hold_drain(&self) -> Option<DrainHold> {
        match &self.owner {
            Owner::User => None,
            Owner::Agent(drain) => Some(Box::new(drain.hold_every())),
        }
    }

    /// Sends the pages that come due, from now on and for as long as the outbox lives.
    fn watch(self: &Arc<Self>, runtime: &Handle) {
        let mut watcher = unpoisoned(self.watcher.lock());
        if watcher.as_ref().is_none_or(JoinHandle::is_finished) {
            let watching = Self::send_due(Arc::downgrade(self), self.hold_for_claim());
            *watcher = Some(runtime.spawn(watching.with_current_subscriber()));
        }
    }

    /// Keeps the outbox alive and a drain waiting until a claim has found nothing, so that a
    /// short-lived process sends what others left.
    fn hold_for_claim(self: &Arc<Self>) -> Option<DrainHold> {
        // A back end with no tables blocks a claim until a page is due, so a drain must not wait
        // for it.
        let may_hang = self.store.backend.extras().is_none();
        let hold = self.hold_drain().filter(|_| !may_hang)?;
        Some(Box::new((hold, self.clone())))
    }

    async fn send_due(weak: Weak<Self>, mut busy: Option<DrainHold>) {
        let mut sending = JoinSet::new();
        loop {
            while sending.try_join_next().is_some() {}
            let free = AT_ONCE - sending.len();
            let Some(claim) = weak.upgrade().map(|outbox| outbox.claim(free)) else {
                return;
            };
            let due = claim.await.unwrap_or_default();
            let may_be_more = !due.is_empty();
            if let Some(outbox) = weak.upgrade().filter(|_| may_be_more) {
                busy = outbox.hold_for_claim();
                for row in due {
                    sending.spawn(outbox.clone().dispatch(row).with_current_subscriber());
                }
            }
            if sending.is_empty() {
                drop(busy.take());
                sleep(POLL).await;
            } else if sending.len() == AT_ONCE {
                sending.join_next().await;
            } else if !may_be_more {
                let _ = timeout(POLL, sending.join_next()).await;
            }
        }
    }

    /// Claims up to `limit` due pages. The future does not keep the outbox alive, since the store
    /// may wait for a page.
    fn claim(&self, limit: usize) -> impl Future<Output = Stored<Vec<PageRow>>> + use<> {
        let (store, name) = (self.store.clone(), self.name.clone());
        let has_action = !(self.actions)().is_empty();
        async move {
            if !has_action {
                return Ok(Vec::new());
            }
            let lease = millis(store.lease);
            store.backend.claim_pages(name, limit, lease).await
        }
    }

    /// Gives a claimed page to its action.
    async fn dispatch(self: Arc<Self>, row: PageRow) {
        let page = paging::Page {
            run: row.run.clone().map(|run| (run.agent, run.key)),
            group: row.group.clone(),
            ..paging::Page::new(row.content.json().clone())
        };
        let actions = (self.actions)();
        let address = row.action.as_ref().unwrap_or(&self.name);
        let Some(action) = actions.iter().find(|action| action.address == *address) else {
            let passed_on = self.pass_on(&row, &page, &actions).await;
            return self.note(&row, passed_on).await;
        };
        let (gather_for, hold) = (POLL.min(self.store.lease / 3), self.hold_drain());
        let held = HeldRow::boxed(self, row, hold);
        action.sender.clone().resend(page, held, gather_for).await;
    }

    /// Handles a page whose action is missing, by storing a copy for each shared action that
    /// accepts it and has no copy yet. Gives what becomes of the original row.
    async fn pass_on(&self, row: &PageRow, page: &paging::Page, actions: &[Action]) -> Try {
        let mut is_taken = false;
        for action in actions {
            if !action.is_shared || !action.sender.receiver.accepts(page) {
                continue;
            }
            let mut copy = self.row_of(&action.sender, Some(action.address.clone()), page);
            if page.is_of_group() {
                copy.id = Some(format!("{}/{}", row.id(), action.address).into());
            }
            if let Err(error) = self.store.backend.add_page(copy, 0).await {
                return Try::Failed(error.to_string());
            }
            is_taken = true;
        }
        match is_taken && !row.action.as_deref().is_some_and(may_be_met_later) {
            true => Try::Sent,
            false => Try::Failed("its action is not attached".to_owned()),
        }
    }
}

impl Backlog for Outbox {
    fn add<'a>(
        self: Arc<Self>,
        sender: &'a Arc<Sender>,
        page: &'a paging::Page,
        wait: Duration,
    ) -> BoxFuture<'a, Result<Option<Box<dyn Held>>, String>> {
        let mut actions = (self.actions)().into_iter();
        let own = actions.find(|action| Arc::ptr_eq(&action.sender, sender));
        // The sender is not among the actions if another run has just replaced it with one from a
        // newer copy of its hook file.
        let address = own.map_or_else(|| address_of_met(sender), |own| own.address);
        let row = self.row_of(sender, Some(address).filter(|it| *it != self.name), page);
        Box::pin(self.store_row(row, wait))
    }
}
