//! How a tool call fails.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::{CallKey, OutcomeUnknown};
use crate::vocabulary::error::{BoxError, Cause, Fault};
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::run_info::{RunInfo, run_accessors};
use crate::vocabulary::text::{Name, one_line};

name_table! {
    /// The ways in which a tool call fails. The first three are the model's mistakes, and the rest
    /// are the tool's own.
    ToolFailureKind, "a kind of tool failure" {
        /// The model asked for a tool that it does not have.
        UnknownTool = "unknown_tool",
        /// The arguments are not JSON.
        MalformedJson = "malformed_json",
        /// The arguments are JSON of the wrong shape.
        InvalidArguments = "invalid_arguments",
        /// The tool returned an error.
        Error = "error",
        /// The tool panicked.
        Panicked = "panicked",
        /// The tool did not finish in time.
        TimedOut = "timed_out",
        /// The tool reported an error that is meant for the model.
        Reported = "reported",
        /// The call may have had its effect, and nothing says whether it did.
        Interrupted = "interrupted",
    }
}

impl ToolFailureKind {
    /// Whether the model asked wrongly, so that the tool did no work.
    pub fn is_model_mistake(self) -> bool {
        matches!(
            self,
            Self::UnknownTool | Self::MalformedJson | Self::InvalidArguments
        )
    }

    /// Whether the tool never said how the call ended.
    pub(crate) fn is_cut_off(self) -> bool {
        matches!(self, Self::Panicked | Self::TimedOut | Self::Interrupted)
    }
}

/// What a hand-written [`Tool`](crate::Tool) returns when it fails. `?` converts any error to it.
#[derive(Clone, Debug)]
pub struct ToolError {
    pub(crate) kind: ToolFailureKind,
    pub(crate) fault: Fault,
}

impl ToolError {
    /// The arguments are of the wrong shape. Unless a handler says otherwise, the model is told and
    /// can try again.
    pub fn bad_arguments(reason: impl Into<String>) -> Self {
        Self::invalid_call(ToolFailureKind::InvalidArguments, reason.into())
    }

    pub(crate) fn invalid_call(kind: ToolFailureKind, reason: String) -> Self {
        Self {
            kind,
            fault: Fault::error(reason),
        }
    }

    /// For a request that may have reached another process, whose answer never came.
    #[cfg(any(feature = "mcp", feature = "extensions"))]
    pub(crate) fn unanswered(error: impl Into<BoxError>) -> Self {
        Self {
            kind: ToolFailureKind::Interrupted,
            fault: Fault::error(error),
        }
    }

    /// For a result that cannot be written. The tool has had its effect by then, so the call must
    /// not pass for one that may simply run again.
    pub(crate) fn unwritable(error: serde_json::Error) -> Self {
        Self {
            kind: ToolFailureKind::Interrupted,
            fault: Fault::error(error),
        }
    }

    pub(crate) fn from_fault(fault: Fault) -> Self {
        let kind = match &fault {
            Fault::Error(cause) if OutcomeUnknown::is_in(&**cause) => ToolFailureKind::Interrupted,
            Fault::Error(_) => ToolFailureKind::Error,
            Fault::Panic(_) => ToolFailureKind::Panicked,
            Fault::Timeout(_) => ToolFailureKind::TimedOut,
        };
        Self { kind, fault }
    }
}

impl<E: Into<BoxError>> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::from_fault(Fault::Error(Cause::new(error)))
    }
}

/// One failed attempt at a tool call, as an `on_tool_error` handler sees it.
#[derive(Clone, Debug)]
pub struct ToolFailure {
    pub(crate) run: RunInfo,
    pub(crate) tool: Name,
    pub(crate) call_id: Name,
    pub(crate) key: CallKey,
    pub(crate) arguments: Arc<Value>,
    pub(crate) attempt: u32,
    pub(crate) error: ToolError,
    pub(crate) is_outcome_unknown: bool,
}

impl ToolFailure {
    /// The name that the model called.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The id of the call.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) gave the tool.
    pub fn idempotency_key(&self) -> String {
        self.key.to_string()
    }

    /// The arguments of this attempt. Text that is not JSON is given as a JSON string.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Which attempt failed, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How it failed.
    pub fn kind(&self) -> ToolFailureKind {
        self.error.kind
    }

    /// Whether the call may have had its effect, so that running it again could have it twice.
    /// [`Recovery::retry`](crate::Recovery::retry) and `with_arguments` then decline.
    ///
    /// That is so after a time-out, a panic or an [interruption](ToolFailureKind::Interrupted),
    /// unless the tool is `#[idempotent]` or `#[repeatable]`. It is so for any tool if an agent
    /// inside it has made calls that would be made again.
    pub fn is_outcome_unknown(&self) -> bool {
        self.is_outcome_unknown
    }

    /// The error that the tool returned, which can be downcast; for a mistake of the model's, what
    /// was wrong.
    pub fn error(&self) -> Option<&(dyn Error + 'static)> {
        self.error.fault.cause()
    }

    run_accessors!();
}

impl ToolFailure {
    /// As it prints, but uncut and with its line breaks.
    pub(crate) fn whole_text(&self) -> String {
        self.text(|words| words.trim().to_owned())
    }

    fn text(&self, quote: impl Fn(&str) -> String) -> String {
        let tool = one_line(&self.tool);
        match &self.error.fault {
            Fault::Error(reason) if self.kind().is_model_mistake() => {
                format!(
                    "the call to `{tool}` is invalid: {}",
                    quote(&reason.to_string())
                )
            }
            fault => format!("tool `{tool}` {}", fault.text(quote)),
        }
    }
}

impl fmt::Display for ToolFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(one_line))
    }
}
