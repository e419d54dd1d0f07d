//! What the store itself adds to a run's log, between the commits of its workers. It is a stored
//! format.

use serde::{Deserialize, Serialize};

use super::unsettled::SettlementKind;
use crate::vocabulary::approval::{AnswerKind, Approval, Millis};
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::text::Name;

/// One entry of a run's log.
#[derive(Clone)]
pub struct Entry {
    /// It grows along the log, from 1.
    pub(crate) position: u64,
    /// The JSON is that of `Notes`, and otherwise that of a commit.
    pub(crate) is_notes: bool,
    pub(crate) json: String,
}

/// The notes of one transaction.
#[derive(Serialize, Deserialize)]
pub(crate) struct Notes {
    pub(crate) at: Millis,
    pub(crate) notes: Vec<Note>,
}

/// A note has none of what a person gave, since that has yet to pass the hooks.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    Asked {
        id: Name,
        call: String,
        tool: Name,
        reasons: Vec<String>,
    },
    Answered {
        id: Name,
        call: String,
        answer: AnswerKind,
        by: Option<Name>,
    },
    Settled {
        idempotency_key: String,
        tool: Name,
        settlement: SettlementKind,
        by: Name,
    },
    /// The run had failed with this error, and has been reopened.
    Retried(Box<ErrorRecord>),
}

impl Note {
    pub(super) fn asked(approval: &Approval) -> Self {
        Self::Asked {
            id: approval.id.clone(),
            call: approval.call.clone(),
            tool: approval.tool.clone(),
            reasons: approval.reasons.clone(),
        }
    }

    /// Gives `None` while the approval is open.
    pub(super) fn answered(approval: &Approval) -> Option<Self> {
        let answer = approval.answer.as_ref()?;
        Some(Self::Answered {
            id: approval.id.clone(),
            call: approval.call.clone(),
            answer: answer.kind(),
            by: answer.by.clone(),
        })
    }
}
