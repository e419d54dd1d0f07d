//! Streamed text and tools' progress, which a store keeps only until their step is recorded.

use serde::{Deserialize, Serialize};

use crate::vocabulary::text::Name;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    /// Counts the drafts of one claim, from 1.
    pub(crate) number: u64,
    /// The run that is at the step, which may be a nested one.
    pub(crate) run_id: Name,
    pub(crate) kind: DraftKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DraftKind {
    Text(String),
    Reasoning(String),
    /// The text and reasoning that the run has streamed so far are to be discarded.
    Reset,
    Progress {
        call_id: Name,
        tool: Name,
        text: Option<String>,
    },
}

/// What one write does to a run's drafts.
#[derive(Clone, Default)]
pub struct Drafts {
    pub(crate) new: Vec<Draft>,
    /// The numbers of the drafts to remove.
    pub(crate) stale: Vec<u64>,
}

impl Draft {
    /// Whether this draft belongs to the given run's call with the id `call`. If `call` is `None`,
    /// whether it belongs to that run's model reply.
    pub(crate) fn is_of(&self, run_id: &Name, call: Option<&Name>) -> bool {
        self.run_id == *run_id && self.call_id() == call
    }

    pub(crate) fn call_id(&self) -> Option<&Name> {
        match &self.kind {
            DraftKind::Progress { call_id, .. } => Some(call_id),
            DraftKind::Text(_) | DraftKind::Reasoning(_) | DraftKind::Reset => None,
        }
    }
}
