//! What a store asks of its back end. It is public only for `agent-temporal`, which pins this
//! crate's exact version.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::draft::Draft;
use super::error::StoreError;
use super::error::StoreErrorKind::{Conflict, NotFound, Unsupported};
use super::filter::{Placed, Query};
use super::head::Head;
use super::history::HistoryPart;
use super::intervention::Intervention;
use super::note::Entry;
use super::page::{PageRow, Try};
use super::request::{Change, News, Write};
use super::unsettled::{CallRow, Settling, UnsettledCall};
use crate::vocabulary::approval::{Approval, Millis};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

pub type Stored<T> = Result<T, StoreError>;

/// A request to a back end. The future ends once its writes are on disk. The request may take
/// effect even if the future fails or is dropped.
pub type Call<'a, T> = BoxFuture<'a, Stored<T>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunKey {
    pub agent: Name,
    pub key: Name,
}

/// Identifies one version of one run, by the run's number and its count of changes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub(crate) run: i64,
    pub(crate) changes: i64,
}

/// How much of a run a reader needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// The head has the run's open approvals if the run waits, and its output if it is done.
    Outcome,
    /// The head also has all the run's approvals and its unread and blocked messages.
    Whole,
}

pub struct Found {
    pub head: Head,
    pub is_due: bool,
    /// This is `None` if the back end has no `Extras`, and so cannot compare stamps.
    pub stamp: Option<Stamp>,
}

/// All that a worker needs to go on with a run.
pub struct Claimed {
    pub head: Head,
    pub input: String,
    /// The commits of the run's log. An error means that they are lost for good, so the worker
    /// fails the run.
    pub commits: Stored<Vec<String>>,
    /// The position of the log's last entry.
    pub position: u64,
    /// The session's history, as the run found it.
    pub history: Vec<HistoryPart>,
    /// The calls whose outcome this run has left unknown, and those of the session's other runs
    /// whose outcome the model has not been told.
    pub calls: Vec<CallRow>,
}

/// A run with its log and its unknown calls, from which a retry plan is worked out.
pub struct Logged {
    pub(crate) head: Head,
    pub(crate) commits: Vec<String>,
    pub(crate) calls: Vec<CallRow>,
    /// Why the run cannot be retried, if a later run of its session has begun.
    pub(crate) later_run: Option<String>,
}

/// A group of runs that have the same cause of failure: their count, and the first of them.
pub struct Failures {
    pub(crate) runs: u64,
    pub(crate) first: Head,
    pub(crate) submitted_at: Millis,
}

/// How far a reader has come in a run.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub position: u64,
    pub(crate) claim: u64,
    pub(crate) draft: u64,
}

/// What a reader has not seen of a run, as it was at one moment.
pub struct Tail {
    pub(crate) head: Head,
    pub(crate) entries: Vec<Entry>,
    /// The log goes on after `entries`, so the reader must ask again before it trusts the rest.
    pub(crate) has_more: bool,
    pub(crate) drafts: Vec<Draft>,
}

impl Tail {
    /// Makes a tail that reaches the end of the log, for a store that keeps no drafts.
    pub fn to_end(head: Head, entries: Vec<Entry>) -> Self {
        Self {
            head,
            entries,
            has_more: false,
            drafts: Vec::new(),
        }
    }
}

/// Reads one run as it grows.
pub trait Tailer: Send {
    fn read(&mut self, seen: Seen) -> Call<'_, Tail>;

    /// Waits until the run may differ from what was last read.
    fn changed(&mut self) -> BoxFuture<'_, ()>;
}

#[derive(Clone)]
pub enum Erased {
    Run(RunKey),
    Session { agent: Name, id: Name },
}

pub trait Backend: Send + Sync {
    /// Stores a new run. If the key is taken, this stores nothing and gives the result of
    /// [`check_same_submission`].
    fn submit(&self, head: Head, input: String) -> Call<'_, ()>;

    fn head(&self, run: RunKey, detail: Detail) -> Call<'_, Found>;

    /// Lists runs' heads, without their approvals, messages and output. A damaged head is `None`.
    fn runs(&self, query: Query) -> Call<'_, Placed<Option<Head>>>;

    /// Lists the open approvals. A damaged approval is `None`.
    fn approvals(&self, query: Query) -> Call<'_, Placed<Option<Approval>>>;

    fn run_of_approval(&self, id: Name) -> Call<'_, Option<RunKey>>;

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()>;

    fn retry(&self, run: RunKey) -> Call<'_, ()>;

    /// Lists the unsettled calls of ended runs. A damaged call is `None`.
    fn unsettled(&self, query: Query) -> Call<'_, Placed<Option<UnsettledCall>>>;

    fn settle(&self, settling: Settling) -> Call<'_, ()>;

    /// Gives the back end's own reader of a growing run. With `None`, the store reads the run
    /// through `Extras::tail`.
    fn tailer(&self, _run: RunKey) -> Option<Box<dyn Tailer>> {
        None
    }

