//! The back end for anything that has tables and transactions: [`rules`] says what each request does
//! to them, and [`memory`] and [`sqlite`] only keep them.

mod backend;
mod memory;
mod rules;
#[cfg(feature = "sqlite")]
mod sqlite;

pub(super) use backend::OnTables;
pub(super) use memory::Memory;
use serde::{Deserialize, Serialize};
#[cfg(feature = "sqlite")]
pub(super) use sqlite::Sqlite;

use super::backend::{Call, Stored};
use super::head::Head;
use super::page::PageRow;
use crate::durable::status::RunState;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::text::Name;

/// A run's place in the order submitted.
pub(crate) type Number = i64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SessionRow {
    /// The run that last wrote it.
    pub(crate) by: Name,
    pub(crate) history: String,
    /// What that run started from, for as long as it may be retried.
    pub(crate) before: Option<String>,
}

/// As seen from inside one transaction.
pub(crate) trait Tables {
    fn head(&self, agent: &str, key: &str) -> Stored<Option<(Number, Head)>>;
    fn head_by_run_id(&self, run_id: &str) -> Stored<Option<(Number, Head)>>;
    fn add_run(&mut self, head: &Head, input: &str) -> Stored<()>;
    /// `moved` is whether its state or the time at which it is due has changed.
    fn put_head(&mut self, run: Number, head: &Head, moved: bool) -> Stored<()>;
    fn input(&self, run: Number) -> Stored<String>;
    fn append(&mut self, run: Number, records: &str) -> Stored<()>;
    fn commits(&self, run: Number) -> Stored<Vec<String>>;
    /// The keys of the agent's runs that are due, the longest due first.
    fn due(&self, agent: &str, now: Millis, limit: usize) -> Stored<Vec<Name>>;
    /// In the order submitted, from after `after`. Damaged ones are left out.
    fn heads(
        &self,
        state: Option<RunState>,
        after: Number,
        limit: usize,
    ) -> Stored<Vec<(Number, Head)>>;
    /// The runs of a session from `from` on, and all that have not ended, in the order submitted.
    fn session_runs(&self, agent: &str, session: &str, from: Number)
    -> Stored<Vec<(Number, Head)>>;
    fn session(&self, agent: &str, session: &str) -> Stored<Option<SessionRow>>;
    fn put_session(&mut self, agent: &str, session: &str, row: &SessionRow) -> Stored<()>;
    fn page(&self, outbox: &str, id: &str) -> Stored<Option<PageRow>>;
    fn put_page(&mut self, page: &PageRow) -> Stored<()>;
    fn due_pages(&self, outbox: &str, now: Millis, limit: usize) -> Stored<Vec<PageRow>>;
    fn unsent_pages(&self) -> Stored<Vec<PageRow>>;
    /// Removes the runs that had ended and the sent pages that were stored by then. Gives how many.
    fn prune(&mut self, by: Millis) -> Stored<usize>;
}

/// The work of one transaction. It says whether it succeeded, and what it wrote is undone if not.
pub(crate) type Work = Box<dyn FnOnce(&mut dyn Tables, Millis) -> bool + Send>;

pub(crate) trait Database: Send + Sync {
    const FOLLOWS_RUNTIME_CLOCK: bool = false;

    /// Ends once the work's writes are on disk. The work may be done even if this is dropped.
    fn transact(&self, writes: bool, work: Work) -> Call<'_, ()>;

    fn describe(&self) -> String;
}
