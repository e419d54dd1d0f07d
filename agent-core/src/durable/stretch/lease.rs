//! A worker's hold on a run, and its writes (P14).

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::durable::agent::to_json;
use crate::durable::store::head::{Head, Then, Write};
use crate::durable::store::{Store, StoreError, StoreErrorKind, rules};
use crate::run::history::SessionHistory;
use crate::run::log::Log;
use crate::vocabulary::approval::millis;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// A renewal also brings news of a cancellation.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

pub(super) struct Lease {
    store: Store,
    agent: Name,
    key: Name,
    claim: u64,
    renewed: Mutex<Instant>,
}

impl Lease {
    pub(super) fn new(store: &Store, head: &Head) -> Self {
        Self {
            store: store.clone(),
            agent: head.agent.clone(),
            key: head.key.clone(),
            claim: head.claims,
            renewed: Mutex::new(Instant::now()),
        }
    }

    /// Tries again for as long as the lease lasts. A `Conflict` means that it is lost.
    pub(super) async fn write(&self, write: Write) -> Result<Head, StoreError> {
        let moves_run = !matches!(write.then, Then::Hold | Then::Renew(_));
        let write = Arc::new(Write {
            claim: self.claim,
            ..write
        });
        loop {
            let (agent, key, write) = (self.agent.clone(), self.key.clone(), write.clone());
            let work = move |tables: &mut dyn crate::durable::store::tables::Tables, now| {
                rules::write(tables, (&agent, &key), &write, now)
            };
            let written = if moves_run {
                self.store.change(work).await
            } else {
                self.store.write(work).await
            };
            let still_holds = unpoisoned(self.renewed.lock()).elapsed() < self.store.lease;
            match written {
                Err(error) if error.kind() == StoreErrorKind::Unavailable && still_holds => {
                    sleep(self.store.lease / 30).await
                }
                written => return written,
            }
        }
    }

    pub(super) async fn release(&self, then: Then) -> Result<Head, StoreError> {
        self.write(Write {
            then,
            ..Write::default()
        })
        .await
    }

    /// Returns only when the lease is lost or the store has failed.
    pub(super) async fn keep(&self, log: &Log) -> StoreError {
        loop {
            sleep((self.store.lease / 3).min(LONGEST_SILENCE)).await;
            let asked = Instant::now();
            match self.release(Then::Renew(millis(self.store.lease))).await {
                Ok(head) => take_news(log, head),
                Err(error) => return error,
            }
            *unpoisoned(self.renewed.lock()) = asked;
        }
    }

    /// Writes all that the log has, and `session` too if the run's history is final.
    pub(super) async fn commit(
        &self,
        log: &Log,
        session: Option<&SessionHistory>,
        then: Then,
    ) -> Result<Head, StoreError> {
        let unstorable = |why| StoreErrorKind::Damaged.because(why);
        let (unwritten, tally, mark) = log.unwritten();
        let approvals = {
            let state = log.state();
            state.approvals[state.approvals_written..].to_vec()
        };
        let is_final = unwritten.has_failed || matches!(then, Then::Succeed { .. });
        let history = session
            .filter(|_| is_final)
            .map(|session| to_json(&session.saved()));
        let records = Some(&unwritten.records).filter(|records| !records.is_empty());
        let asked = approvals.len();
        let write = Write {
            claim: self.claim,
            records: records.map(to_json).transpose().map_err(unstorable)?,
            is_progress: unwritten.is_progress,
            tally,
            approvals,
            letters_read: unwritten.letters.clone(),
            history: history.transpose().map_err(unstorable)?,
            then,
        };
        let head = self.write(write).await?;
        log.state().approvals_written += asked;
        take_news(log, head.clone());
        log.confirm(&unwritten, mark);
        Ok(head)
    }
}

fn take_news(log: &Log, head: Head) {
    let mut state = log.state();
    state.letters.extend(head.letters);
    // One that was asked for before this stretch waits until the run has replayed what it can.
    if head.is_to_cancel && !std::mem::replace(&mut state.is_to_cancel, true) {
        log.cancelled.cancel();
    }
}
