//! A handle on a store whose writes fail as a test says, so that a crash can be put at each one.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use super::backend::{Backend, Call, Claimed, Detail, Extras, Found, RunKey, Tailer};
use super::filter::{Placed, Query};
use super::head::Head;
use super::page::{PageRow, Try};
use super::request::{Change, News, Then, Write};
use super::unsettled::{Settling, UnsettledCall};
use super::{Store, StoreErrorKind};
use crate::vocabulary::approval::{Approval, Millis};
use crate::vocabulary::text::Name;

/// What becomes of one write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The write succeeds.
    Made,
    /// The write fails, and nothing is stored.
    Refused,
    /// The write is stored, but its caller gets an error.
    MadeUnknown,
    /// The write is not stored, and its caller never gets an answer.
    CrashBefore,
    /// The write is stored, but its caller never gets an answer.
    CrashAfter,
    /// The write arrives after a minute, as from a process that was frozen.
    Late,
}

impl Fate {
    pub(super) fn is_crash(self) -> bool {
        matches!(self, Self::CrashBefore | Self::CrashAfter)
    }
}

/// What a write is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteKind {
    /// The write takes a run further.
    Step,
    /// The write renews a lease or stores streamed text, so the number of such writes depends on
    /// timing.
    Upkeep,
}

struct Faulty<F>(Arc<dyn Backend>, F);

/// Gives a handle on the same store, as another process would have it. `fate` decides what becomes
/// of each submission, change, retry, claim and worker's write.
pub fn with_faults(store: &Store, fate: impl Fn() -> Fate + Send + Sync + 'static) -> Store {
    with_faults_by_kind(store, move |_| fate())
}

pub(super) fn with_faults_by_kind(
    store: &Store,
    fate: impl Fn(WriteKind) -> Fate + Send + Sync + 'static,
) -> Store {
    Store {
        lease: store.lease,
        ..Store::on(Faulty(store.backend.clone(), fate))
    }
}

impl<F: Fn(WriteKind) -> Fate + Send + Sync> Faulty<F> {
    fn fated<'a, T: Send + 'a>(&'a self, kind: WriteKind, write: Call<'a, T>) -> Call<'a, T> {
        Box::pin(async move {
            let fate = self.1(kind);
            match fate {
                Fate::Made => return write.await,
                Fate::Late => {
                    tokio::time::sleep(Duration::from_secs(60)).await;
                    return write.await;
                }
                Fate::MadeUnknown | Fate::CrashAfter => drop(write.await),
                Fate::Refused | Fate::CrashBefore => {}
            }
            if fate.is_crash() {
                return pending().await;
            }
            Err(StoreErrorKind::Unavailable.because("the disk is full"))
        })
    }
}

/// Only `submit`, `change`, `retry`, `claim` and `write` can be made to fail. Settlements,
/// interventions, pages and removals go straight to the store.
impl<F: Fn(WriteKind) -> Fate + Send + Sync> Backend for Faulty<F> {
    fn submit(&self, head: Head, input: String) -> Call<'_, ()> {
        self.fated(WriteKind::Step, self.0.submit(head, input))
    }

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()> {
        self.fated(WriteKind::Step, self.0.change(run, change))
    }

    fn retry(&self, run: RunKey) -> Call<'_, ()> {
        self.fated(WriteKind::Step, self.0.retry(run))
    }

    fn claim(&self, run: RunKey, lease: Millis, deaths: u32) -> Call<'_, Option<Claimed>> {
        self.fated(WriteKind::Step, self.0.claim(run, lease, deaths))
    }

    fn write(&self, run: RunKey, write: Arc<Write>) -> Call<'_, News> {
        let kind = match matches!(write.then, Then::Renew(_)) || write.is_only_drafts() {
            true => WriteKind::Upkeep,
            false => WriteKind::Step,
        };
        self.fated(kind, self.0.write(run, write))
    }

    fn head(&self, run: RunKey, detail: Detail) -> Call<'_, Found> {
        self.0.head(run, detail)
    }

    fn runs(&self, query: Query) -> Call<'_, Placed<Option<Head>>> {
        self.0.runs(query)
    }

    fn approvals(&self, query: Query) -> Call<'_, Placed<Option<Approval>>> {
        self.0.approvals(query)
    }

    fn run_of_approval(&self, id: Name) -> Call<'_, Option<RunKey>> {
        self.0.run_of_approval(id)
    }

    fn unsettled(&self, query: Query) -> Call<'_, Placed<Option<UnsettledCall>>> {
        self.0.unsettled(query)
    }

    fn settle(&self, settling: Settling) -> Call<'_, ()> {
        self.0.settle(settling)
    }

    fn tailer(&self, run: RunKey) -> Option<Box<dyn Tailer>> {
        self.0.tailer(run)
    }

    fn due(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>> {
        self.0.due(agent, limit)
    }

    fn add_page(&self, page: PageRow, hold: Millis) -> Call<'_, Option<PageRow>> {
        self.0.add_page(page, hold)
    }

    fn claim_pages(&self, outbox: Name, limit: usize, lease: Millis) -> Call<'_, Vec<PageRow>> {
        self.0.claim_pages(outbox, limit, lease)
    }

    fn note_try(&self, page: PageRow, tried: Try) -> Call<'_, ()> {
        self.0.note_try(page, tried)
    }

    fn unsent_pages(&self) -> Call<'_, Vec<PageRow>> {
        self.0.unsent_pages()
    }

    fn prune(&self, age: Millis) -> Call<'_, usize> {
        self.0.prune(age)
    }

    fn follows_runtime_clock(&self) -> bool {
        self.0.follows_runtime_clock()
    }

    fn extras(&self) -> Option<&dyn Extras> {
        self.0.extras()
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}
