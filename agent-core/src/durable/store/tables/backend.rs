//! Each request as one transaction.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Database, Number, Tables, rules};
use crate::durable::status::RunState;
use crate::durable::store::StoreErrorKind;
use crate::durable::store::backend::{Backend, Call, Claimed, RunKey, Stored};
use crate::durable::store::head::{Change, Head, News, Write};
use crate::durable::store::page::{PageRow, Try};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::text::Name;

const HEADS_AT_ONCE: usize = 1_000;

pub(crate) struct OnTables<D>(pub(crate) D);

#[derive(PartialEq)]
enum Access {
    /// It takes no lock and makes no sync.
    Read,
    Write,
}

impl<D: Database> OnTables<D> {
    fn transact<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&mut dyn Tables, Millis) -> Stored<T> + Send + 'static,
    ) -> Call<'_, T> {
        Box::pin(async move {
            let (sender, outcome) = oneshot::channel();
            let work = Box::new(move |tables: &mut dyn Tables, now| {
                let done = work(tables, now);
                let succeeded = done.is_ok();
                let _ = sender.send(done);
                succeeded
            });
            self.0.transact(access == Access::Write, work).await?;
            outcome
                .await
                .map_err(|_| StoreErrorKind::Unavailable.because("the store has stopped"))?
        })
    }

    async fn each_head_in(
        &self,
        state: Option<RunState>,
        each: &mut (dyn FnMut(Head) + Send),
    ) -> Stored<()> {
        let mut after: Number = 0;
        loop {
            let heads = self.transact(Access::Read, move |tables, _| {
                tables.heads(state, after, HEADS_AT_ONCE)
            });
            let heads = heads.await?;
            let Some((last, _)) = heads.last() else {
                return Ok(());
            };
            after = *last;
            heads.into_iter().for_each(|(_, head)| each(head));
        }
    }
}

impl<D: Database> Backend for OnTables<D> {
    fn submit(&self, head: Head, input: String) -> Call<'_, ()> {
        self.transact(Access::Write, move |tables, now| {
            rules::submit(tables, head, &input, now)
        })
    }

    fn head(&self, run: RunKey) -> Call<'_, (Head, bool)> {
        self.transact(Access::Read, move |tables, now| {
            let (_, head) = rules::find(tables, &run)?;
            let is_due = head.is_due(now);
            Ok((head, is_due))
        })
    }

    fn each_head<'a>(
        &'a self,
        states: &'a [RunState],
        each: &'a mut (dyn FnMut(Head) + Send),
    ) -> Call<'a, ()> {
        Box::pin(async move {
            if states.is_empty() {
                return self.each_head_in(None, each).await;
            }
            for state in states {
                self.each_head_in(Some(*state), each).await?;
            }
            Ok(())
        })
    }

    fn run_of_approval(&self, id: Name) -> Call<'_, Option<RunKey>> {
        self.transact(Access::Read, move |tables, _| {
            let (run_id, _) = id.rsplit_once('-').unwrap_or_default();
            Ok(tables.head_by_run_id(run_id)?.map(|(_, head)| head.run()))
        })
    }

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()> {
        self.transact(Access::Write, move |tables, now| {
            let found = rules::find(tables, &run)?;
            rules::change(tables, found, now, |head| head.change(change, now)).map(drop)
        })
    }

    fn retry(&self, run: RunKey) -> Call<'_, ()> {
        self.transact(Access::Write, move |tables, now| {
            rules::retry(tables, &run, now)
        })
    }

    fn due(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>> {
        self.transact(Access::Read, move |tables, now| {
            tables.due(&agent, now, limit)
        })
    }

    fn claim(&self, run: RunKey, lease: Millis, deaths: u32) -> Call<'_, Option<Claimed>> {
        self.transact(Access::Write, move |tables, now| {
            rules::claim(tables, &run, lease, deaths, now)
        })
    }

    fn write(&self, run: RunKey, write: Arc<Write>) -> Call<'_, News> {
        self.transact(Access::Write, move |tables, now| {
            rules::write(tables, &run, &write, now).map(Head::into_news)
        })
    }

    fn add_page(&self, page: PageRow, hold: Millis) -> Call<'_, Option<PageRow>> {
        self.transact(Access::Write, move |tables, now| {
            if tables.page(&page.outbox, page.id())?.is_some() {
                return Ok(None);
            }
            let page = page.stored(hold, now);
            tables.put_page(&page).map(|()| Some(page))
        })
    }

    fn claim_pages(&self, outbox: Name, limit: usize, lease: Millis) -> Call<'_, Vec<PageRow>> {
        let name = outbox.clone();
        let first = self.transact(Access::Read, move |tables, now| {
            tables.due_pages(&name, now, 1)
        });
        Box::pin(async move {
            if first.await?.is_empty() {
                return Ok(Vec::new());
            }
            let claim = self.transact(Access::Write, move |tables, now| {
                let mut due = tables.due_pages(&outbox, now, limit)?;
                for page in &mut due {
                    page.note(Try::GoesOn(lease), now);
                    tables.put_page(page)?;
                }
                Ok(due)
            });
            claim.await
        })
    }

    fn waits_for_pages(&self) -> bool {
        false
    }

    fn note_try(&self, page: PageRow, tried: Try) -> Call<'_, ()> {
        self.transact(Access::Write, move |tables, now| {
            match tables.page(&page.outbox, page.id())? {
                Some(mut page) if !page.is_sent => {
                    page.note(tried, now);
                    tables.put_page(&page)
                }
                _ => Ok(()),
            }
        })
    }

    fn unsent_pages(&self) -> Call<'_, Vec<PageRow>> {
        self.transact(Access::Read, |tables, _| tables.unsent_pages())
    }

    fn prune(&self, age: Millis) -> Call<'_, usize> {
        self.transact(Access::Write, move |tables, now| {
            tables.prune(now.saturating_sub(age))
        })
    }

    fn follows_runtime_clock(&self) -> bool {
        D::FOLLOWS_RUNTIME_CLOCK
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}
