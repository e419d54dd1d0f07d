//! What is written to Temporal. All of it is a stored format, the names too.

pub(crate) mod memo;
pub(crate) mod names;
pub(crate) mod packed;

use std::collections::BTreeSet;

use agent_core::__private::store::{
    CallRow, Change, Head, Millis, News, PageRow, Settling, Stored, WholeRun, Write,
};
use agent_core::StoreErrorKind::{Damaged, Unusable};
use agent_core::{StoreError, StoreErrorKind, UnsettledCall};
use packed::Packed;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 2;

/// A workflow's input or memo.
#[derive(Clone, Serialize, Deserialize)]
pub struct Versioned<T> {
    version: u32,
    pub(crate) value: T,
}

impl<T> Versioned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            version: VERSION,
            value,
        }
    }
}

pub(crate) fn read_versioned<T: DeserializeOwned>(json: &[u8]) -> Stored<T> {
    let Versioned { version, .. } = from_json::<Versioned<serde::de::IgnoredAny>>(json)?;
    if version > VERSION {
        return Err(Unusable.because(format_args!(
            "a later release made this workflow: it has version {version}, and this reads {VERSION}"
        )));
    }
    Ok(from_json::<Versioned<T>>(json)?.value)
}

pub(crate) fn to_json(value: &impl Serialize) -> Stored<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Damaged.because(error))
}

pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Stored<T> {
    serde_json::from_slice(json).map_err(damaged)
}

pub(crate) fn damaged(why: impl std::fmt::Display) -> StoreError {
    Damaged.because(format_args!("what Temporal has stored is damaged: {why}"))
}

/// The input of a run's workflow.
#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub(crate) head: Head,
    pub(crate) input: Packed<String>,
    /// The execution whose history has the log, until a worker has carried it over.
    pub(crate) earlier: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<CallRow>,
    /// What the log says of the retry that began this execution.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) notes: Option<String>,
}

impl Start {
    pub(crate) fn new(run: WholeRun, input: Packed<String>, earlier: Option<String>) -> Self {
        Self {
            head: run.head,
            input,
            earlier,
            calls: run.calls,
            notes: None,
        }
    }

    pub(crate) fn run(&self) -> WholeRun {
        WholeRun {
            head: self.head.clone(),
            calls: self.calls.clone(),
        }
    }
}

/// Stands in the head for an answer that is in the log. No JSON is empty.
pub(crate) const OUTPUT_IN_LOG: &str = "";

/// The one update of a run's workflow. Those that succeeded are the run's log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Claim {
        lease: Lease,
        deaths: u32,
    },
    /// A part of the entry of the write that follows, which has the same claim and number.
    Piece {
        write: Write,
        index: usize,
        text: String,
    },
    /// The records have moved from the write to the entry.
    Write {
        write: Write,
        entry: Option<Packed<Entry>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unsettled: Option<Vec<UnsettledCall>>,
    },
    Change(Change),
    Settle(Settling),
    /// For a failed run whose workflow is still open, since it has a call to settle.
    Retry,
}

impl Request {
    /// Changes the run, and gives the notes for its log. The workflow does this when it grants the
    /// request, and a reader of its history does it again.
    pub(crate) fn apply(&self, run: &mut WholeRun, now: Millis) -> Stored<Option<String>> {
        match self {
            // The activity's heartbeats say when the lease ends.
            Self::Claim { .. } => run.claim(Millis::MAX, now),
            Self::Piece { .. } => Ok(None),
            Self::Write {
                write, unsettled, ..
            } => run.write(write, unsettled.as_deref(), now),
            Self::Change(change) => run.change(change.clone(), now),
            Self::Settle(settling) => run.settle(settling.clone(), now),
            Self::Retry => run.retry(now),
        }
    }

    pub(crate) fn is_from_a_person(&self) -> bool {
        matches!(self, Self::Change(_) | Self::Settle(_) | Self::Retry)
    }
}

/// What `temporal workflow cancel` does to a run. If that has failed already, no settlement will
/// reopen it.
pub(crate) fn cancel(run: &mut WholeRun, now: Millis) {
    if run.change(Change::Cancel, now).is_err() {
        run.head.is_to_cancel |= run.has_unsettled_calls();
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    /// Only the claimant polls it.
    pub(crate) queue: String,
    pub(crate) millis: Millis,
}

/// The number of the write that carries the log over from an earlier execution.
pub(crate) const CARRYING: u64 = 0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub(crate) commits: Vec<String>,
    /// In a log that is carried over, the places among `commits` that hold the store's notes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) notes: BTreeSet<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Claimed(Box<Head>),
    Written(News),
    Done,
}

/// A refusal as an update's failure, which has only a message.
pub(crate) fn refusal(error: &StoreError) -> String {
    format!("{}: {error}", error.kind())
}

pub(crate) fn read_refusal(message: &str) -> StoreError {
    let known = message
        .split_once(": ")
        .and_then(|(kind, why)| Some(kind.parse::<StoreErrorKind>().ok()?.because(why)));
    known.unwrap_or_else(|| StoreErrorKind::Unavailable.because(message))
}

/// The input and the signal of a page's workflow.
#[derive(Clone, Serialize, Deserialize)]
pub struct HeldPage {
    pub(crate) page: PageRow,
    /// Until the next try. It is not a time of day, since two machines' clocks may differ.
    pub(crate) wait: Millis,
}
