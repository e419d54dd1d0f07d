//! The back end for anything that has tables and transactions. The [`rules`] say what each request
//! does to the tables. [`memory`] keeps them in maps, and [`sql`] in a database.

mod backend;
mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod rows;
mod rules;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

pub(in crate::durable) use backend::OnTables;
pub(super) use memory::Memory;
use rows::{MessageRow, Number, RunRow, SessionRow};
#[cfg(feature = "sqlite")]
pub(super) use sqlite::Sqlite;
use tokio::sync::watch;

use super::backend::{Call, Failures, RunKey, Stamp, Stored};
use super::draft::Draft;
use super::filter::{Placed, Query};
use super::head::Head;
use super::history::HistoryPart;
use super::note::Entry;
use super::page::PageRow;
use super::request::{News, Write};
use super::unsettled::{CallRow, UnsettledCall};
use crate::vocabulary::approval::{Approval, Millis};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

/// Names a session.
#[derive(Clone, Copy)]
pub(crate) struct SessionKey<'a> {
    pub(crate) agent: &'a Name,
    pub(crate) id: &'a Name,
}

pub(crate) struct Moved {
    /// When the run is next due. The row alone does not tell this, since it lacks the approvals.
    pub(crate) due_at: Option<Millis>,
}

/// Which of a run's approvals to read.
pub(crate) enum Wanted<'a> {
    Open,
    /// The approvals that were asked for or closed after this position in the log.
    ChangedAfter(u64),
    OfCall(&'a str),
    WithId(&'a str),
}

/// The tables, as seen from inside one transaction.
///
/// A method that writes returns nothing, so a database may send the write later. A later read in
/// the transaction sees the write, and if the write fails, the whole transaction does.
///
/// Where transactions run side by side, one that writes locks each run, session and page that it
/// reads. Reading a run first locks the run's session, so that two transactions cannot deadlock. A
/// transaction with `Access::Step` or `Access::Draft` locks no session.
pub(crate) trait Tables: Send {
    fn run(&mut self, run: &RunKey) -> Call<'_, Option<RunRow>>;
    /// Gives the run's head and its input, without locking the run.
    fn submitted(&mut self, run: &RunKey) -> Call<'_, Option<(Head, String)>>;
    /// Stores the run with its labels, its input and its session's row, all at once. Gives false, and
    /// stores nothing, if its key is taken.
    fn add_run(
        &mut self,
        row: &RunRow,
        input: &str,
        session: Option<&SessionRow>,
    ) -> Call<'_, bool>;
    /// Rewrites the run's row. `moved` must be given if the run's state, ticket, cause or due time
    /// has changed, since only then are the indexed columns written.
    fn put_run(&mut self, row: &RunRow, moved: Option<Moved>);
    fn input(&mut self, run: Number) -> Call<'_, Option<String>>;
    fn output(&mut self, run: Number) -> Call<'_, Option<String>>;
    fn put_output(&mut self, run: Number, output: String);
    fn add_error(&mut self, run: Number, id: &str);
    /// Finds a run by its id, by the id of one of its errors or approvals, by the idempotency key
    /// of one of its unknown calls, or by the id that one of its pages is about.
    fn run_of_id(&mut self, id: &str) -> Call<'_, Option<RunKey>>;
    /// The keys of the agent's runs that are due, the longest due first.
    fn due(&mut self, agent: &str, now: Millis, limit: usize) -> Call<'_, Vec<Name>>;
    /// The keys of the agent's runs that are ready or running.
    fn active(&mut self, agent: &str, limit: usize) -> Call<'_, Vec<Name>>;
    fn stamps(&mut self, runs: Vec<Number>) -> Call<'_, Vec<Stamp>>;

    /// The first `limit` entries of the run's log after this position.
    fn entries(&mut self, run: Number, after: u64, limit: usize) -> Call<'_, Vec<Entry>>;
    /// The commits of these runs. Those of each run are in the order of its log.
    fn commits_of(&mut self, runs: Vec<Number>) -> Call<'_, Vec<(Number, String)>>;
    fn append(&mut self, run: Number, entry: Entry);

    fn drafts(&mut self, run: Number, after: u64) -> Call<'_, Vec<Draft>>;
    fn put_draft(&mut self, run: Number, draft: &Draft);
    /// Removes the run's drafts with these numbers, or all its drafts if `numbers` is `None`.
    fn remove_drafts(&mut self, run: Number, numbers: Option<&[u64]>);

    fn approvals(&mut self, run: Number, wanted: Wanted<'_>) -> Call<'_, Vec<Approval>>;
    /// Stores an approval. `position` is where the log has the note of this change.
    fn put_approval(&mut self, run: Number, position: u64, approval: &Approval);

    /// The run's blocked messages if `are_blocked`, and otherwise its unread ones, oldest first.
    fn messages(&mut self, run: Number, are_blocked: bool) -> Call<'_, Vec<MessageRow>>;
    fn put_message(&mut self, run: Number, message: &MessageRow);
    fn remove_message(&mut self, run: Number, number: u64);

    fn call(&mut self, idempotency_key: &str) -> Call<'_, Option<CallRow>>;
    fn calls_of_run(&mut self, run: Number) -> Call<'_, Vec<CallRow>>;
    /// The calls whose `session` is this one, oldest first.
    fn calls_of_session(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<CallRow>>;
    /// Stores a call of the run `run`. With `None`, it only updates a call that is stored already.
    fn put_call(&mut self, run: Option<Number>, call: &CallRow);
    fn remove_call(&mut self, idempotency_key: &str);

    fn session(&mut self, session: SessionKey<'_>) -> Call<'_, Option<SessionRow>>;
    /// For each of these runs that has joined a session, its ticket and that session.
    fn sessions_of(&mut self, runs: Vec<Number>) -> Call<'_, Vec<(Number, u64, SessionRow)>>;
    fn put_session(&mut self, session: SessionKey<'_>, row: &SessionRow);
    /// The session's queued run that has the lowest ticket.
    fn first_queued(&mut self, session: SessionKey<'_>) -> Call<'_, Option<RunRow>>;
    fn runs_of_session(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<RunRow>>;
    /// The parts of the session's history, each with its run's ticket, in the order of the tickets.
    fn history(&mut self, session: SessionKey<'_>) -> Call<'_, Vec<(u64, HistoryPart)>>;
    fn put_history(&mut self, session: SessionKey<'_>, ticket: u64, part: &HistoryPart);
    fn remove_history_before(&mut self, session: SessionKey<'_>, ticket: u64);
    /// Removes the session with its history and its pages, but not its runs.
    fn remove_session(&mut self, session: SessionKey<'_>);

    fn agents(&mut self) -> Call<'_, Vec<Name>>;
    /// Lists one agent's runs, so the query's filter must name an agent.
    fn list_runs(&mut self, query: &Query) -> Call<'_, Placed<Option<Head>>>;
    fn list_approvals(&mut self, query: &Query) -> Call<'_, Placed<Option<Approval>>>;
    fn list_unsettled(&mut self, query: &Query) -> Call<'_, Placed<Option<UnsettledCall>>>;
    /// Groups the runs that have a cause of failure by that cause. The groups are in the order of
    /// their first runs.
    fn list_failures(&mut self, query: &Query) -> Call<'_, Vec<Failures>>;
    fn list_unsent_pages(&mut self, query: &Query) -> Call<'_, Placed<Option<PageRow>>>;

    fn page(&mut self, outbox: &str, id: &str) -> Call<'_, Option<PageRow>>;
    fn put_page(&mut self, page: &PageRow);
    fn due_pages(&mut self, outbox: &str, now: Millis, limit: usize) -> Call<'_, Vec<PageRow>>;
    fn remove_pages_of(&mut self, run: &RunKey);

    /// Some runs that had ended by `time`, each with its log's length. A run is left out while it has
    /// a call that is unsettled, or whose outcome its session has yet to be told.
    fn ended_by(&mut self, time: Millis, limit: usize) -> Call<'_, Vec<(Number, u64)>>;
    /// Removes the runs with all their rows, except their pages and their parts of a history.
    fn remove_runs(&mut self, runs: Vec<Number>);
    /// Removes some of the sent pages that were stored by `time`, and gives how many.
    fn remove_sent_pages(&mut self, time: Millis, limit: usize) -> Call<'_, usize>;
}

/// The work of one transaction, which gets the store's time. It says whether it succeeded, and what
/// it wrote is undone if not.
pub(crate) type Work =
    Box<dyn for<'t> FnOnce(&'t mut dyn Tables, Millis) -> BoxFuture<'t, bool> + Send>;

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Access {
    /// The work sees the tables as they were at one moment, and takes no lock.
    Read,
    /// As `Step`, but the writes may be lost in a crash, so the commit need not wait for the disk.
    Draft,
    /// The work changes one run and not its session, so it locks only the run.
    Step,
    /// The work skips the rows that another transaction has locked, and does not wait for them.
    Claim,
    Write,
}

pub(crate) trait Database: Send + Sync {
    const FOLLOWS_RUNTIME_CLOCK: bool = false;

    /// Does the work in a transaction. The future ends once the writes are on disk, unless `access`
    /// is `Draft`. The work may be done even if the future is dropped.
    fn transact(&self, access: Access, work: Work) -> Call<'_, ()>;

    /// Tries to make a write more cheaply than in a transaction of its own. That is possible only
    /// if `rules::runs::step` can tell the outcome from the run's row alone. `None` means that
    /// nothing was written, and the caller must use a transaction.
    fn step(&self, _: &RunKey, _: &Arc<Write>) -> Call<'_, Option<News>> {
        Box::pin(std::future::ready(Ok(None)))
    }

    /// Refuses a run that the database could not keep to its end.
    fn check_fits(&self, _: &Head) -> Stored<()> {
        Ok(())
    }

    /// The store's unique id, by which `submit_in` checks that the user's transaction is in the
    /// same database. It is `None` if no such transaction can reach the store.
    fn identity(&self) -> Option<&str> {
        None
    }

    /// Gives the space of removed rows back to the system, and leaves no copy of their bytes. Only
    /// SQLite does this.
    fn reclaim(&self) -> Call<'_, ()> {
        Box::pin(std::future::ready(Ok(())))
    }

    fn bell(&self) -> watch::Receiver<()>;

    fn describe(&self) -> String;
}

/// Polls `work` once, which is enough on tables that never make it wait. Gives `None` if the work
/// is still pending.
fn at_once<T>(work: impl Future<Output = T>) -> Option<T> {
    match std::pin::pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}
