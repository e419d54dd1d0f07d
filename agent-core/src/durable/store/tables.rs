//! What a back end keeps, as seen from inside one transaction. The rules are not its business.

use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::head::Head;
use crate::durable::status::RunState;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

pub(crate) type Stored<T> = Result<T, StoreError>;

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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PageRow {
    pub(crate) outbox: Name,
    pub(crate) error: StoredError,
    pub(crate) stored_at: Millis,
    /// `None` once it is sent or given up.
    pub(crate) due_at: Option<Millis>,
    pub(crate) tries: u32,
    pub(crate) is_sent: bool,
    pub(crate) last_failure: Option<String>,
}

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
    #[cfg_attr(
        not(feature = "cli"),
        allow(dead_code, reason = "only `agentctl` lists them")
    )]
    fn unsent_pages(&self) -> Stored<Vec<PageRow>>;
    /// Removes the runs that had ended and the sent pages that were stored by then. Gives how many.
    fn prune(&mut self, by: Millis) -> Stored<usize>;
}

/// The work of one transaction. It says whether it succeeded, and what it wrote is undone if not.
pub(crate) type Work = Box<dyn FnOnce(&mut dyn Tables, Millis) -> bool + Send>;

pub(crate) trait Backend: Send + Sync {
    /// Ends once the work's writes are on disk. The work may be done even if this is dropped.
    fn transact(&self, writes: bool, work: Work) -> BoxFuture<'_, Stored<()>>;

    fn describe(&self) -> String;
}
