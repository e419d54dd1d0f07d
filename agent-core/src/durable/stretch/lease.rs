//! A worker's hold on a run, and its writes (P14).

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::{Instant, sleep};

use crate::durable::agent::to_json;
use crate::durable::store::backend::RunKey;
use crate::durable::store::head::{Head, News, Then, Write};
use crate::durable::store::{Store, StoreError, StoreErrorKind};
use crate::run::history::SessionHistory;
use crate::run::log::Log;
use crate::vocabulary::approval::millis;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// For a store that renews a lease and yet takes no write.
const LEASES_TO_GIVE_UP: u32 = 4;

pub(super) struct Lease {
    store: Store,
    run: RunKey,
    run_id: Name,
    claim: u64,
    writes: AtomicU64,
    renewed: Mutex<Instant>,
}

impl Lease {
    pub(super) fn new(store: &Store, head: &Head) -> Self {
        Self {
            store: store.clone(),
            run: head.run(),
            run_id: head.run_id.clone(),
            claim: head.claims,
            writes: AtomicU64::new(1),
            renewed: Mutex::new(Instant::now()),
        }
    }

    /// Tries again for as long as the lease lasts. A `Conflict` means that it is lost.
    pub(super) async fn write(&self, write: Write) -> Result<News, StoreError> {
        let moves_run = !matches!(write.then, Then::Hold | Then::Renew(_));
        let write = Arc::new(Write {
            run_id: self.run_id.clone(),
            claim: self.claim,
            number: self.writes.fetch_add(1, Ordering::Relaxed),
            ..write
        });
        let (lease, began) = (self.store.lease, Instant::now());
        loop {
            let writing = self.store.backend.write(self.run.clone(), write.clone());
            let written = if moves_run {
                self.store.announced(writing).await
            } else {
                writing.await
            };
            let has_time = unpoisoned(self.renewed.lock()).elapsed() < lease
                && began.elapsed() < lease * LEASES_TO_GIVE_UP;
            match written {
                Err(error) if error.kind() == StoreErrorKind::Unavailable && has_time => {
                    sleep(lease / 30).await
                }
                written => return written,
            }
        }
    }

    pub(super) async fn release(&self, then: Then) -> Result<News, StoreError> {
        self.write(Write {
            then,
            ..Write::default()
        })
        .await
    }

    /// Returns only when the lease is lost or the store has failed.
    pub(super) async fn keep(&self, log: &Log) -> StoreError {
        loop {
            sleep((self.store.lease / 3).min(self.store.backend.longest_silence())).await;
            let asked = Instant::now();
            match self.release(Then::Renew(millis(self.store.lease))).await {
                Ok(news) => take_news(log, news),
                Err(error) => return error,
            }
            *unpoisoned(self.renewed.lock()) = asked;
        }
    }

    /// Writes all that the log has, and `session` too if the run's history is final. Gives
    /// whether the run has ended.
    pub(super) async fn commit(
        &self,
        log: &Log,
        session: Option<&SessionHistory>,
        then: Then,
    ) -> Result<bool, StoreError> {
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
            records: records.map(to_json).transpose().map_err(unstorable)?,
            is_progress: unwritten.is_progress,
            tally,
            approvals,
            letters_read: unwritten.letters.clone(),
            history: history.transpose().map_err(unstorable)?,
            then,
            ..Write::default()
        };
        let news = self.write(write).await?;
        let has_ended = news.has_ended;
        log.state().approvals_written += asked;
        take_news(log, news);
        log.confirm(&unwritten, mark);
        Ok(has_ended)
    }
}

fn take_news(log: &Log, news: News) {
    let mut state = log.state();
    state.letters.extend(news.letters);
    state.is_leaving |= news.is_recalled;
    // One that was asked for before this stretch waits until the run has replayed what it can.
    if news.is_to_cancel && !std::mem::replace(&mut state.is_to_cancel, true) {
        log.cancelled.cancel();
    }
}
