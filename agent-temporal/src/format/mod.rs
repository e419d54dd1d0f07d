//! What is written to Temporal. All of it is a stored format, the names too.

pub(crate) mod names;
pub(crate) mod packed;

use agent_core::__private::store::{Change, Head, Millis, News, PageRow, Stored, Write};
use agent_core::StoreErrorKind::{Damaged, Unusable};
use agent_core::{StoreError, StoreErrorKind};
use packed::Packed;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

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
}

/// The memo of a run's workflow, which can be read with no worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Published {
    pub(crate) head: Head,
    pub(crate) is_due: bool,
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
    },
    Change(Change),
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
