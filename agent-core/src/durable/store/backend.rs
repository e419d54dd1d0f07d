//! What a store asks of its back end. It is public only for `agent-temporal`, which pins this
//! crate's exact version.

use std::sync::Arc;
use std::time::Duration;

use super::error::StoreError;
use super::error::StoreErrorKind::{Conflict, NotFound};
use super::head::{Change, Head, News, Write};
use super::page::{PageRow, Try};
use crate::durable::status::RunState;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

pub type Stored<T> = Result<T, StoreError>;

/// It ends once what it wrote is on disk, and may take effect even if it fails or is dropped.
pub type Call<'a, T> = BoxFuture<'a, Stored<T>>;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct RunKey {
    pub agent: Name,
    pub key: Name,
}

/// All that a worker needs to go on with a run.
pub struct Claimed {
    pub head: Head,
    pub input: String,
    /// An error means that they are lost for good, and it ends the run.
    pub commits: Stored<Vec<String>>,
    /// The session's, as the run found it.
    pub history: Option<String>,
}

pub trait Backend: Send + Sync {
    /// If the key is taken, it is [`check_same_input`].
    fn submit(&self, head: Head, input: String) -> Call<'_, ()>;

    /// With whether it is due.
    fn head(&self, run: RunKey) -> Call<'_, (Head, bool)>;

    /// The runs in these states, or all if none is given, in the order submitted. Damaged ones are
    /// left out, and one that moves meanwhile may come twice.
    fn each_head<'a>(
        &'a self,
        states: &'a [RunState],
        each: &'a mut (dyn FnMut(Head) + Send),
    ) -> Call<'a, ()>;

    fn run_of_approval(&self, id: Name) -> Call<'_, Option<RunKey>>;

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()>;

    fn retry(&self, run: RunKey) -> Call<'_, ()>;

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

    /// Whether `claim_pages` waits for a page when none is due.
    fn waits_for_pages(&self) -> bool {
        true
    }

    fn note_try(&self, page: PageRow, tried: Try) -> Call<'_, ()>;

    fn unsent_pages(&self) -> Call<'_, Vec<PageRow>>;

    /// Removes the ended runs and sent pages that are this old, and gives how many.
    fn prune(&self, age: Millis) -> Call<'_, usize>;

    /// Waits for as long as the run is sure not to have ended, if the back end can tell.
    fn while_open(&self, _run: RunKey) -> BoxFuture<'_, ()> {
        Box::pin(std::future::ready(()))
    }

    /// The longest time between renewals of a lease, which also bring news of a cancellation.
    fn longest_silence(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// Whether the store's time is that of the runtime which uses it, and may be paused with it.
    fn follows_runtime_clock(&self) -> bool {
        false
    }

    fn describe(&self) -> String;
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

pub fn check_same_input(key: &str, first: &str, second: &str) -> Stored<()> {
    // A map's keys may come in any order.
    let parsed = |json| serde_json::from_str::<serde_json::Value>(json).ok();
    if first == second || parsed(first).is_some_and(|first| Some(first) == parsed(second)) {
        return Ok(());
    }
    Err(Conflict.because(format_args!(
        "the key {key:?} was submitted with another input"
    )))
}
