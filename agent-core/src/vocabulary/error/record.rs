//! An error as plain data.

use serde::{Deserialize, Serialize};

use super::Stage;
use crate::vocabulary::event::ModelErrorRecord;
use crate::vocabulary::text::Name;

/// An [`AgentError`](crate::AgentError) as it stands in an `error` event, where the run's ids are beside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorRecord {
    /// The error's id.
    #[serde(default)]
    pub id: Name,
    /// Where the run failed.
    pub stage: Stage,
    /// The error in one line.
    pub message: String,
    /// The agents that the error has left, from the outermost to the one where it arose.
    #[serde(default)]
    pub path: Vec<Name>,
    /// How the model call failed, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_error: Option<ModelErrorRecord>,
    /// The source chain, from the nearest cause to the root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    /// The failures kept beside it so far.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suppressed: Vec<SuppressedRecord>,
}

/// A [`Suppressed`](crate::Suppressed) failure as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SuppressedRecord {
    /// Who failed.
    pub who: Name,
    /// How, in one line.
    pub message: String,
}
