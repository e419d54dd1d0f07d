//! The values that events carry.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::vocabulary::message::ToolResult;
use crate::vocabulary::model::{ModelError, ModelErrorKind};
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::shortened;

name_table! {
    /// How a run or a tool's execution ended.
    Outcome, "an outcome" {
        /// It gave its result.
        Success = "success",
        /// It failed.
        Error = "error",
        /// Its future was dropped before it finished.
        Dropped = "dropped",
        /// Its durable run left memory, and can go on later.
        Suspended = "suspended",
    }
}

name_table! {
    /// What is done about a failed attempt at a tool call.
    RecoveryAction, "a recovery action" {
        /// The tool runs again.
        Retry = "retry",
        /// The tool runs again with repaired arguments.
        WithArguments = "with_arguments",
        /// A handler's value stands in for the result.
        Value = "value",
        /// The model gets an error result.
        TellModel = "tell_model",
        /// The run ends.
        Fail = "fail",
    }
}

/// The results of a turn's calls, in the order asked. It derefs to a slice.
// Most turns have one call, and then the event allocates nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ToolResults(pub(crate) Vec<ToolResult>);

impl Deref for ToolResults {
    type Target = [ToolResult];

    fn deref(&self) -> &[ToolResult] {
        &self.0
    }
}

impl<'a> IntoIterator for &'a ToolResults {
    type Item = &'a ToolResult;
    type IntoIter = std::slice::Iter<'a, ToolResult>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// A [`ModelError`] as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelErrorRecord {
    /// How the call failed.
    pub kind: ModelErrorKind,
    /// The server's words.
    pub message: String,
    /// The HTTP status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The provider's id for the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// Whether the same request may succeed later.
    pub retryable: bool,
}

impl ModelErrorRecord {
    /// A `Model` of the user's own may quote a whole reply, and the record goes into pages.
    const MESSAGE_CHARS: usize = 2000;

    pub(crate) fn of(error: &ModelError) -> Self {
        Self {
            kind: error.kind(),
            message: shortened(error.message(), Self::MESSAGE_CHARS),
            status: error.status(),
            request_id: error
                .request_id()
                .map(|id| shortened(id, Self::MESSAGE_CHARS)),
            retryable: error.is_retryable(),
        }
    }
}
