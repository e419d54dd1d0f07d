//! A stored page that this process has claimed, so that only it may try to send the page.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::{DrainHold, Outbox, Owner};
use crate::durable::store::page::{PageRow, Try};
use crate::paging::{Backlog, Held, Outcome};
use crate::vocabulary::approval::millis;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};

pub(super) struct HeldRow {
    outbox: Arc<Outbox>,
    row: PageRow,
    _drain: Option<DrainHold>,
}

impl HeldRow {
    pub(super) fn boxed(
        outbox: Arc<Outbox>,
        row: PageRow,
        _drain: Option<DrainHold>,
    ) -> Box<dyn Held> {
        Box::new(Self {
            outbox,
            row,
            _drain,
        })
    }
}

impl Held for HeldRow {
    fn renew(&self) -> BoxFuture<'_, Infallible> {
        let Self { outbox, row, .. } = self;
        let lease = outbox.store.lease;
        Box::pin(async move {
            loop {
                sleep(lease / 3).await;
                outbox.note(row, Try::GoesOn(millis(lease))).await;
            }
        })
    }

    fn settle<'a>(&'a self, outcome: &'a Outcome) -> BoxFuture<'a, ()> {
        let tried = match (outcome, &self.outbox.owner) {
            (Outcome::Sent, _) => Try::Sent,
            (Outcome::Unsent(failure), _) => Try::Failed(failure.why.clone()),
            (Outcome::GivenUp(why), Owner::User) => Try::Failed(why.clone()),
            (Outcome::GivenUp(why), Owner::Agent(_)) => Try::GivenUp(why.clone()),
        };
        Box::pin(self.outbox.note(&self.row, tried))
    }

    fn finished(&self) -> BoxFuture<'_, Result<(), String>> {
        let (waiter, ended) = oneshot::channel();
        if let Owner::Agent(_) = self.outbox.owner {
            let mut awaited = unpoisoned(self.outbox.awaited.lock());
            if awaited.len() == awaited.capacity() {
                awaited.retain(|_, waiter| !waiter.is_closed());
            }
            awaited.insert(self.row.id().into(), waiter);
        }
        Box::pin(async { ended.await.unwrap_or(Ok(())) })
    }

    fn backlog(&self) -> Arc<dyn Backlog> {
        self.outbox.clone()
    }
}
