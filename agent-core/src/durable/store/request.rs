//! What workers and people ask of a run, and what a worker hears back. On Temporal these are a
//! stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::draft::Drafts;
use super::history::HistoryPart;
use super::unsettled::{CallRow, UnsettledCall};
use crate::run::checkpoint::Tally;
use crate::vocabulary::approval::{Answer, Approval, Millis, Verdict};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::text::Name;

/// One commit of the worker that holds a run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Write {
    /// The id of the run. `claim` alone would not identify the worker, since a key that is pruned
    /// and submitted again counts its claims anew.
    pub run_id: Name,
    pub claim: u64,
    /// Counts the writes of a claim. A write that is tried again keeps its number.
    pub number: u64,
    /// One commit of the log, in JSON.
    pub records: Option<String>,
    pub is_progress: bool,
    pub tally: Option<Tally>,
    pub approvals: Vec<Approval>,
    /// The messages that have been read, by number, and whether a hook blocked each.
    #[serde(rename = "letters_read")]
    pub read: Vec<(u64, bool)>,
    pub history: Option<HistoryPart>,
    pub then: Then,
    /// The position in the log up to which the worker has already received [`News`].
    #[serde(skip)]
    pub seen: u64,
    #[serde(skip)]
    pub drafts: Drafts,
    /// The calls that the run leaves unknown, if this write ends it and its log can be read.
    #[serde(skip)]
    pub unsettled: Option<Vec<UnsettledCall>>,
    /// Why the worker hands the run back, if it cannot go on with it.
    #[serde(skip)]
    pub obstacle: Option<String>,
    /// The idempotency keys of the settled calls that `history` tells the model of.
    #[serde(skip)]
    pub told: Vec<String>,
}

impl Write {
    /// Whether the worker still has the run after this write.
    pub(crate) fn keeps_run(&self) -> bool {
        matches!(self.then, Then::Hold | Then::Renew(_))
    }

    /// Whether a crash that loses this write loses only streamed text.
    pub(crate) fn is_only_drafts(&self) -> bool {
        !self.drafts.new.is_empty() && self.records.is_none() && self.tally.is_none()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Then {
    #[default]
    Hold,
    /// The worker keeps the run, and its lease ends this long from now.
    Renew(Millis),
    HandBack,
    /// The run waits for the approvals with these ids.
    Wait(Vec<Name>),
    Succeed {
        output: String,
        /// Whether an unread message makes the run ready again instead of done.
        #[serde(rename = "yields_to_letters")]
        yields_to_messages: bool,
    },
    Fail(Box<StoredError>),
}

/// What a worker learns from a write.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct News {
    #[serde(rename = "letters")]
    pub unread: BTreeMap<u64, Content>,
    /// Answers that people have given. The worker may have had some of them already.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answered: Vec<(Name, Answer)>,
    pub is_to_cancel: bool,
    pub has_ended: bool,
    /// The store wants the run handed back once its tools have finished.
    pub is_recalled: bool,
    /// The position in the log up to which this news is complete.
    #[serde(skip)]
    pub position: u64,
    /// The calls of the session's earlier runs that the model has yet to be told of.
    #[serde(skip)]
    pub earlier_calls: Vec<CallRow>,
}

/// What anyone may do to a run.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Answer {
        id: Name,
        by: Name,
        verdict: Verdict,
    },
    Send(Content),
    Cancel,
}
