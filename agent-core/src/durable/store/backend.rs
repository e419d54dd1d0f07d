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

/// It ends once what it wrote is on disk, and may take effect even if it fails or is dropped.
pub type Call<'a, T> = BoxFuture<'a, Stored<T>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunKey {
    pub agent: Name,
    pub key: Name,
}

/// Tells one version of a run from every other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub(crate) run: i64,
    pub(crate) changes: i64,
}

/// How much of a run a reader needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Its open approvals if it waits, and its output if it is done.
    Outcome,
    /// All its approvals and messages too.
    Whole,
}

pub struct Found {
    pub head: Head,
    pub is_due: bool,
    /// `None` if the back end has no `stamps`.
    pub stamp: Option<Stamp>,
}

/// All that a worker needs to go on with a run.
pub struct Claimed {
    pub head: Head,
    pub input: String,
    /// An error means that they are lost for good, and it ends the run.
    pub commits: Stored<Vec<String>>,
    /// The position of the log's last entry.
    pub position: u64,
    /// The session's history, as the run found it.
    pub history: Vec<HistoryPart>,
    /// The calls that this run has left unknown, and those that its session must know of.
    pub calls: Vec<CallRow>,
}

/// All that tells what a retry of a run would do.
pub struct Logged {
    pub(crate) head: Head,
    pub(crate) commits: Vec<String>,
    pub(crate) calls: Vec<CallRow>,
    /// Says so in words, if a later run of its session has begun.
    pub(crate) later_run: Option<String>,
}

/// The runs that have one cause.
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
    /// All the rest of a log, in a store that keeps no drafts.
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
    /// If the key is taken, it is [`check_same_submission`].
    fn submit(&self, head: Head, input: String) -> Call<'_, ()>;

    fn head(&self, run: RunKey, detail: Detail) -> Call<'_, Found>;

    /// The heads lack their approvals, messages and output. A damaged one is `None`.
    fn runs(&self, query: Query) -> Call<'_, Placed<Option<Head>>>;

    /// The approvals that are open. A damaged one is `None`.
    fn approvals(&self, query: Query) -> Call<'_, Placed<Option<Approval>>>;

    fn run_of_approval(&self, id: Name) -> Call<'_, Option<RunKey>>;

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()>;

    fn retry(&self, run: RunKey) -> Call<'_, ()>;

    /// A damaged one is `None`.
    fn unsettled(&self, query: Query) -> Call<'_, Placed<Option<UnsettledCall>>>;

    fn settle(&self, settling: Settling) -> Call<'_, ()>;

    /// `None` if the extras are to be asked instead.
    fn tailer(&self, _run: RunKey) -> Option<Box<dyn Tailer>> {
        None
    }

    /// The keys of some runs that are due. It may wait for one.
    fn due(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>>;

    /// `None` unless [`Head::may_be_claimed`].
    fn claim(&self, run: RunKey, lease: Millis, deaths: u32) -> Call<'_, Option<Claimed>>;

    /// A `Conflict` means that the lease is lost.
    fn write(&self, run: RunKey, write: Arc<Write>) -> Call<'_, News>;

    /// Gives the page as [stored](PageRow::stored), unless its outbox has one with its id already.
    fn add_page(&self, page: PageRow, hold: Millis) -> Call<'_, Option<PageRow>>;

    /// Some pages that are due, now held for this process. It may wait for one.
    fn claim_pages(&self, outbox: Name, limit: usize, lease: Millis) -> Call<'_, Vec<PageRow>>;

    fn note_try(&self, page: PageRow, tried: Try) -> Call<'_, ()>;

    fn unsent_pages(&self) -> Call<'_, Vec<PageRow>>;

    /// Removes the ended runs and sent pages that are this old, and gives how many.
    fn prune(&self, age: Millis) -> Call<'_, usize>;

    /// Waits until the run may have ended, if the back end can tell.
    fn while_open(&self, _run: RunKey) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }

    /// The longest time between renewals of a lease, which also bring news of a cancellation.
    fn longest_silence(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// Whether the store's time is that of the runtime which uses it, and may be paused with it.
    fn follows_runtime_clock(&self) -> bool {
        false
    }

    /// `None` if the back end has none of that.
    fn extras(&self) -> Option<&dyn Extras> {
        None
    }

    fn describe(&self) -> String;
}

/// What only a store with tables can do.
pub trait Extras: Send + Sync {
    fn tail(&self, run: RunKey, seen: Seen) -> Call<'_, (Tail, Stamp)>;

    /// Those of these stamps that are no longer their run's latest.
    fn outdated(&self, stamps: Vec<Stamp>) -> Call<'_, Vec<Stamp>>;

    /// Changes soon after a write by any process. It only hurries a reader, who must still poll.
    fn bell(&self) -> watch::Receiver<()>;

    /// What tells this store from any other, if the user's own transactions can reach it.
    fn identity(&self) -> Option<&str>;

    fn input(&self, run: RunKey) -> Call<'_, String>;

    fn history(&self, agent: Name, session: Name) -> Call<'_, Vec<HistoryPart>>;

    /// The run with this id, or the run that has an error, an approval or a call with it.
    fn run_of_id(&self, id: Name) -> Call<'_, Option<RunKey>>;

    fn intervene(&self, run: RunKey, by: Name, intervention: Intervention) -> Call<'_, ()>;

    fn failures(&self, query: Query) -> Call<'_, Vec<Failures>>;

    /// A damaged one is `None`.
    fn logs(&self, query: Query) -> Call<'_, Placed<Option<Logged>>>;

    /// A damaged one is `None`.
    fn unsent_pages_of(&self, query: Query) -> Call<'_, Placed<Option<PageRow>>>;

    /// The keys of some runs that are ready or running.
    fn active(&self, agent: Name, limit: usize) -> Call<'_, Vec<Name>>;

    /// Gives how many runs it has removed.
    fn erase(&self, erased: Erased, is_forced: bool) -> Call<'_, usize>;
}

impl dyn Backend {
    /// Refuses `call` by its name, unless the back end has the extras.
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
    pub(crate) fn new(agent: &str, key: &str) -> Self {
        Self {
            agent: agent.into(),
            key: key.into(),
        }
    }

    pub fn not_found(&self) -> StoreError {
        let Self { agent, key } = self;
        NotFound.because(format_args!(
            "agent {agent:?} has no run with the key {key:?}"
        ))
    }
}

/// Each is a head with its input. Fails unless the second asks for the same run as the first.
pub fn check_same_submission(first: (&Head, &str), second: (&Head, &str)) -> Stored<()> {
    let ((first, first_input), (head, input)) = (first, second);
    // A map's keys may come in any order.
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
    Err(Conflict.because(format_args!("the key {key:?} was submitted with {differs}")))
}
