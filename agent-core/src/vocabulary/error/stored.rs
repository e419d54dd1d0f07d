//! An error as a store keeps it.

use serde::{Deserialize, Serialize};

use super::{
    AgentError, Cause, ErrorKind, ErrorRecord, Fault, Incident, Suppressed, SuppressedRecord,
};
use crate::vocabulary::run_info::RunInfo;
use crate::vocabulary::tool::UnknownCall;

/// It has the JSON of the error that it was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredError {
    #[serde(flatten)]
    pub(crate) run: RunInfo,
    /// All but the run's ids.
    #[serde(flatten)]
    pub record: ErrorRecord,
}

#[derive(Debug, thiserror::Error)]
#[error("{text}")]
struct StoredCause {
    text: String,
    source: Option<Box<StoredCause>>,
}

impl StoredError {
    pub(crate) fn of(error: &AgentError) -> Self {
        Self {
            run: error.0.run.without_context(),
            record: error.record(),
        }
    }

    /// The error of a run that has ended, whose listeners saw it then.
    #[cfg(feature = "durable")]
    pub(crate) fn into_error(self) -> AgentError {
        AgentError(std::sync::Arc::new(self.into_incident()))
    }

    pub(crate) fn into_incident(self) -> Incident {
        let ErrorRecord {
            id,
            stage,
            message,
            path,
            causes,
            suppressed,
            unknown_calls,
            key,
            labels,
            ..
        } = self.record;
        let own_words = message.strip_suffix(&UnknownCall::describe_all(&unknown_calls));
        let message = own_words.unwrap_or(&message).to_owned();
        let cause = causes.into_iter().rfold(None, |source, text| {
            Some(Box::new(StoredCause { text, source }))
        });
        let restore = |SuppressedRecord {
                           who,
                           message,
                           count,
                       }| {
            let words = message.strip_prefix("failed: ").unwrap_or(&message);
            Suppressed {
                count,
                ..Suppressed::new(who, Fault::error(words))
            }
        };
        Incident {
            id,
            run: self.run,
            path,
            kind: ErrorKind::Stored {
                stage,
                cause: cause.map(|cause| Cause::new(*cause)),
            },
            message,
            unknown_calls,
            redacted: false,
            suppressed: suppressed.into_iter().map(restore).collect(),
            key,
            labels,
        }
    }
}
