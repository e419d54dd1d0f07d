//! What a recovery handler decides.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::vocabulary::content::Content;
use crate::vocabulary::error::Cause;
use crate::vocabulary::tool::content_of;

/// What to do about a failed attempt at a tool call.
///
/// Handlers for that tool are asked before general ones, and the newest first. If all decline, the
/// model's mistakes go back to the model and a tool's own failure ends the run.
#[derive(Clone, Debug)]
#[must_use]
pub struct Recovery(pub(crate) Result<Option<Action>, Cause>);

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Retry { times: u32, backoff: Duration },
    WithArguments(Value),
    Repeat,
    Value(Content),
    TellModel(Content),
    Fail,
}

impl Recovery {
    /// Runs the tool again under the same idempotency key, at most `times` more times, and then
    /// fails. It declines for the model's mistakes, and for a call whose
    /// [outcome is unknown](crate::ToolFailure::is_outcome_unknown).
    pub fn retry(times: u32) -> Self {
        Self(Ok(Some(Action::Retry {
            times,
            backoff: Duration::ZERO,
        })))
    }

    /// Makes a [`retry`](Self::retry) wait this long before the first repeat, and twice as long
    /// before each next one.
    pub fn backoff(mut self, first_wait: Duration) -> Self {
        if let Ok(Some(Action::Retry { backoff, .. })) = &mut self.0 {
            *backoff = first_wait;
        }
        self
    }

    /// Runs the tool again with these arguments: a JSON object, a struct, or a string of JSON. They
    /// pass the `tool_call` hooks like any others. It declines for an unknown tool, for a call whose
    /// outcome is unknown, and once an agent inside the tool has made a call that is not repeatable.
    pub fn with_arguments(arguments: impl Serialize) -> Self {
        let arguments = serde_json::to_value(arguments).map(|arguments| match arguments {
            Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
            arguments => arguments,
        });
        Self(
            arguments
                .map(|arguments| Some(Action::WithArguments(arguments)))
                .map_err(Cause::new),
        )
    }

    /// Runs a call again whose [outcome is unknown](crate::ToolFailure::is_outcome_unknown), under
    /// the same idempotency key. Return it once you know that the call had no effect.
    ///
    /// It declines for a tool that reported its failure. It also declines if an agent inside the
    /// tool has made calls that would be made again, since those would get new keys.
    pub fn repeat() -> Self {
        Self(Ok(Some(Action::Repeat)))
    }

    /// Uses `value` as the tool's result.
    pub fn value(value: impl Serialize + 'static) -> Self {
        Self(
            content_of(&value)
                .map(|content| Some(Action::Value(content)))
                .map_err(Cause::new),
        )
    }

    /// Gives the model an error result, so that it can correct itself.
    pub fn tell_model(text: impl Into<Content>) -> Self {
        Self(Ok(Some(Action::TellModel(text.into()))))
    }

    /// Ends the run with `tool_failed`.
    pub fn fail() -> Self {
        Self(Ok(Some(Action::Fail)))
    }

    /// Leaves it to the next handler.
    pub fn decline() -> Self {
        Self(Ok(None))
    }
}
