//! Implements `Backend` and `Extras` for any `Database`, by running the rules in transactions.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};

use super::rules::{reading, removing, runs, settling};
use super::{Access, Database, SessionKey, Tables, Work};
use crate::durable::store::StoreErrorKind;
use crate::durable::store::backend::{
    Backend, Call, Claimed, Detail, Erased, Extras, Failures, Found, Logged, RunKey, Seen, Stamp,
    Stored, Tail,
};
use crate::durable::store::filter::{Filter, Order, Placed, Query};
use crate::durable::store::head::Head;
use crate::durable::store::history::HistoryPart;
use crate::durable::store::intervention::Intervention;
use crate::durable::store::page::{PageRow, Try};
use crate::durable::store::request::{Change, News, Write};
use crate::durable::store::unsettled::{Settling, UnsettledCall};
use crate::durable::store::watch::PACE;
use crate::vocabulary::approval::{Approval, Millis};
use crate::vocabulary::text::Name;

pub(crate) struct OnTables<D>(pub(crate) D);

/// Does an async block as one transaction, with the tables and the store's time.
macro_rules! transact {
    ($this:ident, $access:expr, |$tables:ident, $now:pat_param| $work:expr) => {
        $this.transact($access, move |$tables, $now| Box::pin(async move { $work }))
    };
}

/// How long a request is tried again while the database is busy, and the shortest and longest pause
/// between two tries.
const BUSY_PATIENCE: Duration = Duration::from_secs(10);
const BUSY_PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));

impl<D: Database> OnTables<D> {
    fn transact<T: Send + 'static>(
        &self,
        access: Access,
        work: impl for<'t> FnOnce(&'t mut dyn Tables, Millis) -> Call<'t, T> + Clone + Send + 'static,
    ) -> Call<'_, T> {
        Box::pin(async move {
            let (began, (shortest, longest)) = (Instant::now(), BUSY_PAUSES);
            loop {
                match self.transact_once(access, work.clone()).await {
                    Err(error) if error.is_busy() && began.elapsed() < BUSY_PATIENCE => {}
                    done => return done,
                }
                sleep((began.elapsed() / 2).clamp(shortest, longest)).await;
            }
        })
    }

    async fn transact_once<T: Send + 'static>(
        &self,
        access: Access,
        work: impl for<'t> FnOnce(&'t mut dyn Tables, Millis) -> Call<'t, T> + Send + 'static,
    ) -> Stored<T> {
        let (sender, outcome) = oneshot::channel();
        let work: Work = Box::new(move |tables, now| {
            let working = work(tables, now);
            Box::pin(async move {
                let done = working.await;
                let succeeded = done.is_ok();
                let _ = sender.send(done);
                succeeded
            })
        });
        tracing::trace!(target: "agent_core::store", "a transaction");
        self.0.transact(access, work).await?;
        let stopped = |_| StoreErrorKind::Unavailable.because("the store has stopped");
        outcome.await.map_err(stopped)?
    }
}

