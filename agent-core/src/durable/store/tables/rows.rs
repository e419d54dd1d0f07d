//! The rows that only the tables have. They are a stored format.

use serde::{Deserialize, Serialize};

use super::SessionKey;
use crate::durable::store::backend::Stamp;
use crate::durable::store::head::Head;
use crate::vocabulary::approval::Millis;
use crate::vocabulary::content::Content;
use crate::vocabulary::text::Name;

/// A run's number, which grows in the order of submission and is never used again.
pub(crate) type Number = i64;

/// A run's row. Every step rewrites it, so nothing that grows with the run may be kept in it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunRow {
    #[serde(skip)]
    pub(crate) number: Number,
    /// The run's head, which is stored without its approvals, messages and output.
    pub(crate) head: Head,
    pub(crate) submitted_at: Millis,
    /// Counts the times that the row has been written.
    pub(crate) changes: i64,
    /// The position of the log's last entry.
    pub(crate) position: u64,
    /// The run's place in its session's queue, once it has joined the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ticket: Option<u64>,
    #[serde(default)]
    pub(crate) has: Has,
}

/// Flags for what a run has, so that a request can skip the tables in which the run has no rows.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Has {
    /// It is the run's turn in its session.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) turn: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) approvals: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unread: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) drafts: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) calls: bool,
}

impl RunRow {
    pub(super) fn new(head: Head, submitted_at: Millis) -> Self {
        Self {
            number: 0,
            head,
            submitted_at,
            changes: 0,
            position: 0,
            ticket: None,
            has: Has::default(),
        }
    }

    pub(super) fn session(&self) -> Option<SessionKey<'_>> {
        let (agent, id) = (&self.head.agent, self.head.session.as_ref()?);
        Some(SessionKey { agent, id })
    }

    pub(super) fn stamp(&self) -> Stamp {
        Stamp {
            run: self.number,
            changes: self.changes,
        }
    }

    pub(super) fn ended_at(&self) -> Option<Millis> {
        self.head.has_ended().then_some(self.head.since)
    }
}

/// The runs of a session take turns in the order of their tickets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SessionRow {
    /// The key of the run whose turn it is.
    pub(crate) current: Option<Name>,
    /// The latest ticket that has been given out.
    pub(crate) tickets: u64,
    /// The ticket and the key of the latest run that has begun. No earlier run can be retried.
    pub(crate) begun: (u64, Name),
}

/// A message in a run's inbox.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MessageRow {
    pub(crate) number: u64,
    pub(crate) is_blocked: bool,
    pub(crate) content: Content,
}
