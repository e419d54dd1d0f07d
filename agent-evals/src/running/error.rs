//! Why an eval has no whole result.

use std::fmt;

use agent_core::Cost;

use crate::cases::FileError;
use crate::results::Results;
use crate::text::{excerpt, one_line};

/// An eval could not score every trial. That is a fault of the eval, such as a broken scorer or a
/// tool with no fake, and never a failure of the agent.
#[derive(thiserror::Error)]
#[error("{cause}")]
pub struct EvalError {
    pub(super) cause: Cause,
    pub(super) results: Box<Results>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("the eval has no cases")]
    NoCases,
    #[error("the eval has no scores, so every answer would pass; add one with `score`")]
    NoScores,
    #[error("two {kind}s are named `{}`", excerpt(name))]
    SameName { kind: &'static str, name: String },
    #[error("case `{}` cannot be written as JSON: {error}", excerpt(case))]
    Unwritable {
        case: String,
        error: serde_json::Error,
    },
    #[error(
        "{count} of the trials could not be scored; in case `{}`, {}",
        excerpt(case),
        one_line(why)
    )]
    Unscored {
        count: usize,
        case: String,
        why: String,
    },
    #[error("the eval reached its cap of {cap} after {done} of {total} trials")]
    Capped {
        cap: Cost,
        done: usize,
        total: usize,
    },
    #[error(transparent)]
    File(#[from] FileError),
}

impl EvalError {
    /// The trials that were scored all the same.
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// Whether the eval stopped at its [cap](crate::Eval::cap), and nothing else went wrong.
    pub fn is_capped(&self) -> bool {
        matches!(self.cause, Cause::Capped { .. })
    }
}

// A test that unwraps the error prints this.
impl fmt::Debug for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