impl<D: Database> Backend for OnTables<D> {
    fn submit(&self, head: Head, input: String) -> Call<'_, ()> {
        let (fits, input) = (self.0.check_fits(&head), Arc::new(input));
        let submitting = transact!(self, Access::Write, |tables, now| {
            runs::submit(tables, head, &input, now).await
        });
        Box::pin(async move {
            fits?;
            submitting.await
        })
    }

    fn head(&self, run: RunKey, detail: Detail) -> Call<'_, Found> {
        transact!(self, Access::Read, |tables, now| {
            reading::head(tables, &run, detail, now).await
        })
    }

    fn runs(&self, query: Query) -> Call<'_, Placed<Option<Head>>> {
        transact!(self, Access::Read, |tables, _| {
            reading::runs(tables, &query).await
        })
    }

    fn approvals(&self, query: Query) -> Call<'_, Placed<Option<Approval>>> {
        self.transact(Access::Read, move |tables, _| tables.list_approvals(&query))
    }

    fn run_of_approval(&self, id: Name) -> Call<'_, Option<RunKey>> {
        self.run_of_id(id)
    }

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()> {
        transact!(self, Access::Write, |tables, now| {
            runs::change(tables, &run, change, now).await
        })
    }

    fn retry(&self, run: RunKey) -> Call<'_, ()> {
        transact!(self, Access::Write, |tables, now| {
            runs::retry(tables, &run, now).await
        })
    }

    fn unsettled(&self, query: Query) -> Call<'_, Placed<Option<UnsettledCall>>> {
        self.transact(Access::Read, move |tables, _| tables.list_unsettled(&query))
    }

    fn settle(&self, settling: Settling) -> Call<'_, ()> {
        transact!(self, Access::Write, |tables, now| {
            settling::settle(tables, settling, now).await
        })
    }

    fn due(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>> {
        self.transact(Access::Read, move |tables, now| {
            tables.due(&agent, now, limit)
        })
    }

    fn claim(&self, run: RunKey, lease: Millis, deaths: u32) -> Call<'_, Option<Claimed>> {
        let claiming = transact!(self, Access::Claim, |tables, now| {
            runs::claim(tables, &run, lease, deaths, now).await
        });
        Box::pin(async move {
            match claiming.await {
                // A claim does not find a run that another transaction has locked. The run stays
                // due and the caller will try again, so the pause keeps it from spinning.
                Err(error) if error.kind() == StoreErrorKind::NotFound => sleep(PACE).await,
                claimed => return claimed,
            }
            Ok(None)
        })
    }

    fn write(&self, run: RunKey, write: Arc<Write>) -> Call<'_, News> {
        let access = match (write.is_only_drafts(), write.keeps_run()) {
            (true, _) => Access::Draft,
            (false, true) => Access::Step,
            (false, false) => Access::Write,
        };
        Box::pin(async move {
            if let Some(news) = self.0.step(&run, &write).await? {
                return Ok(news);
            }
            let writing = transact!(self, access, |tables, now| {
                runs::write(tables, &run, &write, now).await
            });
            writing.await
        })
    }

    fn add_page(&self, page: PageRow, hold: Millis) -> Call<'_, Option<PageRow>> {
        transact!(self, Access::Write, |tables, now| {
            if tables.page(&page.outbox, page.id()).await?.is_some() {
                return Ok(None);
            }
            let page = page.stored(hold, now);
            tables.put_page(&page);
            Ok(Some(page))
        })
    }

    fn claim_pages(&self, outbox: Name, limit: usize, lease: Millis) -> Call<'_, Vec<PageRow>> {
        let name = outbox.clone();
        let first = self.transact(Access::Read, move |tables, now| {
            tables.due_pages(&name, now, 1)
        });
        let claim = transact!(self, Access::Claim, |tables, now| {
            let mut due = tables.due_pages(&outbox, now, limit).await?;
            for page in &mut due {
                page.note(Try::GoesOn(lease), now);
                tables.put_page(page);
            }
            Ok(due)
        });
        Box::pin(async move {
            match first.await?.is_empty() {
                true => Ok(Vec::new()),
                false => claim.await,
            }
        })
    }

    fn note_try(&self, page: PageRow, tried: Try) -> Call<'_, ()> {
        transact!(self, Access::Write, |tables, now| {
            let stored = tables.page(&page.outbox, page.id()).await?;
            if let Some(mut page) = stored.filter(|page| !page.is_sent) {
                page.note(tried, now);
                tables.put_page(&page);
            }
            Ok(())
        })
    }

    fn unsent_pages(&self) -> Call<'_, Vec<PageRow>> {
        Box::pin(async move {
            let all = Query::new(Filter::new().limit(usize::MAX), Order::OldestFirst)?;
            Ok(all.listing(self.unsent_pages_of(all.clone()).await?).items)
        })
    }

    fn prune(&self, age: Millis) -> Call<'_, usize> {
        Box::pin(async move {
            let now = transact!(self, Access::Read, |_tables, now| Ok(now)).await?;
            let (time, mut removed) = (now.saturating_sub(age), 0);
            loop {
                let began = Instant::now();
                let some = self.transact(Access::Claim, move |tables, _| {
                    Box::pin(removing::prune_some(tables, time))
                });
                match some.await? {
                    0 if removed == 0 => return Ok(0),
                    0 => return self.0.reclaim().await.map(|()| removed),
                    some => removed += some,
                }
                // Pausing for as long as the batch took leaves the store to other processes half of
                // the time.
                sleep(began.elapsed()).await;
            }
        })
    }

    fn follows_runtime_clock(&self) -> bool {
        D::FOLLOWS_RUNTIME_CLOCK
    }

    fn extras(&self) -> Option<&dyn Extras> {
        Some(self)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

impl<D: Database> Extras for OnTables<D> {
    fn tail(&self, run: RunKey, seen: Seen) -> Call<'_, (Tail, Stamp)> {
        transact!(self, Access::Read, |tables, _| {
            reading::tail(tables, &run, seen).await
        })
    }

    fn outdated(&self, stamps: Vec<Stamp>) -> Call<'_, Vec<Stamp>> {
        self.transact(Access::Read, move |tables, _| {
            Box::pin(reading::outdated(tables, stamps))
        })
    }

    fn bell(&self) -> watch::Receiver<()> {
        self.0.bell()
    }

    fn identity(&self) -> Option<&str> {
        self.0.identity()
    }

    fn input(&self, run: RunKey) -> Call<'_, String> {
        transact!(self, Access::Read, |tables, _| {
            reading::input(tables, &run).await
        })
    }

    fn history(&self, agent: Name, id: Name) -> Call<'_, Vec<HistoryPart>> {
        transact!(self, Access::Read, |tables, _| {
            let (agent, id) = (&agent, &id);
            let parts = tables.history(SessionKey { agent, id }).await?;
            Ok(parts.into_iter().map(|(_, part)| part).collect())
        })
    }

    fn run_of_id(&self, id: Name) -> Call<'_, Option<RunKey>> {
        self.transact(Access::Read, move |tables, _| tables.run_of_id(&id))
    }

    fn intervene(&self, run: RunKey, by: Name, intervention: Intervention) -> Call<'_, ()> {
        transact!(self, Access::Write, |tables, now| {
            runs::intervene(tables, &run, by, intervention, now).await
        })
    }

    fn failures(&self, query: Query) -> Call<'_, Vec<Failures>> {
        self.transact(Access::Read, move |tables, _| tables.list_failures(&query))
    }

    fn logs(&self, query: Query) -> Call<'_, Placed<Option<Logged>>> {
        transact!(self, Access::Read, |tables, _| reading::logs(
            tables, &query
        )
        .await)
    }

    fn unsent_pages_of(&self, query: Query) -> Call<'_, Placed<Option<PageRow>>> {
        self.transact(Access::Read, move |tables, _| {
            tables.list_unsent_pages(&query)
        })
    }

    fn active(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>> {
        self.transact(Access::Read, move |tables, _| tables.active(&agent, limit))
    }

    fn erase(&self, erased: Erased, is_forced: bool) -> Call<'_, usize> {
        let erasing = transact!(self, Access::Write, |tables, _| match &erased {
            Erased::Run(run) => removing::erase_run(tables, run, is_forced).await,
            Erased::Session { agent, id } => {
                removing::erase_session(tables, SessionKey { agent, id }, is_forced).await
            }
        });
        Box::pin(async move {
            let erased = erasing.await;
            // The space is reclaimed even if the run was not found, since an earlier erasure may
            // have removed the run and then failed to clear its bytes.
            if (erased.as_ref().err()).is_none_or(|it| it.kind() == StoreErrorKind::NotFound) {
                self.0.reclaim().await?;
            }
            erased
        })
    }
}
