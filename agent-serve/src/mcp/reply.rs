//! What a caller is told in place of an answer.
//!
//! Each of these results has `isError` and no structured content, so no client takes one for an answer or
//! checks it against the output schema. A model reads the text, and a program reads `_meta`.

use std::fmt::Display;

use agent_core::{StoreError, StoreErrorKind};
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject};

const OUTCOME: &str = "agent-serve/outcome";
const ERROR_ID: &str = "agent-serve/errorId";

const ASK_AGAIN: &str = "This is not a failure, and the work goes on. Call again later with the same \
    key and arguments to get the result. A new key would do the work twice.";

/// Why a request has neither begun a run nor learned of one.
#[derive(Debug)]
pub(super) enum Refusal {
    Arguments(String),
    KeyInUse,
    TooManyCalls(usize),
    TooManyRuns(usize),
    ShuttingDown,
    UnknownTask,
    /// The store has failed or has not answered.
    Unavailable,
}

impl Refusal {
    pub(super) fn arguments(reason: impl Display) -> Self {
        Self::Arguments(reason.to_string())
    }

    /// The store's words may name its files and hosts, so they go only to the log.
    pub(super) fn of_store(error: &StoreError) -> Self {
        tracing::error!(kind = %error.kind(), %error, "the store failed a request over MCP");
        Self::Unavailable
    }

    pub(super) fn of_submission(error: &StoreError) -> Self {
        match error.kind() {
            StoreErrorKind::Conflict => Self::KeyInUse,
            // The same call would fail again, so the caller must not be told to send it later.
            StoreErrorKind::TooLarge | StoreErrorKind::Damaged | StoreErrorKind::Invalid => {
                tracing::warn!(kind = %error.kind(), %error, "a call over MCP cannot be stored");
                Self::arguments(
                    "a value in them, or a label of the caller's, is too large to store",
                )
            }
            _ => Self::of_store(error),
        }
    }

    fn outcome(&self) -> &'static str {
        match self {
            Self::Arguments(_) | Self::UnknownTask => "invalid",
            Self::KeyInUse => "conflict",
            Self::TooManyCalls(_) | Self::TooManyRuns(_) | Self::ShuttingDown => "busy",
            Self::Unavailable => "unavailable",
        }
    }

    fn text(&self) -> String {
        let later = "This call has started nothing. Send it again later.";
        match self {
            Self::Arguments(reason) => {
                format!("The arguments do not fit, so nothing was started: {reason}")
            }
            Self::KeyInUse => {
                "This key belongs to an earlier call with other arguments, so nothing \
                was started. Send that call's arguments to get its result. Use a new key only if \
                this is new work."
                    .to_owned()
            }
            Self::TooManyCalls(limit) => {
                format!("You have {limit} calls open, which is the limit. {later}")
            }
            Self::TooManyRuns(limit) => {
                format!("You have reached the limit of {limit} runs that have not ended. {later}")
            }
            Self::ShuttingDown => format!("The server is shutting down. {later}"),
            Self::UnknownTask => "You have no task with this id.".to_owned(),
            Self::Unavailable => {
                "The server cannot use its store just now, so it cannot say how the \
                work stands. Send the same request again later. A new key could do the work twice."
                    .to_owned()
            }
        }
    }

    /// The refusal of a call is a result, since clients show no protocol error to their model.
    pub(super) fn into_result(self) -> CallToolResult {
        result(self.outcome(), self.text(), None)
    }
}

/// The refusal of a request about a task.
impl From<Refusal> for ErrorData {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownTask => Self::invalid_params(refusal.text(), None),
            _ => Self::internal_error(refusal.text(), None),
        }
    }
}

/// The error's words are for the operator, who finds them by its id.
pub(super) fn failed(error_id: &str) -> CallToolResult {
    result("failed", failure_text(error_id), Some(error_id))
}

pub(super) fn failure_text(error_id: &str) -> String {
    format!(
        "The agent stopped without an answer, and may have done part of its work. Its operator can \
         look up the error {error_id}."
    )
}

pub(super) fn unwritable() -> CallToolResult {
    let text = "The agent has done its work, but its answer cannot be written as JSON.";
    result("failed", text.to_owned(), None)
}

/// Why a durable run has no result yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pending {
    Person,
    Worker,
    EarlierRun,
    Working,
}

impl Pending {
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Person => "The run waits for the approval of a person. You cannot give it.",
            Self::Worker => "The run is stored, and waits for a worker.",
            Self::EarlierRun => "The run waits for an earlier one of its session.",
            Self::Working => "The agent is at work.",
        }
    }

    pub(super) fn into_result(self) -> CallToolResult {
        let outcome = match self {
            Self::Person => "waiting",
            Self::Worker | Self::EarlierRun | Self::Working => "working",
        };
        let text = format!("There is no result yet. {} {ASK_AGAIN}", self.text());
        result(outcome, text, None)
    }
}

fn result(outcome: &str, text: String, error_id: Option<&str>) -> CallToolResult {
    let mut meta = JsonObject::from_iter([(OUTCOME.to_owned(), outcome.into())]);
    meta.extend(error_id.map(|id| (ERROR_ID.to_owned(), id.into())));
    let mut result = CallToolResult::error(vec![ContentBlock::text(text)]);
    result.meta = Some(MetaObject(meta));
    result
}