    /// Gives the keys of some of the agent's runs that are due. A back end may wait until one is.
    fn due(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>>;

    /// Takes the lease on a run. Gives `None` if the run cannot be taken now, as when
    /// [`Head::may_be_claimed`] is false.
    fn claim(&self, run: RunKey, lease: Millis, deaths: u32) -> Call<'_, Option<Claimed>>;

    /// Makes a write for the worker that holds the run. A `Conflict` means that the worker has lost
    /// its lease.
    fn write(&self, run: RunKey, write: Arc<Write>) -> Call<'_, News>;

    /// Adds a page and gives it as [stored](PageRow::stored). Gives `None` if its outbox already
    /// has a page with that id.
    fn add_page(&self, page: PageRow, hold: Millis) -> Call<'_, Option<PageRow>>;

    /// Gives some due pages, and holds them for this process for the time of `lease`. A back end
    /// may wait until a page is due.
    fn claim_pages(&self, outbox: Name, limit: usize, lease: Millis) -> Call<'_, Vec<PageRow>>;

    fn note_try(&self, page: PageRow, tried: Try) -> Call<'_, ()>;

    fn unsent_pages(&self) -> Call<'_, Vec<PageRow>>;

    /// Removes the ended runs and sent pages that are at least this old, and gives how many.
    fn prune(&self, age: Millis) -> Call<'_, usize>;

    /// Waits until the run may have ended, if the back end can tell.
    fn while_open(&self, _run: RunKey) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }

    /// The longest time between two renewals of a lease. It also bounds how late a worker learns of
    /// a cancellation, since the reply to a renewal brings that news.
    fn longest_silence(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// Whether the store's time is that of the runtime which uses it, and may be paused with it.
    fn follows_runtime_clock(&self) -> bool {
        false
    }

    /// Gives `None` if the back end does not implement `Extras`.
    fn extras(&self) -> Option<&dyn Extras> {
        None
    }

    fn describe(&self) -> String;
}

/// What only a store with tables can do.
pub trait Extras: Send + Sync {
    fn tail(&self, run: RunKey, seen: Seen) -> Call<'_, (Tail, Stamp)>;

    /// Gives those stamps whose run has since changed or been removed.
    fn outdated(&self, stamps: Vec<Stamp>) -> Call<'_, Vec<Stamp>>;

    /// The receiver is notified soon after a write by any process. A notification can be lost, so a
    /// reader must still poll.
    fn bell(&self) -> watch::Receiver<()>;

    /// The store's unique id, by which `submit_in` checks that the user's transaction is in the
    /// same database. It is `None` if no such transaction can reach the store.
    fn identity(&self) -> Option<&str>;

    fn input(&self, run: RunKey) -> Call<'_, String>;

    fn history(&self, agent: Name, session: Name) -> Call<'_, Vec<HistoryPart>>;

    /// Finds a run by its id, by the id of one of its errors or approvals, or by the idempotency
    /// key of one of its unknown calls.
    fn run_of_id(&self, id: Name) -> Call<'_, Option<RunKey>>;

    fn intervene(&self, run: RunKey, by: Name, intervention: Intervention) -> Call<'_, ()>;

    fn failures(&self, query: Query) -> Call<'_, Vec<Failures>>;

    /// Lists runs with their logs. A run whose head is damaged is `None`.
    fn logs(&self, query: Query) -> Call<'_, Placed<Option<Logged>>>;

    /// Lists the unsent pages. A damaged page is `None`.
    fn unsent_pages_of(&self, query: Query) -> Call<'_, Placed<Option<PageRow>>>;

    /// The keys of some runs that are ready or running.
    fn active(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>>;

    /// Erases a run or a session, and gives the number of runs removed.
    fn erase(&self, erased: Erased, is_forced: bool) -> Call<'_, usize>;
}

impl dyn Backend {
    /// Gives the back end's extras, or an `Unsupported` error that names the method `call`.
    pub(crate) fn extras_for(&self, call: &str) -> Stored<&dyn Extras> {
        self.extras().ok_or_else(|| {
            Unsupported.because(format_args!(
                "`{call}` is not for the store {}; use a store on Postgres or SQLite",
                self.describe()
            ))
        })
    }
}

impl RunKey {
    pub(crate) fn new(agent: &str, key: impl std::fmt::Display) -> Self {
        Self {
            agent: agent.into(),
            key: key.to_string().into(),
        }
    }

    pub fn not_found(&self) -> StoreError {
        let Self { agent, key } = self;
        NotFound.because(format_args!(
            "agent {agent:?} has no run with the key {key:?}"
        ))
    }
}

/// Fails with a `Conflict` unless two submissions of one key have the same input, session and
/// labels. Each submission is a head with its input.
pub fn check_same_submission(first: (&Head, &str), second: (&Head, &str)) -> Stored<()> {
    let ((first, first_input), (head, input)) = (first, second);
    // The inputs are also compared as parsed JSON, since a map's keys may come in any order.
    let parsed = |json| serde_json::from_str::<serde_json::Value>(json).ok();
    let is_same_input = first_input == input
        || parsed(first_input).is_some_and(|first| Some(first) == parsed(input));
    let differs = if !is_same_input {
        "another input"
    } else if first.session != head.session {
        "another session"
    } else if first.labels != head.labels {
        "other labels"
    } else {
        return Ok(());
    };
    let key = &head.key;
    Err(Conflict.because(format_args!(
        "the key {key:?} was submitted with {differs}; use a new key for new work, or `resume` the run"
    )))
}
