//! What the store itself adds to a run's log, between the commits of its workers. It is a stored
//! format.

use serde::{Deserialize, Serialize};

use super::StoreErrorKind::Damaged;
use super::backend::Stored;
use super::head::Head;
use super::intervention::InterventionKind;
use super::unsettled::SettlementKind;
use crate::vocabulary::approval::{AnswerKind, Approval, Millis};
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::text::Name;

/// One entry of a run's log.
#[derive(Clone)]
pub struct Entry {
    /// The entry's place in the log, which grows from 1.
    pub position: u64,
    /// Whether `json` holds the store's `Notes`. Otherwise it holds a worker's commit.
    pub is_notes: bool,
    pub json: String,
}

/// The notes of one transaction.
#[derive(Serialize, Deserialize)]
pub(crate) struct Notes {
    pub(crate) at: Millis,
    pub(crate) notes: Vec<Note>,
}

/// A note holds no arguments, result or reason that a person gave, since those have not passed the
/// hooks yet.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    Asked {
        id: Name,
        call: String,
        tool: Name,
        reasons: Vec<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        may_repeat_effect: bool,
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
    Intervened {
        action: InterventionKind,
        by: Name,
    },
    /// The run had failed with this error, and has been reopened.
    Retried(Box<ErrorRecord>),
}

impl Notes {
    /// Gives the notes as JSON, or `None` if there are no notes.
    pub(super) fn json(&self) -> Stored<Option<String>> {
        let json = (!self.notes.is_empty()).then(|| serde_json::to_string(self));
        json.transpose().map_err(|error| Damaged.because(error))
    }
}

impl Note {
    /// Gives the notes that say that an approval has just been asked for, closed, or both.
    /// `was_open` is its state before the change, or `None` if the approval is new.
    pub(super) fn of_approval(approval: &Approval, was_open: Option<bool>) -> Vec<Self> {
        let asked = was_open.is_none().then(|| Self::asked(approval));
        let answered = Self::answered(approval).filter(|_| was_open != Some(false));
        asked.into_iter().chain(answered).collect()
    }

    /// Gives the note for a retry. Call it before the retry, which clears the run's error.
    pub(super) fn retried(head: &Head) -> Option<Self> {
        Some(Self::Retried(Box::new(head.error.as_ref()?.record.clone())))
    }

    fn asked(approval: &Approval) -> Self {
        Self::Asked {
            id: approval.id.clone(),
            call: approval.call.clone(),
            tool: approval.tool.clone(),
            reasons: approval.reasons.clone(),
            may_repeat_effect: approval.may_repeat_effect,
        }
    }

    /// Gives `None` while the approval is open.
    fn answered(approval: &Approval) -> Option<Self> {
        let answer = approval.answer.as_ref()?;
        Some(Self::Answered {
            id: approval.id.clone(),
            call: approval.call.clone(),
            answer: answer.kind(),
            by: answer.by.clone(),
        })
    }
}
