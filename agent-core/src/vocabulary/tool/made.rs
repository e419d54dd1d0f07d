//! A call that was made and must not be made again. These types are part of a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::UnknownCall;
use crate::vocabulary::text::Name;

/// A call's idempotency key, in its two parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CallKey {
    pub(crate) run_id: Name,
    /// It is empty for a skill, since a run has only one.
    pub(crate) call_id: Name,
}

impl fmt::Display for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.run_id, self.call_id)
    }
}

/// A call of a tool that is not `#[repeatable]`, or a run of a `#[recorded]` skill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MadeCall {
    pub(crate) name: Name,
    pub(crate) key: CallKey,
    pub(crate) outcome: CallOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallOutcome {
    /// The call was about to start and then did not, or the tool refused its arguments.
    NotRun,
    Succeeded,
    Failed,
    /// The call is still running, or it never said how it ended.
    Unknown,
}

impl MadeCall {
    pub(crate) fn is_unknown(&self) -> bool {
        self.outcome == CallOutcome::Unknown
    }

    /// A skill is left out, since it has no idempotency key to look up.
    pub(crate) fn as_unknown(&self) -> Option<UnknownCall> {
        (self.is_unknown() && !self.key.call_id.is_empty()).then(|| UnknownCall {
            tool: self.name.clone(),
            idempotency_key: self.key.to_string(),
        })
    }
}

impl fmt::Display for MadeCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            CallOutcome::NotRun => "not run",
            CallOutcome::Succeeded => "succeeded",
            CallOutcome::Failed => "failed",
            CallOutcome::Unknown => "outcome unknown",
        };
        write!(f, "`{}` ({outcome})", self.name)
    }
}
