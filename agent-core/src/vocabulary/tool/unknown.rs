//! Calls that may or may not have had their effect.

use std::error::Error;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::{ToolError, ToolFailureKind};
use crate::vocabulary::error::{BoxError, Fault, chain};
use crate::vocabulary::text::{Name, one_line};

/// The error for a tool to return when it cannot tell whether it had its effect, as when its own
/// HTTP request timed out. It counts anywhere in the chain of an error's sources.
///
/// Any other error says that the tool is done with the call, so [`Recovery::retry`] runs it again.
/// After this one, only a tool that is `#[idempotent]` or `#[repeatable]` is retried.
///
/// ```
/// use agent_core::{OutcomeUnknown, prelude::*};
/// use std::io::ErrorKind;
/// # async fn transfer(_: u64) -> std::io::Result<()> { Ok(()) }
///
/// let bank = tools! {
///     /// Pay.
///     tool pay(cents: u64) -> Result<(), BoxError> {
///         transfer(cents).await.map_err(|error| match error.kind() {
///             ErrorKind::ConnectionRefused => error.into(),
///             _ => OutcomeUnknown::new(error).into(),
///         })
///     }
/// };
/// ```
///
/// [`Recovery::retry`]: crate::Recovery::retry
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.0)]
pub struct OutcomeUnknown(#[source] Mark);

/// Wrappers such as `io::Error` hide the error that they hold and show only its source. So the
/// search looks for this source, and not for `OutcomeUnknown` itself.
#[derive(Debug, thiserror::Error)]
#[error("the outcome is unknown")]
struct Mark(#[source] BoxError);

impl OutcomeUnknown {
    /// Says that the effect may have happened in spite of `error`.
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self(Mark(error.into()))
    }

    pub(crate) fn is_in(error: &(dyn Error + 'static)) -> bool {
        chain(Some(error)).any(|source| source.is::<Mark>())
    }
}

/// Whether a call has yet to leave for its server. A time-out then leaves no outcome unknown.
#[derive(Debug, Default)]
pub(crate) struct Unsent(AtomicBool);

impl Unsent {
    #[cfg(feature = "mcp")]
    pub(crate) fn set(&self, is_unsent: bool) {
        self.0.store(is_unsent, Ordering::Relaxed);
    }

    /// The error of an attempt that `fault` has cut off.
    pub(crate) fn error_of(&self, fault: Fault) -> ToolError {
        let mut error = ToolError::from_fault(fault);
        if self.0.load(Ordering::Relaxed) {
            error.kind = ToolFailureKind::Error;
        }
        error
    }
}

impl Clone for Unsent {
    fn clone(&self) -> Self {
        Self(self.0.load(Ordering::Relaxed).into())
    }
}

/// A call that may or may not have had its effect. Look its key up at whatever the tool changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownCall {
    pub(super) tool: Name,
    pub(super) idempotency_key: String,
}

impl UnknownCall {
    /// The tool that was called.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) gave the tool.
    pub fn idempotency_key(&self) -> &str {
        &self.idempotency_key
    }

    /// The words that follow an error's own message. They are empty if there are no calls.
    pub(crate) fn describe_all(calls: &[Self]) -> String {
        const NAMED: usize = 8;
        if calls.is_empty() {
            return String::new();
        }
        let mut named: Vec<String> = calls.iter().take(NAMED).map(Self::to_string).collect();
        if calls.len() > NAMED {
            named.push(format!("and {} more", calls.len() - NAMED));
        }
        format!("; the outcome is unknown of {}", named.join(", "))
    }
}

impl fmt::Display for UnknownCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The key ends in an id that the model's server chose.
        let (tool, key) = (one_line(&self.tool), one_line(&self.idempotency_key));
        write!(f, "`{tool}` (idempotency key {key})")
    }
}
