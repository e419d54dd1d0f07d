//! What a scorer says of an answer.

use agent_core::BoxError;
use serde::{Deserialize, Serialize};

/// A number, and whether it is good enough.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Score {
    value: f64,
    passed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Score {
    /// A score that passes if `value` is `mark` or more. If either is NaN, so is the score, and its
    /// scorer is broken.
    pub fn at_least(value: f64, mark: f64) -> Self {
        Self {
            value: if mark.is_nan() { mark } else { value },
            passed: value >= mark,
            reason: None,
        }
    }

    /// Adds the reason, which is shown beside a failed trial.
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self {
            reason: Some(reason.into()),
            ..self
        }
    }

    /// The number. A `bool` counts as 1 or 0.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Whether the number is good enough.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// Why the scorer gave it, if it said.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

impl From<bool> for Score {
    fn from(passed: bool) -> Self {
        Self::at_least(passed.into(), 1.0)
    }
}

/// What a scorer or a judge may give: a `bool`, an `f64` from 0 to 1 that passes only at 1, a
/// [`Score`], or a `Result` of one. Implement it for a judge's own output type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a score",
    label = "a scorer gives a `bool`, an `f64`, a `Score`, or a `Result` of one",
    note = "for a number with a pass mark, write `Score::at_least(value, mark)`",
    note = "give a scorer that awaits to `score_async`"
)]
pub trait IntoScore {
    /// An error means that the scorer is broken, and not that the answer is bad.
    fn into_score(self) -> Result<Score, BoxError>;
}

impl IntoScore for Score {
    fn into_score(self) -> Result<Score, BoxError> {
        match self.value {
            value if value.is_finite() => Ok(self),
            value if value.is_nan() => Err("it gave NaN as its value or its mark".into()),
            value => Err(format!("it gave {value}, which cannot be averaged").into()),
        }
    }
}

impl IntoScore for bool {
    fn into_score(self) -> Result<Score, BoxError> {
        Ok(self.into())
    }
}

impl IntoScore for f64 {
    fn into_score(self) -> Result<Score, BoxError> {
        if !(0.0..=1.0).contains(&self) {
            let advice = "for another scale, give `Score::at_least(value, mark)`";
            return Err(format!("it gave {self}, which is not from 0 to 1; {advice}").into());
        }
        Ok(Score::at_least(self, 1.0))
    }
}

impl<S: IntoScore, E: Into<BoxError>> IntoScore for Result<S, E> {
    fn into_score(self) -> Result<Score, BoxError> {
        self.map_err(Into::into)?.into_score()
    }
}
