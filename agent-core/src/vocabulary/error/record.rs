//! An error as plain data.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::suppressed::write_count;
use super::{Stage, Suppressed};
use crate::vocabulary::event::ModelErrorRecord;
use crate::vocabulary::text::{Name, one_line};
use crate::vocabulary::tool::UnknownCall;

/// An [`AgentError`](crate::AgentError) as it stands in an `error` event, where the run's ids are
/// beside it.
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
    /// The failures kept beside it so far. If they are too many for a page, the last entry
    /// counts those that are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suppressed: Vec<SuppressedRecord>,
    /// The calls that may or may not have had their effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_calls: Vec<UnknownCall>,
    /// The key of the durable run that it arose in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Name>,
    /// The labels of that run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<Name, Name>,
}

/// A [`Suppressed`](crate::Suppressed) failure as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SuppressedRecord {
    /// Who failed.
    pub who: Name,
    /// How, in one line.
    pub message: String,
    /// How many failures it stands for. It is left out of the JSON when it is 1.
    #[serde(default = "once", skip_serializing_if = "is_once")]
    pub count: u64,
}

fn once() -> u64 {
    1
}

fn is_once(count: &u64) -> bool {
    *count == 1
}

impl SuppressedRecord {
    /// The bytes that a list may take in a page, before JSON's escapes.
    const LIST_BYTES: usize = 12 * 1024;
    const KEY_BYTES: usize = r#"{"who":"","message":"","count":1000},"#.len();

    pub(super) fn list(failures: &[Suppressed]) -> Vec<Self> {
        let mut records = Vec::new();
        let mut bytes = 0;
        for (place, failure) in failures.iter().enumerate() {
            let message = failure.fault.to_string();
            bytes += Self::KEY_BYTES + failure.who.len() + message.len();
            if bytes > Self::LIST_BYTES {
                records.push(Self {
                    who: "others".into(),
                    message: "failed too, and are not listed".to_owned(),
                    count: failures[place..].iter().map(Suppressed::count).sum(),
                });
                break;
            }
            records.push(Self {
                who: failure.who.clone(),
                message,
                count: failure.count,
            });
        }
        records
    }
}

impl fmt::Display for SuppressedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", one_line(&self.who), self.message)?;
        write_count(f, self.count)
    }
}
