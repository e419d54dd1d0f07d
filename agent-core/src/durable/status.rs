//! Where a durable run stands.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::store::head::Head;
use crate::vocabulary::approval::{Approval, system_time};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::Name;
use crate::vocabulary::usage::Usage;

name_table! {
    /// The states of a durable run.
    RunState, "a state of a run" {
        /// An earlier run of its session has not ended.
        Queued = "queued",
        /// Any worker can take it.
        Ready = "ready",
        /// A worker has it, or had it when it died.
        Running = "running",
        /// It waits for a person.
        Waiting = "waiting",
        /// It gave its answer.
        Done = "done",
        /// It failed, and its listeners have seen that.
        Failed = "failed",
        /// Its `not_before` time has not come.
        Scheduled = "scheduled",
    }
}

/// A durable run as its store has it.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Where it stands.
    pub state: RunState,
    /// When it came to that state.
    pub since: SystemTime,
    /// The id in its errors and events.
    pub run_id: Name,
    /// The labels that it was submitted with.
    pub labels: BTreeMap<Name, Name>,
    /// The approvals that wait for an answer.
    pub approvals: Vec<Approval>,
    /// The approvals that somebody has answered.
    pub answered: Vec<Approval>,
    /// What it has spent, nested agents included.
    pub usage: Usage,
    /// The turns that it has taken, nested agents included.
    pub turns: u32,
    /// The messages that were sent to it and are not in its history: blocked, or not read yet.
    pub unread: Vec<Content>,
    /// How many messages have been sent to it.
    pub sent: u64,
    /// The run has been cancelled, and no worker has ended it yet.
    pub is_cancelling: bool,
    /// Why it failed, if it has.
    pub error: Option<ErrorRecord>,
}

impl Status {
    pub(crate) fn of(head: Head) -> Self {
        let is_cancelling = head.is_to_cancel && !head.has_ended();
        let (approvals, mut answered): (Vec<_>, Vec<_>) =
            head.approvals.into_iter().partition(Approval::is_open);
        answered.retain(|approval| approval.answered_by().is_some());
        Self {
            state: head.state,
            since: system_time(head.since),
            run_id: head.run_id,
            labels: head.labels,
            approvals,
            answered,
            usage: head.tally.usage,
            turns: head.tally.turns,
            unread: head
                .blocked
                .into_iter()
                .chain(head.unread.into_values())
                .collect(),
            sent: head.sent,
            is_cancelling,
            error: head.error.map(|error| error.record),
        }
    }
}
