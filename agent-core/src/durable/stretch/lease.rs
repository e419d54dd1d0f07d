//! A worker's hold on a run, and its writes (P14).

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::StoredSession;
use crate::durable::log::Log;
use crate::durable::store::backend::{Claimed, RunKey};
use crate::durable::store::request::{News, Then, Write};
use crate::durable::store::{Store, StoreError, StoreErrorKind};
use crate::vocabulary::approval::millis;
use crate::vocabulary::error::Cause;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;
use crate::vocabulary::text::one_line;

/// A write is given up after this many lease periods, in case the store keeps renewing the lease
/// and yet fails that write.
const LEASES_TO_GIVE_UP: u32 = 4;

pub(in crate::durable) struct Lease {
    store: Store,
    run: RunKey,
    run_id: Name,
    claim: u64,
    writes: AtomicU64,
    /// The position in the log up to which the store has given its news.
    seen: AtomicU64,
    renewed: Mutex<Instant>,
}

impl Lease {
    pub(super) fn new(store: &Store, Claimed { head, position, .. }: &Claimed) -> Self {
        Self {
            store: store.clone(),
            run: head.run(),
            run_id: head.run_id.clone(),
            claim: head.claims,
            writes: AtomicU64::new(1),
            seen: AtomicU64::new(*position),
            renewed: Mutex::new(Instant::now()),
        }
    }

    /// Writes to the store, and tries again during an outage for as long as the lease lasts. A
    /// `Conflict` means that the lease is lost.
    pub(super) async fn write(&self, write: Write) -> Result<News, StoreError> {
        let moves_run = !write.keeps_run();
        let write = Arc::new(Write {
            run_id: self.run_id.clone(),
            claim: self.claim,
            number: self.writes.fetch_add(1, Ordering::Relaxed),
            seen: self.seen.load(Ordering::Relaxed),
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
                Err(error) => return Err(error),
                Ok(news) => {
                    self.seen.fetch_max(news.position, Ordering::Relaxed);
                    return Ok(news);
                }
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

    /// Hands back a run that this worker cannot go on with, and leaves the reason for people to see.
    pub(super) async fn refuse(&self, obstacle: &Cause) -> Result<News, StoreError> {
        self.write(Write {
            then: Then::HandBack,
            obstacle: Some(one_line(&obstacle.to_string())),
            ..Write::default()
        })
        .await
    }

    /// Writes all that the log has, and `session` too if the run's history is final. Gives whether
    /// the run has ended.
    pub(in crate::durable) async fn commit(
        &self,
        log: &Log,
        session: Option<&StoredSession>,
        then: Then,
    ) -> Result<bool, StoreError> {
        let unstorable =
            |why| StoreErrorKind::TooLarge.because(format_args!("a step cannot be stored: {why}"));
        let (write, batch) = log.unwritten().map_err(unstorable)?;
        let is_final = batch.is_history_final || matches!(then, Then::Succeed { .. });
        let history = session.filter(|_| is_final);
        let history = history.map(StoredSession::part);
        let is_end = matches!(then, Then::Succeed { .. } | Then::Fail(_));
        let write = Write {
            history: history.transpose().map_err(unstorable)?,
            unsettled: is_end.then(|| match then {
                // The run succeeded, so a handler has dealt with any unknown call. With no session,
                // no later run can ask for that call again, so it needs no settling.
                Then::Succeed { .. } if session.is_none() => Vec::new(),
                _ => log.unsettled(),
            }),
            then,
            ..write
        };
        let news = self.write(write).await?;
        let has_ended = news.has_ended;
        log.take_news(news);
        log.confirm(batch);
        Ok(has_ended)
    }

    pub(in crate::durable) async fn write_drafts(&self, log: &Log) -> Result<(), StoreError> {
        let write = Write {
            drafts: log.take_drafts(),
            ..Write::default()
        };
        self.write(write).await.map(|news| log.take_news(news))
    }

    /// Ends the run from outside its loop. `log` is `None` if it cannot be read.
    pub(super) async fn fail(
        &self,
        log: Option<&Log>,
        error: StoredError,
    ) -> Result<(), StoreError> {
        let write = Write {
            unsettled: log.map(Log::unsettled),
            then: Then::Fail(Box::new(error)),
            ..Write::default()
        };
        self.write(write).await.map(drop)
    }

    fn renewal_period(&self) -> Duration {
        (self.store.lease / 3).min(self.store.backend.longest_silence())
    }

    /// Returns only when the lease is lost or the store has failed.
    async fn renew(&self, log: &Log, last_seen: &Mutex<Instant>) -> StoreError {
        loop {
            sleep(self.renewal_period()).await;
            let is_alive = unpoisoned(last_seen.lock()).elapsed() < self.store.lease;
            if !is_alive && !log.may_hold_thread() {
                continue;
            }
            let asked = Instant::now();
            match self.release(Then::Renew(millis(self.store.lease))).await {
                Ok(news) => log.take_news(news),
                Err(error) => return error,
            }
            *unpoisoned(self.renewed.lock()) = asked;
        }
    }
}

/// Renews a lease until it is dropped.
///
/// The renewal runs on a thread of the library's own, since a tool may block the user's runtime.
/// While that runtime is blocked, the lease is renewed only as long as a running tool is within its
/// time-out.
pub(in crate::durable) struct Renewal {
    renewing: AbortOnDropHandle<StoreError>,
    _signs_of_life: AbortOnDropHandle<()>,
}

impl Renewal {
    pub(super) fn start(lease: &Arc<Lease>, log: &Arc<Log>) -> Self {
        let last_seen = Arc::new(Mutex::new(Instant::now()));
        let (period, seen) = (lease.renewal_period(), last_seen.clone());
        let signs_of_life = tokio::spawn(async move {
            loop {
                sleep(period).await;
                *unpoisoned(seen.lock()) = Instant::now();
            }
        });
        let runtime = lease.store.runtime();
        let (lease, log) = (lease.clone(), log.clone());
        let renewing = runtime.spawn(async move { lease.renew(&log, &last_seen).await });
        Self {
            renewing: AbortOnDropHandle::new(renewing),
            _signs_of_life: AbortOnDropHandle::new(signs_of_life),
        }
    }

    pub(in crate::durable) async fn failure(&mut self) -> StoreError {
        let ended = (&mut self.renewing).await;
        ended.unwrap_or_else(|lost| StoreErrorKind::Unavailable.because(lost))
    }
}
